"""Reads and writes demonstrations: files, Minari datasets, and arrays."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.core import limits, storage
from bayes_shaping.core.arrays import Array
from bayes_shaping.core.errors import InputError
from bayes_shaping.core.spaces import Coordinates, pieces
from bayes_shaping.core.tables import plain_name, read_table, write_table
from bayes_shaping.core.task import Moment, Task


@dataclass(frozen=True)
class Steps:
    episodes: Array
    observations: Array  # coordinates
    actions: Array  # places in the task's list of actions; or rows of coordinates, if it has no list

    def first(self, count: int | None) -> "Steps":
        return Steps(self.episodes[:count], self.observations[:count], self.actions[:count])


def _first_action(task: Task) -> int:
    """A file holds a Discrete action as the task takes it, and any other that is listed as its place in the list."""
    return int(task.action_space.start) if isinstance(task.action_space, gym.spaces.Discrete) else 0


def _columns(task: Task) -> list[str]:
    size = 1 if task.lists_actions else task.action_coordinates.size
    actions = ["action"] if size == 1 else [f"action_{axis}" for axis in range(size)]
    return ["episode", *(f"obs_{axis}" for axis in range(task.coordinates.size)), *actions]


def record(moments: Iterator[Moment], path: Path, task: Task) -> int:
    """Write the steps of some play, even if it is interrupted. Returns how many there were."""
    rows, whole = (
        [],
        [True, *task.coordinates.whole, *([True] if task.lists_actions else task.action_coordinates.whole)],
    )
    try:
        for moment in moments:
            if moment.action is not None:
                rows.append(np.hstack([moment.episode, moment.world.observation, moment.action + _first_action(task)]))
    finally:
        if rows:
            columns = zip(_columns(task), np.transpose(rows), whole, strict=True)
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


def read_steps(source: Any, task: Task) -> Steps:
    """From a CSV or .npz file, a Minari dataset, a DataFrame, or arrays."""
    name = str(source) if isinstance(source, str | Path) else "The demonstrations"
    table, place = _read(source, name, task)
    if not len(table):
        raise InputError(f"{name} holds no demonstrated steps.")
    space = task.coordinates
    observations, actions = table[:, 1 : 1 + space.size], table[:, 1 + space.size :] - _first_action(task)
    unfit = ~np.isfinite(observations) | (space.whole & ~_among(observations, space.low, space.high))
    for row, axis in np.argwhere(unfit)[:1]:
        raise InputError(
            f"{name}, {place(row)}: obs_{axis} is {observations[row, axis]:g}, which {space.space} cannot hold."
        )
    for row, axis in np.argwhere(~_are_actions(actions, task))[:1]:
        value = actions[row, axis] + _first_action(task)
        raise InputError(f"{name}, {place(row)}: {value:g} is not an action of {task.action_space}.")
    actions = actions[:, 0].astype(np.int64) if task.lists_actions else actions
    return Steps(table[:, 0], np.ascontiguousarray(observations), actions)


def _read(source: Any, name: str, task: Task) -> tuple[Array, Any]:
    if isinstance(source, str | Path):
        files = dataset_files(source)
        if not _is_file(source):
            return _read_minari(name, task)
        if files[0].suffix.lower() != ".npz":
            return _read_csv(files[0], task)
        source = storage.read_arrays(files[0], limits.DEMONSTRATION_BYTES)
    if hasattr(source, "columns"):
        given = {plain_name(str(column)): column for column in source.columns}
        if missing := [column for column in _columns(task)[1:] if column not in given]:
            raise InputError(f"{name} have no column {missing[0]}.")
        table = source[[given[column] for column in _columns(task)[1:]]]
        observations, actions = table.iloc[:, : task.coordinates.size], table.iloc[:, task.coordinates.size :]
        source = {"observations": observations.to_numpy(), "actions": actions.to_numpy()}
    elif isinstance(source, tuple | list) and len(source) == 2:
        source = dict(zip(("observations", "actions"), source, strict=True))
    if not (isinstance(source, Mapping) and {"observations", "actions"} <= source.keys()):
        raise InputError(f"{name} must hold the arrays `observations` and `actions`.")
    return _from_arrays(name, source["observations"], source["actions"], task), lambda i: f"step {i}"


def _from_arrays(name: str, observations: Any, actions: Any, task: Task, episode: int = 0) -> Array:
    """There may be one observation more than there are actions."""
    try:
        actions = np.array(actions, float).reshape(len(actions), -1)
        arrays = [np.array(x, float).reshape(len(x), -1) for x in pieces(observations, iter(task.coordinates.keys))]
        observations = np.hstack(arrays)
    except (TypeError, ValueError, KeyError) as error:
        raise InputError(
            f"{name}: the observations and actions must be arrays of numbers, with a row for each step: {error}"
        ) from error
    space = task.action_coordinates
    if task.lists_actions and actions.shape[1] == space.size > 1:  # as the task takes them
        legal: Any = _among(actions, space.low, space.high).all(axis=1)
        actions = np.where(legal, task.place_of(np.where(legal[:, None], actions, space.low)), -1)[:, None]
    if (
        len(observations) - len(actions) not in (0, 1)
        or 1 + observations.shape[1] + actions.shape[1] != len(_columns(task))
        or observations.shape[1] != task.coordinates.size
    ):
        raise InputError(
            f"{name}: observations of shape {observations.shape} and actions of shape {actions.shape} do not fit "
            f"{task.observation_space} and {task.action_space}."
        )
    return np.column_stack([np.full(len(actions), episode), observations[: len(actions)], actions])


def _are_actions(actions: Array, task: Task) -> Array:
    """A real action may lie outside its bounds, as a policy's samples do before they are clipped."""
    if task.lists_actions:
        return _among(actions, 0, len(task.actions) - 1)
    space = task.action_coordinates
    return np.where(space.whole, _among(actions, space.low, space.high), np.isfinite(actions))


def _among(values: Array, low: Any, high: Any) -> Array:
    return (values == np.round(values)) & (low <= values) & (values <= high)


def _read_csv(path: Path, task: Task) -> tuple[Array, Any]:
    size = task.coordinates.size
    table = read_table(path, _columns(task), label="episode")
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
        for episode in dataset.iterate_episodes():
            rows.append(_from_arrays(name, episode.observations, episode.actions, task, episode.id))
            places += [(episode.id, step) for step in range(len(rows[-1]))]
    except InputError:
        raise
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"The Minari dataset {name} cannot be read: {error}") from error
    return np.vstack(rows or [np.zeros((0, 0))]), lambda i: "episode {}, step {}".format(*places[i])
