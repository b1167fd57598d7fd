"""Observations of any fixed-size Gymnasium space as checked vectors of coordinates, and back."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.parts import kernel
from bayes_shaping.errors import InputError, brief

SMALLEST_IMAGE = 36  # pixels
_ARRAYS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@kernel
def first_fault(vector: Array, ranges: Array) -> int:
    """The first coordinate that is NaN, or should be a whole number in its range and is not; otherwise −1."""
    for axis in range(len(vector)):
        value = vector[axis]
        low = ranges[axis, 0]
        high = ranges[axis, 1]
        whole = ranges[axis, 2]
        if math.isnan(value) or (whole and not (low <= value <= high and value == np.floor(value))):
            return axis
    return -1


def first_faulty_row(vectors: Array, ranges: Array) -> int:
    for row in range(len(vectors)):
        if first_fault(vectors[row], ranges) >= 0:
            return row
    return -1


@dataclass(eq=False)
class Coordinates:
    """Gymnasium's flattening, except that a discrete value stays one number and is not made one-hot.

    A real number may stray outside its range, as it does in many tasks. A whole number may not.
    """

    low: Array
    high: Array
    whole: Array
    categorical: Array
    keys: list[str]  # of its dictionaries, in order
    description: str
    space: Any = None  # a saved agent has none
    sizes: list[int] | None = None  # of the arrays in an observation

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> Self:
        if not has_fixed_size(space):
            raise InputError(
                f"The observation space {brief(space)} has a part of no fixed size. Keep the rest with "
                "gymnasium.wrappers.FilterObservation or TransformObservation. For MiniGrid, add "
                "'domain.wrappers=[minigrid.wrappers:ImgObsWrapper]'."
            )
        leaves = [each for each in _nested(space) if not _children(each)]
        boxes = [_as_box(leaf) for leaf in leaves]
        sizes = [box.low.size for box in boxes]
        return cls(
            np.concatenate([box.low for box in boxes], dtype=float),
            np.concatenate([box.high for box in boxes], dtype=float),
            np.repeat([box.dtype.kind in "iub" for box in boxes], sizes),
            np.repeat([isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete) for leaf in leaves], sizes),
            [str(key) for each in _nested(space) if isinstance(each, spaces.Dict) for key in each.spaces],
            str(space),
            space,
            sizes,
        )

    def __post_init__(self) -> None:
        self.size = len(self.low)
        self.ranges = np.column_stack([self.low, self.high, self.whole])
        self._has_text = self.space is not None and not all(
            isinstance(each, _ARRAYS) or _children(each) for each in _nested(self.space)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_first")}

    @functools.cached_property
    def _first_fault(self) -> Callable[[Array, Array], int]:
        return compile_for(first_fault, np.zeros(0), self.ranges)

    def encode(self, observation: Any, out: Array) -> None:
        """Every observation that enters the package comes through here."""
        try:
            if type(observation) is np.ndarray and observation.size == self.size and observation.dtype.kind != "c":
                out[:] = observation if observation.ndim == 1 else observation.ravel()
            elif type(observation) is int and self.size == 1:
                out[0] = observation
            else:
                self._join(observation, out)
        except (TypeError, ValueError, KeyError, IndexError, OverflowError, RuntimeError):
            raise self.misfit(observation, "it has another shape or type") from None
        if (axis := self._first_fault(out, self.ranges)) >= 0:
            raise self.misfit(observation, f"dimension {axis} is {out[axis]:g}")

    def _join(self, observation: Any, out: Array) -> None:
        if self._has_text:
            observation = _with_text_flattened(self.space, observation)
        arrays = [np.asarray(piece) for piece in pieces(observation, iter(self.keys))]
        if len(arrays) > 1 and self.sizes and [array.size for array in arrays] != self.sizes:
            raise ValueError
        np.concatenate(arrays, axis=None, out=out)

    def misfit(self, observation: Any, why: str) -> InputError:
        return InputError(f"The observation {brief(observation)} does not fit {self.description:.200}: {why}.")

    def encode_batch(self, batch: Any, count: int) -> Array:
        try:
            arrays = [np.reshape(piece, (count, -1)) for piece in pieces(batch, iter(self.keys))]
            vectors = np.concatenate(arrays, axis=1, dtype=float).reshape(count, self.size)
        except (TypeError, ValueError, KeyError):
            raise self.misfit(batch, "it has another shape or type") from None
        if (row := self._first_faulty_row(vectors, self.ranges)) >= 0:
            self.encode(vectors[row], np.empty(self.size))  # which raises
        return vectors

    @functools.cached_property
    def _first_faulty_row(self) -> Callable[[Array, Array], int]:
        return compile_for(first_faulty_row, np.zeros((2, 2)), self.ranges)

    def decode(self, vector: Array) -> Any:
        """A member of the space, from its coordinates; or a batch of them, from rows of coordinates."""
        if not _children(self.space):
            return _from_numbers(self.space, vector)
        return _rebuild(self.space, iter(np.split(vector, np.cumsum(self.sizes or [])[:-1], axis=-1)))


def has_fixed_size(space: spaces.Space[Any]) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:  # a space of the task's own
        return False


def pieces(observation: Any, keys: Iterator[str]) -> Iterator[Any]:
    """The arrays inside nested tuples and dictionaries, in the order of the coordinates."""
    if isinstance(observation, dict):
        named = {str(key): value for key, value in observation.items()}
        observation = tuple(named[next(keys)] for _ in named)
    if isinstance(observation, tuple):
        for child in observation:
            yield from pieces(child, keys)
    else:
        yield observation


def _children(space: Any) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return list(space.values())
    return list(space) if isinstance(space, spaces.Tuple) else []


def _nested(space: Any) -> Iterator[Any]:
    yield space
    for child in _children(space):
        yield from _nested(child)


def _as_box(leaf: Any) -> Any:
    if not isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        return spaces.flatten_space(leaf)
    start = np.ravel(leaf.start).astype(np.int64)
    count = np.ravel(leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec).astype(np.int64)
    return spaces.Box(start, start + count - 1, dtype=np.int64)


def _with_text_flattened(space: Any, observation: Any) -> Any:
    """Only Gymnasium can turn a Text or a OneOf into numbers."""
    if isinstance(space, spaces.Dict):
        return {key: _with_text_flattened(child, observation[key]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_with_text_flattened(*pair) for pair in zip(space, observation, strict=True))
    return observation if isinstance(space, _ARRAYS) else spaces.flatten(space, observation)


def _rebuild(space: Any, numbers: Iterator[Array]) -> Any:
    if isinstance(space, spaces.Tuple):
        return tuple(_rebuild(child, numbers) for child in space)
    if isinstance(space, spaces.Dict):
        return {key: _rebuild(child, numbers) for key, child in space.items()}
    return _from_numbers(space, next(numbers))


def _from_numbers(leaf: Any, numbers: Array) -> Any:
    if numbers.ndim == 1 and isinstance(leaf, spaces.Discrete):
        return int(numbers[0])
    return (
        numbers.astype(leaf.dtype).reshape(numbers.shape[:-1] + (leaf.shape or ()))
        if isinstance(leaf, _ARRAYS)
        else numbers
    )


def row_of(batch: Any, i: int) -> Any:
    """One member of a batch, as a single task would give it."""
    if isinstance(batch, dict):
        return {key: row_of(value, i) for key, value in batch.items()}
    if isinstance(batch, tuple):
        return tuple(row_of(value, i) for value in batch)
    return int(batch[i]) if isinstance(batch[i], np.integer) else batch[i]


def image_shape(space: Any) -> tuple[int, ...] | None:
    """If it holds bytes, with a height and a width large enough for convolutions."""
    if not (isinstance(space, spaces.Box) and space.dtype == np.uint8 and 2 <= len(space.shape) <= 4):
        return None
    sides = space.shape[-3:-1] if has_channels_last(space.shape) else space.shape[-2:]
    return space.shape if min(sides) >= SMALLEST_IMAGE else None


def has_channels_last(shape: tuple[int, ...]) -> bool:
    return len(shape) > 2 and shape[-1] < shape[-3]
