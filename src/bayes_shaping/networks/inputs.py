"""Observations as the inputs of a network."""

import math

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.tasks.task import ENORMOUS, Task

SAVED_STATES = 2000
FLOAT32_ROOM = 1e15  # beyond it, the squares of gradients overflow


@part
class Inputs:
    """A discrete coordinate is one-hot. Any other is (value − centre) × factor."""

    slots: Array  # each coordinate's first input, then the number of inputs
    one_hot: Array
    centre: Array
    factor: Array
    limit: float  # of a standardised input
    continuous: bool  # no coordinate is one-hot

    def compress(self, observation: Array, out: Array) -> None:
        """One number for each coordinate: its input, or which of its inputs is hot."""
        for axis in range(len(out)):
            value = (observation[axis] - self.centre[axis]) * self.factor[axis]
            if self.one_hot[axis]:
                value = min(max(self.slots[axis] + value, self.slots[axis]), self.slots[axis + 1] - 1)
            if not abs(value) < FLOAT32_ROOM:
                raise InputError("An observation is infinite, or too large for a network. Clip it in a wrapper.")
            out[axis] = value if self.one_hot[axis] else min(max(value, -self.limit), self.limit)

    def expand(self, compressed: Array, out: Array) -> None:
        if self.continuous:
            copy(compressed, out)
            return
        for i in range(len(out)):
            out[i] = 0.0
        for axis in range(len(compressed)):
            if self.one_hot[axis]:
                out[np.uint32(compressed[axis])] = 1.0
            else:
                out[np.uint32(self.slots[axis])] = compressed[axis]

    def width(self) -> int:
        return int(self.slots[-1])

    def export(self, states: Array, potential: Array) -> dict[str, Array]:
        """With the potential at a sample of compressed states, which a saved agent adds back to its values."""
        if states.dtype == np.uint8 or not states.shape[1]:  # images
            return {"potential": potential.mean(keepdims=True)}
        rows = np.unique(np.linspace(0, len(states) - 1, SAVED_STATES).astype(int))
        arrays = {"slots": self.slots, "one_hot": self.one_hot, "centre": self.centre, "factor": self.factor}
        return arrays | {
            "limit": np.array(min(self.limit, FLOAT32_ROOM)),
            "states": states[rows],
            "potential": potential[rows],
        }


def make_inputs(task: Task, rescale: bool, limit: float = math.inf) -> Inputs:
    space = task.coordinates
    one_hot = space.categorical
    centre = np.zeros(space.size)
    factor = np.ones(space.size)
    rescale = rescale and not task.image
    if rescale:
        # Random play may show little of a coordinate's range, so the declared one sets a floor.
        declared = np.clip(space.high, -ENORMOUS, ENORMOUS) - np.clip(space.low, -ENORMOUS, ENORMOUS)
        seen = task.random_observations
        floor = np.where(declared < 1000, declared / 20, 0.0)
        spread = seen.std(axis=0)
        spread = np.where(np.ptp(seen, axis=0) > 0, np.clip(floor, spread, 10 * spread), floor)
        factor = 1 / np.where(spread > 0, spread, 1.0)
        centre = seen.mean(axis=0) - (np.ptp(seen, axis=0) == 0) / factor  # inputs of 0 would leave ReLUs dead
    widths = np.where(one_hot, space.high - space.low + 1, 1)
    limits.check_size("The one-hot input", 256 * int(widths[one_hot].sum()), "Describe the states by a few features.")
    slots = np.append(0, widths.cumsum()).astype(np.int64)
    return Inputs(
        slots,
        one_hot,
        np.where(one_hot, space.low, centre),
        np.where(one_hot, 1.0, factor),
        limit if rescale else math.inf,
        not one_hot.any(),
    )
