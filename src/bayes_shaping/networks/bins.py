"""Regular grids over coordinates, which number the rows of a table."""

import math
from collections.abc import Sequence

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part

AXIS, LOW, PER_UNIT, LAST, STRIDE = range(5)


@part
class Bins:
    """One grid, or the several of a tile coding.

    Along an axis the index is round((count − 1) × fraction of the range), clipped to the edges.
    """

    axes: Array  # [grid, axis of that grid, field]
    starts: Array  # the first row of each grid, then the number of rows

    def cell(self, observation: Array, grid: int) -> int:
        cell = self.starts[grid]
        for j in range(self.axes.shape[1]):
            axis = self.axes[grid, j]
            position = (observation[np.uint32(axis[AXIS])] - axis[LOW]) * axis[PER_UNIT]
            cell += int((min(position, axis[LAST]) if position > 0 else 0.0) + 0.5) * int(axis[STRIDE])
        return cell

    def locate(self, observation: Array, cells: Array) -> None:
        for grid in range(len(cells)):
            cells[grid] = self.cell(observation, grid)


def no_bins() -> Bins:
    """One cell for everything."""
    return Bins(np.zeros((1, 0, 5)), np.array([0, 1]))


def count_cells(counts: Array, groups: Sequence[Sequence[int]]) -> int:
    return sum(math.prod(int(counts[axis]) for axis in group) for group in groups)


def make_bins(
    low: Array, high: Array, counts: Array, groups: Sequence[Sequence[int]], shifts: Array | None = None
) -> Bins:
    """A grid over each group of axes. `shifts[grid, axis]` moves it by that fraction of a bin."""
    axes = np.zeros((len(groups), max(map(len, groups)), 5))
    starts = [0]
    for grid, group in enumerate(groups):
        stride = 1
        for j, axis in reversed(list(enumerate(group))):
            last = counts[axis] - 1
            span = high[axis] - low[axis]
            shift = shifts[grid, axis] * span / max(last, 1) if shifts is not None else 0.0
            axes[grid, j] = axis, low[axis] + shift, last / span if span > 0 else 0.0, last, stride
            stride *= int(counts[axis])
        starts.append(starts[-1] + stride)
    return Bins(axes, np.array(starts))
