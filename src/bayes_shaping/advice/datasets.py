"""Reads and writes demonstrations: CSV files and Minari datasets."""

import csv
import io
import itertools
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import polars as pl

from bayes_shaping import limits, storage
from bayes_shaping.compiler.parts import Array
from bayes_shaping.domains.base import Moment, Task
from bayes_shaping.errors import InputError
from bayes_shaping.spaces import pieces

HEADER_WITHIN = 50  # lines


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
            with storage.replacing(path) as file:
                pl.DataFrame({name: x.astype(np.int64) if is_whole else x for name, x, is_whole in columns}).write_csv(
                    file
                )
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
    unfit = ~np.isfinite(observations) | (space.categorical & ~_among(observations, space.low, space.high))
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
    try:
        text = io.StringIO(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from error
    skipped, separator, header = _find_header(path, text)
    wanted = ["episode", *(f"obs_{axis}" for axis in range(task.coordinates.size)), "action"]
    given = sum(re.fullmatch(r"obs_\d+", name) is not None for name in header)
    where = f"{path}, row {skipped}"
    if given > task.coordinates.size:
        raise InputError(
            f"{where}: there are {given} obs_ columns, and the task has {task.coordinates.size} dimensions."
        )
    for name in wanted:
        if header.count(name) != 1:
            raise InputError(f"{where}: there is {'more than one' if name in header else 'no'} column {name}.")
    columns, numbers, rows, episodes = (
        [header.index(name) for name in wanted],
        array("d"),
        array("q"),
        dict[str, int](),
    )
    for row, cells in _rows(path, text, separator, skipped):
        if any(map(str.strip, cells[len(header) :])) or len(cells) <= max(columns):
            raise InputError(f"{path}, row {row}: there are {len(cells)} cells, under {len(header)} columns.")
        try:
            values = [float(cells[column]) for column in columns[1:]]
        except ValueError:
            if [_plain(cell) for cell in cells] == header:
                continue  # files that were joined repeat their header
            values = [_number(cells[c], f"{path}, row {row}: {header[c]}", separator) for c in columns[1:]]
        numbers.append(episodes.setdefault(cells[columns[0]].strip(), len(episodes)))
        numbers.extend(values)
        rows.append(row)
    if not rows:
        raise InputError(f"{where}: there are no demonstrated steps under the header.")
    return np.frombuffer(numbers).reshape(-1, len(wanted)), lambda i: f"row {rows[i]}"


def _plain(name: str) -> str:
    return re.sub(r"^obs[ _-]*(\d+)$", r"obs_\1", name.strip(' "\t\xa0\ufeff').lower())


def _find_header(path: Path, text: io.StringIO) -> tuple[int, str, list[str]]:
    """The header is the first line that names two of the columns; a title may stand above it."""
    for row, line in enumerate(itertools.islice(text, HEADER_WITHIN), 1):
        for separator in ",;\t|":
            header = [_plain(name) for name in next(csv.reader([line[:100_000]], delimiter=separator), [])]
            if sum(re.fullmatch(r"episode|action|obs_\d+", name) is not None for name in header) > 1:
                return row, separator, header
    if not text.getvalue().strip():
        raise InputError(f"{path} is empty: row 1 should be the header episode, obs_0, …, action.")
    raise InputError(f"{path}: none of its first {HEADER_WITHIN} rows is the header episode, obs_0, …, action.")


def _rows(path: Path, text: io.StringIO, separator: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        yield from ((skipped + reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
    except csv.Error as error:
        raise InputError(f"{path}, row {skipped + reader.line_num}: {error}.") from error


def _number(cell: str, where: str, separator: str) -> float:
    """A number as a spreadsheet may write it: with a decimal comma, or a typographic minus."""
    cell = cell.strip()
    if separator != ";" and re.fullmatch(r"[-−]?[1-9]\d{0,2},\d{3}", cell):
        raise InputError(f"{where} is {cell}, whose comma could mark decimals or thousands. Write it without one.")
    try:
        return float(cell.replace("−", "-").replace(",", "."))
    except ValueError:
        raise InputError(f"{where} is {cell!r:.40}, which is not a number.") from None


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
        if gym.spaces.flatdim(dataset.observation_space) != gym.spaces.flatdim(task.observation_space):
            raise InputError(f"{name} observes {dataset.observation_space}, and the task {task.observation_space}.")
        if not isinstance(dataset.action_space, gym.spaces.Discrete):
            raise InputError(f"{name} has the actions {dataset.action_space}; only Discrete ones can be read.")
        for episode in dataset.iterate_episodes():
            steps = len(episode.actions)
            observations = np.hstack(
                [np.reshape(x, (len(x), -1))[:steps] for x in pieces(episode.observations, coordinates.keys)]
            )
            rows.append(np.column_stack([np.full(steps, episode.id), observations, episode.actions]))
            places += [(episode.id, step) for step in range(steps)]
    except InputError:
        raise
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise InputError(f"The Minari dataset {name} cannot be read: {error}") from error
    return np.vstack(rows or [np.zeros((0, 0))]), lambda i: "episode {}, step {}".format(*places[i])
