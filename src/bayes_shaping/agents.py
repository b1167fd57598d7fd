"""Trained agents: arrays in an .npz file, which loads without running any code from it."""

import functools
import json
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping import limits, storage
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.parts import Array, argmax
from bayes_shaping.domains.base import Task, World
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import evaluate
from bayes_shaping.experts.models import Model, make_model
from bayes_shaping.spaces import Coordinates, pieces

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class SavedAgent:
    about: dict[str, Any]
    arrays: dict[str, Array]

    def act(self, observation: Any) -> int:
        """The greedy action's place in the task's list of actions; for `Discrete(n)`, the action itself."""
        return self.choose(self.coordinates_of(observation))

    def policy(self, task: Task, random: float, seed: int) -> Callable[[World], int]:
        """Plays `task` greedily, but for a share of random actions."""
        if not (self.reads(task.coordinates) and self.about["actions"] == len(task.actions)):
            raise InputError(f"The agent was trained on other observations or actions than those of {task.name}.")
        rng, actions = np.random.default_rng([seed, 1]), len(task.actions)
        return lambda world: int(rng.integers(actions)) if rng.random() < random else self.choose(world.observation)

    def choose(self, coordinates: Array) -> int:
        self._evaluate(self.model, coordinates)
        return argmax(self.model.values)

    def value(self, observation: Any) -> float:
        """Its estimate of V, in the task's own units: the potential that it was shaped with is added back."""
        return self._evaluate(self.model, self.coordinates_of(observation))

    def action_values(self, observation: Any) -> Array:
        self.value(observation)
        return self.model.values.copy()

    def coordinates_of(self, observation: Any) -> Array:
        arrays = [np.ravel(piece) for piece in pieces(observation, self.about["keys"])]
        if sum(map(len, arrays)) != len(self.arrays["low"]) or any(array.dtype.kind not in "biuf" for array in arrays):
            raise InputError(
                f"The agent observes {self.about['observation_space']}, and cannot read {observation!r:.200}. "
                "For a Text or OneOf space, pass the observation flattened by Gymnasium."
            )
        return np.concatenate(arrays, dtype=float)

    def reads(self, coordinates: Coordinates) -> bool:
        low, high = self.arrays["low"], self.arrays["high"]
        return low.shape == coordinates.low.shape and np.allclose([low, high], [coordinates.low, coordinates.high])

    @functools.cached_property
    def model(self) -> Model:
        return make_model(self.arrays, self.about["actions"])

    @functools.cached_property
    def _evaluate(self) -> Callable[..., float]:
        return compile_for(evaluate, self.model, np.zeros(0))

    def __getstate__(self) -> dict[str, Any]:
        return {"about": self.about, "arrays": self.arrays}

    def save(self, path: str | Path) -> None:
        with storage.replacing(Path(path)) as file:
            np.savez(file, allow_pickle=False, about=json.dumps(self.about).encode(), **self.arrays)


def describe(task: Task, domain: dict[str, Any]) -> Callable[[int, dict[str, Array]], SavedAgent]:
    """Makes a job's agents, from each run's seed and exported arrays."""
    about = {
        "format_version": FORMAT_VERSION,
        "domain": domain,
        "observation_space": str(task.observation_space),
        "keys": task.coordinates.keys,
        "actions": len(task.actions),
    }
    space = {"low": task.coordinates.low, "high": task.coordinates.high}
    return lambda seed, arrays: SavedAgent({**about, "seed": seed}, space | arrays)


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
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_file(path, sum(entry.file_size for entry in archive.infolist()))
        with np.load(path, allow_pickle=False) as file:
            about = storage.check_version(json.loads(file["about"].item()), FORMAT_VERSION, path)
            return SavedAgent(about, {name: file[name] for name in file.files if name != "about"})
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, MemoryError) as error:
        raise InputError(f"{path} is damaged, or is not a saved agent: {error}") from error
