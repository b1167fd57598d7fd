"""Trained agents: arrays in an .npz file, which loads without running any code from it."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.compiler.links import bind
from bayes_shaping.errors import InputError, caution
from bayes_shaping.experts.base import Potential
from bayes_shaping.experts.choosing import Chooser
from bayes_shaping.experts.foreign import check_agent_file
from bayes_shaping.experts.models import is_users_module, make_model
from bayes_shaping.persistence import storage
from bayes_shaping.tasks.boundary import flat_mask
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.normalisers import Frozen, Statistics
from bayes_shaping.tasks.spaces import Coordinates
from bayes_shaping.tasks.task import Task

_evaluating = threading.RLock()  # a model works in arrays of its own


class About(storage.Stored):
    version: ClassVar = 2
    domain: dict[str, Any]
    observation_space: str
    keys: list[str]
    actions: Annotated[int, Field(ge=0, le=limits.ACTIONS)]  # 0 where they are not listed
    image: list[Annotated[int, Field(ge=1)]] | None = None
    action_shape: list[int] | None = None
    action_values: list[Annotated[int, Field(ge=1, le=limits.ACTIONS)]] | None = None  # of each dimension


@dataclass(frozen=True, eq=False)
class SavedAgent:
    """Where a method takes a `mask`, it is the task's own, with a 1 for each legal action."""

    about: dict[str, Any]
    arrays: dict[str, Array]

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The greedy action. A policy network's is as the task takes it.

        A learner of Q gives its place in the task's list of actions, which for `Discrete(n)` is the action itself.
        """
        if self.statistics.initial and "_is_prepared" not in vars(self):
            caution("This agent learned under a wrapper that keeps statistics. Play it on agent.prepare(env).")
        return self.chooser.action(self.action_values(observation, mask))

    def prepare(self, env: Any) -> Any:
        """A new copy of its task, with wrappers such as NormalizeObservation fixed as training left them."""
        vars(self)["_is_prepared"] = True
        return Frozen(env, self.statistics) if self.statistics.initial else env

    def choose(self, coordinates: Any, mask: Any = None) -> Any:
        """`act`, given the observation as one vector."""
        return self.act(np.asarray(coordinates), mask)

    def value(self, observation: Any, mask: Any = None) -> float:
        """Its estimate of V, in the task's own units: the potential that it was shaped with is added back."""
        value, q = self._evaluate(observation)
        return value if mask is None or self.chooser.is_policy else value - q.max() + self._masked(q, mask).max()

    def action_values(self, observation: Any, mask: Any = None) -> Array:
        """Q; or PPO's logits, or its means."""
        return self._masked(self._evaluate(observation)[1], mask)

    def _masked(self, outputs: Array, mask: Any) -> Array:
        return outputs if mask is None else self.chooser.masked(outputs, flat_mask(mask))

    def policy(self, task: Task, random: float, seed: int) -> Callable[[Environment], Any]:
        """Plays `task` greedily, but for a share of random actions."""
        if not (self.reads(task.coordinates) and self.takes_the_actions_of(task)):
            raise InputError(f"The agent was trained on other observations or actions than those of {task.name}.")
        task.statistics.fix(self.statistics)
        rng = np.random.default_rng([seed, 1])

        def choose(environment: Environment) -> Any:
            if rng.random() < random:
                return task.random_action(environment, rng)
            outputs = self.action_values(environment.observation, task.legal(environment) if task.masked else None)
            if not self.chooser.is_policy:
                return int(outputs.argmax())
            vector = self.chooser.coordinates(outputs)
            return int(task.place_of(vector)) if task.lists_actions else vector

        return choose

    def takes_the_actions_of(self, task: Task) -> bool:
        if task.lists_actions:
            return self.about["actions"] == len(task.actions)
        return np.array_equal(self.arrays.get("action_high", []), task.action_coordinates.high)

    def reads(self, coordinates: Coordinates) -> bool:
        low = self.arrays["low"]
        high = self.arrays["high"]
        return low.shape == coordinates.low.shape and np.allclose([low, high], [coordinates.low, coordinates.high])

    def _evaluate(self, observation: Any) -> tuple[float, Array]:
        vector = np.empty(self.coordinates.size)
        self.coordinates.encode(observation, vector)
        with _evaluating:
            return self._compiled((vector,)), self.model.values.copy()

    @functools.cached_property
    def statistics(self) -> Statistics:
        """Those behind its observations."""
        return Statistics.of_agent(self.arrays)

    @functools.cached_property
    def chooser(self) -> Chooser:
        return Chooser(self.about, self.arrays)

    @functools.cached_property
    def coordinates(self) -> Coordinates:
        low, high, whole = (self.arrays[name] for name in ("low", "high", "whole"))
        return Coordinates(low, high, whole, whole, self.about["keys"], self.about["observation_space"])

    @functools.cached_property
    def model(self) -> Any:
        return make_model(self.arrays, self.chooser.outputs, self.about.get("image"), "The saved agent")

    @functools.cached_property
    def _compiled(self) -> Callable[..., float]:
        if not isinstance(self.model, Potential):
            return lambda arguments: self.model.value(*arguments)
        return bind(self.model, "value", np.zeros(0))

    def __getstate__(self) -> dict[str, Any]:
        return {"about": self.about, "arrays": self.arrays}

    def save(self, path: str | Path) -> None:
        storage.write_arrays(Path(path), self.about, self.arrays)


def describe(task: Task, domain: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Array]]:
    """What all of a job's agents say about their task."""
    space, actions = task.coordinates, task.action_coordinates
    about = {
        "format_version": About.version,
        "domain": domain,
        "observation_space": space.description,
        "keys": space.keys,
        "image": task.image and list(task.image),
        "actions": len(task.actions) if task.lists_actions else 0,
        "action_values": (actions.high - actions.low + 1).astype(int).tolist() if actions.whole.all() else None,
        "action_shape": None if task.action_space.shape is None else list(task.action_space.shape),
    }
    arrays = {"low": space.low, "high": space.high, "whole": space.whole}
    return about, arrays | {"action_low": actions.low, "action_high": actions.high}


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
    check_agent_file(path)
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
    if is_users_module(arrays):
        return agent
    try:
        vars(agent)["model"] = make_model(arrays, agent.chooser.outputs, about.image, str(path))
        agent.chooser.action(np.zeros(agent.chooser.outputs))
    except InputError:
        raise
    except (KeyError, ValueError, TypeError) as error:
        raise storage.damaged(path, f"its actions do not fit its arrays: {error!r}") from error
    return agent
