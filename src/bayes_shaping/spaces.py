"""Observations of any fixed-size Gymnasium space as vectors of coordinates, and actions as indices."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from bayes_shaping import limits
from bayes_shaping.compiler.parts import Array
from bayes_shaping.errors import InputError


class Coordinates:
    """Gymnasium's flattening, except that a discrete value stays one number and is not made one-hot."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        if not space.is_np_flattenable:
            raise InputError(
                f"The observation space {space} has no fixed size. "
                "Map it to one with gymnasium.wrappers.TransformObservation."
            )
        self.space, self._boxed = space, _as_boxes(space)
        leaves = list(_leaves(space))
        boxes: list[Any] = [spaces.flatten_space(_as_boxes(leaf)) for leaf in leaves]
        self.low = np.concatenate([box.low for box in boxes], dtype=float)
        self.high = np.concatenate([box.high for box in boxes], dtype=float)
        self.size, self.keys = len(self.low), list(_keys(space))
        sizes = [len(box.low) for box in boxes]
        self.whole = np.repeat([box.dtype.kind in "iub" for box in boxes], sizes)
        self.categorical = np.repeat([_is_categorical(leaf) for leaf in leaves], sizes)
        self._is_array = len(leaves) == 1 and leaves[0] is space and isinstance(self._boxed, spaces.Box)

    def encode(self, observation: Any, out: Array) -> None:
        if self._is_array:  # the same result as flatten, in a tenth of the time
            out[:] = observation.ravel() if isinstance(observation, np.ndarray) else np.ravel(observation)
        else:
            out[:] = spaces.flatten(self._boxed, observation)

    def decode(self, vector: Array) -> Any:
        """The observation of a compiled task, whose space is a Discrete or an array."""
        if isinstance(self.space, spaces.Discrete):
            return int(vector[0])
        return vector.astype(self.space.dtype).reshape(self.space.shape or ())


def _is_categorical(space: Any) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def _leaves(space: Any) -> Iterator[Any]:
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for child in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(child)
    else:
        yield space


def pieces(observation: Any, keys: list[str]) -> Iterator[Any]:
    """The arrays inside nested tuples and dictionaries, in the order of the coordinates, without their space."""
    if isinstance(observation, dict):
        observation = tuple(observation[key] for key in sorted(observation, key=lambda key: keys.index(str(key))))
    if isinstance(observation, tuple):
        for child in observation:
            yield from pieces(child, keys)
    else:
        yield observation


def _keys(space: Any) -> Iterator[str]:
    """The keys of its dictionaries, in the order of the coordinates."""
    if isinstance(space, spaces.Dict):
        yield from map(str, space.keys())
    if isinstance(space, spaces.Tuple | spaces.Dict):
        for child in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _keys(child)


def _as_boxes(space: Any) -> Any:
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_as_boxes(child) for child in space])
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _as_boxes(child)) for key, child in space.items()])
    if _is_categorical(space):
        start = np.ravel(space.start).astype(np.int64)
        count = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(np.int64)
        return spaces.Box(start, start + count - 1, dtype=np.int64)
    return space


def list_actions(space: spaces.Space[Any]) -> list[Any]:
    """Every action of a finite space, as the task takes it."""
    coordinates = Coordinates(space)
    if not coordinates.whole.all():
        raise InputError(
            f"These learners need a finite set of actions, and the task has {space}. Put "
            "bayes_shaping.ShapedReward under a learner such as SAC or PPO, or wrap the task in "
            "gymnasium.wrappers.DiscretizeAction."
        )
    ranges = [range(int(low), int(high) + 1) for low, high in zip(coordinates.low, coordinates.high, strict=True)]
    if math.prod(r.stop - r.start for r in ranges) > limits.ACTIONS:
        raise InputError(
            f"The task has more than {limits.ACTIONS:,} actions. "
            "Put bayes_shaping.ShapedReward under a learner such as PPO."
        )
    return [_rebuild(space, iter(values)) for values in itertools.product(*ranges)]


def _rebuild(space: Any, values: Iterator[int]) -> Any:
    if isinstance(space, spaces.Discrete):
        return next(values)
    if isinstance(space, spaces.Tuple):
        return tuple(_rebuild(child, values) for child in space)
    if isinstance(space, spaces.Dict):
        return {key: _rebuild(child, values) for key, child in space.items()}
    return np.fromiter(values, space.dtype, math.prod(space.shape)).reshape(space.shape)
