"""Reads and writes demonstrations: CSV files and Minari datasets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.core import limits
from bayes_shaping.core.arrays import Array
from bayes_shaping.core.errors import InputError
from bayes_shaping.core.spaces import Coordinates, pieces
from bayes_shaping.core.tables import read_table, write_table
from bayes_shaping.core.task import Moment, Task


@dataclass(frozen=True)
class Steps:
    episodes: Array
    observations: Array  # coordinates
    actions: Array  # places in the task's list of actions

    def first(self, count: int | None) -> "Steps":
        return Steps(self.episodes[:count], self.observations[:count], self.actions[:count])


def _first_action(task: Task) -> int:
    """A file holds a Discrete action as the task takes it, and any other as its place in the list."""
    return int(task.action_space.start) if isinstance(task.action_space, gym.spaces.Discrete) else 0


def record(moments: Iterator[Moment], path: Path, task: Task) -> int:
    """Write the steps of some play, even if it is interrupted. Returns how many there were."""
    rows, whole = [], task.coordinates.whole
    try:
        for moment in moments:
            if moment.action is not None:
                rows.append([moment.episode, *moment.world.observation, moment.action + _first_action(task)])
    finally:
        if rows:
            names = ["episode", *(f"obs_{axis}" for axis in range(len(whole))), "action"]
            columns = zip(names, np.transpose(rows), [True, *whole, True], strict=True)
            write_table(path, {name: x.astype(np.int64) if is_whole else x for name, x, is_whole in columns})
    return len(rows)


def _is_file(source: str | Path) -> bool:
    """Minari's ids end in a version, as in D4RL/door/human-v2."""
    return Path(source).is_file() or not re.search(r"-v\d+$", str(source))


def dataset_files(source: str | Path) -> list[Path]:
    if not _is_file(source):
        return sorted(path for path in _minari_folder(str(source)).rglob("*") if path.is_file())
    if not Path(source).is_file():
        raise InputError(f"There is no file {source}.")
    limits.check_file(Path(source), limit=limits.DEMONSTRATION_BYTES)
    return [Path(source)]


def read_steps(source: str | Path, task: Task) -> Steps:
    files = dataset_files(source)
    table, place = _read_csv(files[0], task) if _is_file(source) else _read_minari(str(source), task)
    if not len(table):
        raise InputError(f"{source} holds no demonstrated steps.")
    space, observations, actions = task.coordinates, table[:, 1:-1], table[:, -1] - _first_action(task)
    unfit = ~np.isfinite(observations) | (space.whole & ~_among(observations, space.low, space.high))
    for row, axis in np.argwhere(unfit)[:1]:
        raise InputError(
            f"{source}, {place(row)}: obs_{axis} is {observations[row, axis]:g}, which {space.space} cannot hold."
        )
    for row in np.flatnonzero(~_among(actions, 0, len(task.actions) - 1))[:1]:
        raise InputError(f"{source}, {place(row)}: {table[row, -1]:g} is not an action of {task.action_space}.")
    return Steps(table[:, 0].astype(int), np.ascontiguousarray(observations), actions.astype(np.int64))


def _among(values: Array, low: Any, high: Any) -> Array:
    return (values == np.round(values)) & (low <= values) & (values <= high)


def _read_csv(path: Path, task: Task) -> tuple[Array, Any]:
    size = task.coordinates.size
    table = read_table(path, ["episode", *(f"obs_{axis}" for axis in range(size)), "action"], label="episode")
    if (given := sum(re.fullmatch(r"obs_\d+", name) is not None for name in table.header)) > size:
        raise InputError(f"{path}: there are {given} obs_ columns, and the task has {size} dimensions.")
    return table.numbers, lambda i: f"row {table.rows[i]}"


def _minari() -> Any:
    try:
        import minari
    except ImportError as error:
        raise InputError("Minari datasets need an extra: pip install '.[minari]' in the project's folder.") from error
    return minari


def _minari_folder(name: str) -> Path:
    folder = _minari().storage.get_dataset_path(name)
    if not folder.is_dir():
        raise InputError(f"There is no file or local Minari dataset {name}. To fetch one: minari download {name}")
    return folder


def _read_minari(name: str, task: Task) -> tuple[Array, Any]:
    coordinates, rows, places = task.coordinates, [], []
    try:
        dataset = _minari().load_dataset(name, download=False)
        limits.check_size(name, 8 * dataset.total_steps * (coordinates.size + 2), "Use fewer episodes.")
        theirs = Coordinates.of(dataset.observation_space)
        if theirs.size != coordinates.size or not np.allclose(theirs.ranges[:, :2], coordinates.ranges[:, :2]):
            raise InputError(f"{name} observes {dataset.observation_space}, and the task {task.observation_space}.")
        if dataset.action_space != task.action_space:
            raise InputError(f"{name} has the actions {dataset.action_space}, and the task {task.action_space}.")
        if not isinstance(dataset.action_space, gym.spaces.Discrete):
            raise InputError(f"{name} has the actions {dataset.action_space}; only Discrete ones can be read.")
        for episode in dataset.iterate_episodes():
            steps = len(episode.actions)
            observations = np.hstack(
                [np.reshape(x, (len(x), -1))[:steps] for x in pieces(episode.observations, iter(coordinates.keys))]
            )
            rows.append(np.column_stack([np.full(steps, episode.id), observations, episode.actions]))
            places += [(episode.id, step) for step in range(steps)]
    except InputError:
        raise
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"The Minari dataset {name} cannot be read: {error}") from error
    return np.vstack(rows or [np.zeros((0, 0))]), lambda i: "episode {}, step {}".format(*places[i])
