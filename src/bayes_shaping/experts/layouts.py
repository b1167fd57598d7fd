"""Demonstrations in arrays, as other libraries name and arrange them."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.persistence import storage

OBSERVATIONS = ("observations", "obs", "observation", "states", "state")
ACTIONS = ("actions", "acts", "acs", "action", "act")
LENGTHS = ("episode_lengths", "traj_lengths", "lengths")
ENDS = ("dones", "done", "terminals", "timeouts", "terminations", "truncations", "terminated", "truncated")
MARKS = ("indices", "episode_starts", *LENGTHS, *ENDS)  # of where episodes end


def read_npz(path: Path) -> dict[str, Array]:
    """Only the arrays that are needed, because others, such as `infos`, are often pickled."""
    with path.open("rb") as file:
        if file.read(1) in (b"\x80", b"\x93"):
            raise InputError(f"{path} is a pickle or one bare array. Write it with numpy.savez.")
    try:
        with zipfile.ZipFile(path) as archive:
            entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
            needed = main_names(entries, str(path))
            wanted = [*needed, *(name for name in MARKS if name in entries)]
            limits.check_file(path, sum(entries[name].file_size for name in wanted), limits.DEMONSTRATION_BYTES)
            arrays = {name: _unless_pickled(archive, entries[name]) for name in wanted}
    except (InputError, PermissionError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy's parser raise a dozen kinds
        raise storage.damaged(path, f"{type(error).__name__}: {error}") from error
    for name in needed:
        if arrays[name] is None:
            raise InputError(
                f"{path} holds `{name}` as pickled objects, which are never loaded. "
                "Save an array of numbers, with a row for each step."
            )
    return {name: array for name, array in arrays.items() if array is not None}


def _unless_pickled(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Array | None:
    npy = np.lib.format
    with archive.open(entry) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        if read_header(file)[2].hasobject:
            return None
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)


def main_names(arrays: Any, source: str) -> list[str]:
    """Those of the observations and of the actions."""
    held = list(arrays) if isinstance(arrays, Mapping) else []
    found = [[name for name in names if name in held] for names in (OBSERVATIONS, ACTIONS)]
    if not all(found):
        others = f", and not only {', '.join(map(str, held)):.150}" if held else ""
        raise InputError(f"{source} must hold the arrays `observations` and `actions`{others}.")
    return [names[0] for names in found]


def as_rows(batch: Any, space: Any) -> Array:
    """[step, coordinate]. A Tuple or a Dict may come part by part, step by step, or flattened."""
    if isinstance(space, spaces.Tuple | spaces.Dict) and not isinstance(batch, np.ndarray):
        parts: dict[Any, Any] = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
        if not _comes_in_parts(batch, space):
            if not isinstance(batch[0], Mapping | tuple):
                return as_rows(np.array(batch, float), space)
            batch = {key: [step[key] for step in batch] for key in parts}
        return np.hstack([as_rows(batch[key], part) for key, part in parts.items()])
    array = np.array(batch, float)
    shape, wanted = (tuple(side for side in each if side != 1) for each in (array.shape[1:], space.shape or ()))
    if len(shape) > 1 and len(wanted) > 1 and shape != wanted:
        if (*shape[1:], shape[0]) != wanted:
            raise ValueError(f"rows of shape {shape} do not fit {space}")
        array = np.moveaxis(array.reshape(-1, *shape), 1, -1)  # Stable-Baselines3 puts an image's channels first
    return array.reshape(len(array), math.prod(shape))


def _comes_in_parts(batch: Any, space: Any) -> bool:
    if isinstance(batch, tuple) and isinstance(space, spaces.Tuple):
        return len(batch) == len(space) and all(
            isinstance(part, spaces.Tuple) or not isinstance(each, tuple)
            for each, part in zip(batch, space, strict=True)
        )
    return isinstance(batch, Mapping)


def joined(observations: Any, actions: Any, marks: Mapping[str, Any], size: int) -> tuple[Any, Any, Array | None]:
    """Arrays of [episode, step, ...] as [step, ...], with the lengths of their episodes. Others pass as they are."""
    shape: tuple[int, ...] = getattr(observations, "shape", ())
    if len(shape) < 3 or shape[1] == 1 or math.prod(shape[2:]) != size:
        return observations, actions, None
    actions = np.asarray(actions)
    if actions.ndim < 2 or len(actions) != shape[0] or shape[1] - actions.shape[1] not in (0, 1):
        raise ValueError(f"their shapes are {shape} and {actions.shape}")
    longest = actions.shape[1]
    lengths = next((np.ravel(marks[name]) for name in LENGTHS if name in marks), np.full(len(actions), longest))
    real = np.arange(longest) < lengths[:, None]  # the rest is padding
    return observations[:, :longest][real], actions[real], real.sum(axis=1)


def episode_lengths(marks: Mapping[str, Any], steps: int) -> Array:
    """Steps that nothing divides are one episode."""
    flags = {name: np.ravel(marks[name]) != 0 for name in MARKS if name in marks and np.size(marks[name]) == steps}
    lengths = [np.ravel(marks[name]) for name in LENGTHS if name in marks]
    if "indices" in marks and "indices" not in flags:  # imitation's: where each episode but the first begins
        starts = np.ravel(marks["indices"])
    elif lengths and lengths[0].sum() == steps:
        starts = lengths[0].cumsum()
    elif "episode_starts" in flags:
        starts = np.flatnonzero(flags["episode_starts"])
    else:
        starts = np.flatnonzero(np.any([flags[name] for name in ENDS if name in flags], axis=0)) + 1
    return np.diff(np.unique(np.clip([0, *starts, steps], 0, steps).astype(int)))
