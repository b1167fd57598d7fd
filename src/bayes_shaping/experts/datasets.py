"""Reads and writes demonstrations: files, Minari datasets, and arrays."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.experts.layouts import as_rows, episode_lengths, joined, main_names, read_npz
from bayes_shaping.persistence.tables import plain_name, read_table, write_table
from bayes_shaping.tasks.spaces import Coordinates
from bayes_shaping.tasks.task import Moment, Task


@dataclass(frozen=True)
class Steps:
    episodes: Array
    observations: Array  # coordinates
    actions: Array  # places in the task's list of actions; or rows of coordinates, if it has no list

    def first(self, count: int | None) -> "Steps":
        return Steps(self.episodes[:count], self.observations[:count], self.actions[:count])


def _first_action(task: Task) -> int:
    """A file holds a Discrete action as the task takes it, and any other that is listed as its place in the list."""
    space = task.action_space
    return int(space.start) if isinstance(space, gym.spaces.Discrete) and task.lists_actions else 0


def _columns(task: Task) -> list[str]:
    size = 1 if task.lists_actions else task.action_coordinates.size
    actions = ["action"] if size == 1 else [f"action_{axis}" for axis in range(size)]
    return ["episode", *(f"obs_{axis}" for axis in range(task.coordinates.size)), *actions]


def record(moments: Iterator[Moment], path: Path, task: Task) -> int:
    """Write the steps of some play, even if it is interrupted. Returns how many there were."""
    rows = []
    whole = [True, *task.coordinates.whole, *([True] if task.lists_actions else task.action_coordinates.whole)]
    try:
        for moment in moments:
            if moment.action is not None:
                rows.append(
                    np.hstack([moment.episode, moment.environment.observation, moment.action + _first_action(task)])
                )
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
    observations = table[:, 1 : 1 + space.size]
    actions = table[:, 1 + space.size :] - _first_action(task)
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
        source = read_npz(files[0])
    if hasattr(source, "columns"):
        given = {plain_name(str(column)): column for column in source.columns}
        if missing := [column for column in _columns(task)[1:] if column not in given]:
            raise InputError(f"{name} have no column {missing[0]}.")
        table = source[[given[column] for column in _columns(task)[1:]]].to_numpy()
        observations, actions = np.hsplit(table, [task.coordinates.size])
        source = {"observations": observations, "actions": actions[:, 0] if task.lists_actions else actions}
    elif isinstance(source, tuple | list) and len(source) == 2:
        source = dict(zip(("observations", "actions"), source, strict=True))
    return _from_arrays(name, source, task), lambda i: f"step {i}"


def _from_arrays(name: str, arrays: Mapping[str, Any], task: Task, may_be_places: bool = True) -> Array:
    """As a CSV file's table. There may be a last observation, with no action: of each episode, or of them all."""
    observations, actions = (arrays[key] for key in main_names(arrays, name))
    try:
        observations, actions, lengths = joined(observations, actions, arrays, task.coordinates.size)
        are_numbers = not isinstance(actions, Mapping) and all(map(np.isscalar, actions[:1]))
        observations = as_rows(observations, task.observation_space)
        actions = as_rows(actions, task.action_space)
        lengths = episode_lengths(arrays, len(actions)) if lengths is None else lengths
    except (TypeError, ValueError, LookupError) as error:
        raise InputError(
            f"{name}: the observations and actions must be arrays of numbers, with a row for each step: {error}"
        ) from error
    if len(observations) == len(actions) + len(lengths):
        observations = np.delete(observations, np.cumsum(lengths + 1) - 1, axis=0)
    if task.lists_actions and actions.shape[1] == task.action_coordinates.size and not (are_numbers and may_be_places):
        actions = _places(name, actions, task) + _first_action(task)
    if (
        len(observations) - len(actions) not in (0, 1)
        or 1 + observations.shape[1] + actions.shape[1] != len(_columns(task))
        or observations.shape[1] != task.coordinates.size
    ):
        raise InputError(
            f"{name}: observations of shape {observations.shape} and actions of shape {actions.shape} do not fit "
            f"{task.observation_space} and {task.action_space}."
        )
    return np.column_stack([np.repeat(np.arange(len(lengths)), lengths), observations[: len(actions)], actions])


def _places(name: str, actions: Array, task: Task) -> Array:
    """Of actions that are given as the task takes them."""
    space = task.action_coordinates
    for step, axis in np.argwhere(~_among(actions, space.low, space.high))[:1]:
        raise InputError(f"{name}, step {step}: {actions[step, axis]:g} is not an action of {task.action_space}.")
    return task.place_of(actions)[:, None]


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
    coordinates = task.coordinates
    rows = []
    places = []
    try:
        dataset = _minari().load_dataset(name, download=False)
        limits.check_size(name, 8 * dataset.total_steps * (coordinates.size + 2), "Use fewer episodes.")
        theirs = Coordinates.of(dataset.observation_space)
        is_alike = theirs.size == coordinates.size and np.allclose(theirs.ranges[:, :2], coordinates.ranges[:, :2])
        if not (is_alike or dataset.observation_space == task.observation_space):  # a Dict's order may differ
            raise InputError(f"{name} observes {dataset.observation_space}, and the task {task.observation_space}.")
        if dataset.action_space != task.action_space:
            raise InputError(f"{name} has the actions {dataset.action_space}, and the task {task.action_space}.")
        for episode in dataset.iterate_episodes():
            arrays = {"observations": episode.observations, "actions": episode.actions}
            if not isinstance(task.observation_space, gym.spaces.Dict | gym.spaces.Tuple):
                arrays["observations"] = as_rows(episode.observations, dataset.observation_space)
            rows.append(_from_arrays(f"{name}, episode {episode.id}", arrays, task, may_be_places=False))
            rows[-1][:, 0] = episode.id
            places += [(episode.id, step) for step in range(len(rows[-1]))]
    except InputError:
        raise
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"The Minari dataset {name} cannot be read: {error}") from error
    return np.vstack(rows or [np.zeros((0, 0))]), lambda i: "episode {}, step {}".format(*places[i])
