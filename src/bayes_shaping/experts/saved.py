"""Trained agents: arrays in an .npz file, which loads without running any code from it."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field

from bayes_shaping.compiler.links import bind
from bayes_shaping.core import limits, storage
from bayes_shaping.core.arrays import Array
from bayes_shaping.core.boundary import read_mask
from bayes_shaping.core.errors import InputError
from bayes_shaping.core.spaces import Coordinates
from bayes_shaping.core.task import Playable, Task
from bayes_shaping.experts.base import formula_value
from bayes_shaping.experts.models import Model, is_users_module, make_model

_evaluating = threading.RLock()  # a model works in arrays of its own


class About(storage.Stored):
    version: ClassVar = 2
    domain: dict[str, Any]
    observation_space: str
    keys: list[str]
    actions: Annotated[int, Field(ge=1, le=limits.ACTIONS)]
    action_values: list[Annotated[int, Field(ge=1, le=limits.ACTIONS)]] | None = None  # of each dimension


@dataclass(frozen=True, eq=False)
class SavedAgent:
    """Where a method takes a `mask`, it is the task's own, with a 1 for each legal action."""

    about: dict[str, Any]
    arrays: dict[str, Array]

    def act(self, observation: Any, mask: Any = None) -> int:
        """The greedy action's place in the task's list of actions; for `Discrete(n)`, the action itself."""
        return int(self.action_values(observation, mask).argmax())

    def choose(self, coordinates: Any, mask: Any = None) -> int:
        """`act`, given the observation as one vector."""
        return self.act(np.asarray(coordinates), mask)

    def value(self, observation: Any, mask: Any = None) -> float:
        """Its estimate of V, in the task's own units: the potential that it was shaped with is added back."""
        value, q = self._evaluate(observation)
        return value if mask is None else value - q.max() + self._masked(q, mask).max()

    def action_values(self, observation: Any, mask: Any = None) -> Array:
        return self._masked(self._evaluate(observation)[1], mask)

    def policy(self, task: Task, random: float, seed: int) -> Callable[[Playable], int]:
        """Plays `task` greedily, but for a share of random actions."""
        if not (self.reads(task.coordinates) and self.about["actions"] == len(task.actions)):
            raise InputError(f"The agent was trained on other observations or actions than those of {task.name}.")
        rng = np.random.default_rng([seed, 1])

        def choose(world: Playable) -> int:
            legal = task.legal_actions(world)
            if rng.random() < random:
                return int(legal[rng.integers(len(legal))])
            return int(legal[self.action_values(world.observation)[legal].argmax()])

        return choose

    def reads(self, coordinates: Coordinates) -> bool:
        low, high = self.arrays["low"], self.arrays["high"]
        return low.shape == coordinates.low.shape and np.allclose([low, high], [coordinates.low, coordinates.high])

    def _evaluate(self, observation: Any) -> tuple[float, Array]:
        vector = np.empty(self.coordinates.size)
        self.coordinates.encode(observation, vector)
        with _evaluating:
            return self._compiled((vector,)), self.model.values.copy()

    def _masked(self, q: Array, mask: Any) -> Array:
        if mask is None:
            return q
        values = self.about.get("action_values")
        legal = read_mask(mask, spaces.MultiDiscrete(values) if values else spaces.Discrete(len(q)), len(q))
        if not legal.any():
            raise InputError("The action mask allows no action.")
        return np.where(legal, q, -np.inf)

    @functools.cached_property
    def coordinates(self) -> Coordinates:
        low, high, whole = (self.arrays[name] for name in ("low", "high", "whole"))
        return Coordinates(low, high, whole, whole, self.about["keys"], self.about["observation_space"])

    @functools.cached_property
    def model(self) -> Model:
        return make_model(self.arrays, self.about["actions"], "The saved agent")

    @functools.cached_property
    def _compiled(self) -> Callable[..., float]:
        return bind(formula_value, self.model, np.zeros(0))

    def __getstate__(self) -> dict[str, Any]:
        return {"about": self.about, "arrays": self.arrays}

    def save(self, path: str | Path) -> None:
        storage.write_arrays(Path(path), self.about, self.arrays)


def describe(task: Task, domain: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
    """What all of a job's agents say about their task."""
    space, actions = task.coordinates, Coordinates.of(task.action_space)
    about = {
        "format_version": About.version,
        "domain": domain,
        "observation_space": space.description,
        "keys": space.keys,
        "actions": len(task.actions),
        "action_values": (actions.high - actions.low + 1).astype(int).tolist() if actions.size > 1 else None,
    }
    return about, {"low": space.low, "high": space.high, "whole": space.whole}


def agent_file(path: str | Path) -> Path:
    """The file itself, or the agent of the first seed in a folder of results."""
    path = Path(path)
    found = sorted(path.glob("agents/seed_*.npz"), key=lambda file: (len(file.name), file.name))
    if not (found or path.is_file()):
        raise InputError(f"There is no saved agent at {path}.")
    return found[0] if found else path


def load_agent(path: str | Path) -> SavedAgent:
    """Open a saved agent: an .npz file, or a folder of results."""
    path = agent_file(path)
    about, arrays = About.read_with_arrays(path)
    if about.format_version == 1 and "low" in arrays:
        all_discrete = not any(kind in about.observation_space for kind in ("Box", "Text", "OneOf"))
        arrays["whole"] = arrays.get("one_hot", np.full(arrays["low"].shape, all_discrete))
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf":
            raise storage.damaged(path, f"its array {name} does not hold numbers")
    for name in ("low", "high", "whole"):
        if name not in arrays or arrays[name].ndim != 1 or arrays[name].shape != arrays["low"].shape:
            raise storage.damaged(path, f"its array {name} is missing or misshapen")
    agent = SavedAgent(about.model_dump() | {"format_version": About.version}, arrays)
    if not is_users_module(arrays):
        vars(agent)["model"] = make_model(arrays, about.actions, str(path))
    return agent
