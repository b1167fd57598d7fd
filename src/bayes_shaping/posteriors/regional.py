"""Weights that depend on the state: `calibrated` on each side of a boundary that is itself learned."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from bayes_shaping import limits
from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.networks.bins import AXIS, LOW, PER_UNIT, Bins, make_bins
from bayes_shaping.posteriors.base import PosteriorState, Trajectory
from bayes_shaping.posteriors.calibrated import SCALE, TRUST, WEIGHT, Calibrated, Calibration
from bayes_shaping.posteriors.regression import MASS, YY
from bayes_shaping.settings.base import Share
from bayes_shaping.tasks.task import Task

MOST_AXES = 32
LOYALTY = 3.0  # the boundary in use needs only a third of the gain, so that it does not flicker
SPARSE_CAUTION = 2.0  # times the gain on a sparse task, where a few lucky episodes can suggest a boundary


@part
class Regions(Calibration):
    """Each dimension is cut into stripes, and every edge between two stripes is a candidate boundary.

    Each stripe has its own features, so a table can be reweighted when the boundary moves. Boundary b has
    the regression's slots 1 + 2b, below it, and 2 + 2b.
    """

    stripes: Bins  # a grid for each dimension
    boundaries: Array  # [boundary, its grid or the first stripe above it]
    crossings: Array  # [boundary, side]: sums over crossings of each feature, then of the return
    sides: Array  # [side, WEIGHT and so on, feature]: the fit on each side of the chosen boundary
    gain: float
    boundary: int = variable(-1)

    def features(self, observation: Array, values: Array, out: Array) -> None:
        fill(out, 0.0)
        for grid in range(len(self.stripes.axes)):
            self.centre(values, out[self.stripes.cell(observation, grid) * (len(values) + 1) :])

    def is_above(self, boundary: int, observation: Array) -> bool:
        return self.stripes.cell(observation, self.boundaries[boundary, 0]) >= self.boundaries[boundary, 1]

    def select(self, boundary: int, side: int, trajectory: Trajectory) -> int:
        for t in range(trajectory.length):
            self.regression.inside[t] = boundary < 0 or self.is_above(boundary, trajectory.observations[t]) == side
        return 1 + 2 * boundary + side

    def update(self, trajectory: Trajectory) -> None:
        self.select(-1, 0, trajectory)
        usual = self.read(trajectory)
        if trajectory.length < 2:  # one step shows neither a slope nor what is usual
            return
        self.fit_everywhere(trajectory, usual, self.sides[0, SCALE])
        copy(self.sides[0, SCALE], self.sides[1, SCALE])
        best = -1
        most = self.gain * (SPARSE_CAUTION if self.is_sparse(usual, trajectory.gamma) else 1.0)
        may_split = self.informed and self.may_follow()
        for boundary in range(len(self.boundaries)):
            for side in range(2):
                self.regression.add(self.select(boundary, side, trajectory), trajectory)
            self.note_crossings(boundary, trajectory)
            gain = self.gain_from(boundary) * (LOYALTY if boundary == self.boundary else 1.0)
            if gain > most and may_split:
                best, most = boundary, gain
        self.boundary = best
        if best >= 0:
            self.fit_sides(best, trajectory, usual)
        self.report_weights()
        grid = self.boundaries[best, 0] if best >= 0 else 0
        width = self.sides.shape[2]
        fill(self.coefficients, 0.0)
        for stripe in range(self.stripes.starts[grid], self.stripes.starts[grid + 1]):
            side = int(best >= 0 and stripe >= self.boundaries[best, 1])
            copy(self.sides[side, SCALE], self.coefficients[stripe * width :])

    def note_crossings(self, boundary: int, trajectory: Trajectory) -> None:
        """`inside` must mark the steps above the boundary."""
        above = self.regression.inside
        experts = len(self.regression.origin)
        for t in range(trajectory.length - 1):
            if above[t] == above[t + 1]:
                continue
            for end in range(t, t + 2):
                sums = self.crossings[boundary, int(above[end])]
                for k in range(experts):
                    sums[k] += trajectory.values[end, k] - self.regression.origin[k]
                sums[experts] += 1.0
                sums[experts + 1] += trajectory.returns[end]

    def explained(self, slot: int, k: int) -> float:
        correlation = self.regression.correlation(slot, k)
        return correlation * abs(correlation) * math.sqrt(self.regression.smoothness(slot, k))

    def gain_from(self, boundary: int) -> float:
        """How much more of the returns' variance the best expert of each side explains than any one expert."""
        below = 1 + 2 * boundary
        above = 2 + 2 * boundary
        totals = self.regression.totals
        if not (totals[below, YY] > 0 and totals[above, YY] > 0):
            return 0.0
        low = math.sqrt(totals[below, MASS])
        high = math.sqrt(totals[above, MASS])
        share = low / (low + high)
        best_below = 0.0
        best_above = 0.0
        best_shared = 0.0
        for k in range(len(self.regression.origin)):
            under = share * self.explained(below, k)
            over = (1 - share) * self.explained(above, k)
            best_below = max(best_below, under)
            best_above = max(best_above, over)
            best_shared = max(best_shared, under + over)
        return best_below + best_above - best_shared

    def fit_sides(self, boundary: int, trajectory: Trajectory, usual: float) -> None:
        regression = self.regression
        n = len(self.regression.origin)
        lowest = math.inf
        highest = -math.inf
        mass = 0.0
        for side in range(2):
            slot = self.select(boundary, side, trajectory)
            fit = self.sides[side]
            top = 0.0
            fill(fit[SCALE], 0.0)
            if regression.weigh(slot, fit[WEIGHT, :n], fit[TRUST, :n]):
                top = regression.scale(slot, self.spread, self.step, fit[SCALE, :n])
            else:
                fill(fit[WEIGHT], 0.0)
            # The two sides are levelled so that, at the boundary, the potential changes as returns do.
            sums = self.crossings[boundary, side]
            fit[SCALE, n] = (sums[n + 1] - dot(fit[SCALE, :n], sums)) / max(sums[n], 1.0)
            lowest = min(lowest, regression.lowest(slot, trajectory, fit[SCALE, :n], top) + fit[SCALE, n])
            highest = max(highest, top + fit[SCALE, n])
            mass = mass + regression.totals[slot, MASS]
        share = regression.totals[1 + 2 * boundary, MASS] / mass
        factor, shift = self.place(lowest, highest, usual, trajectory.gamma)
        for side in range(2):
            for k in range(n + 1):
                self.sides[side, SCALE, k] *= factor
            self.sides[side, SCALE, n] += shift
        for k in range(n):
            for row in (WEIGHT, SCALE):
                self.report[row, k] = share * self.sides[0, row, k] + (1 - share) * self.sides[1, row, k]
            self.report[TRUST, k] = max(self.sides[0, TRUST, k], self.sides[1, TRUST, k])

    def describe(self) -> dict[str, Any]:
        """The run's last map: the ranges of the dimensions, the boundary if any, and the weights in use."""
        axes = self.stripes.axes[:, 0]
        n = len(self.regression.origin)
        boundary = self.boundary
        widths = 1 / np.where(axes[:, PER_UNIT] > 0, axes[:, PER_UNIT], 1)
        edges = [
            low + (np.arange(count + 1) - 0.5) * width
            for low, count, width in zip(axes[:, LOW], np.diff(self.stripes.starts), widths, strict=True)
        ]
        weights = (self.sides[:, WEIGHT, :n] if boundary >= 0 else self.report[WEIGHT]) * (self.sides[:, SCALE, :n] > 0)
        about = {
            "ranges": {str(int(axis)): [edge[0], edge[-1]] for axis, edge in zip(axes[:, AXIS], edges, strict=True)}
        }
        about |= {"below": weights[0].tolist(), "above": weights[1].tolist()}
        if boundary < 0:
            return about
        grid, stripe = self.boundaries[boundary]
        return about | {"dimension": str(int(axes[grid, AXIS])), "at": edges[grid][stripe - self.stripes.starts[grid]]}


class Regional(Calibrated):
    stripes: Annotated[int, Field(ge=2, le=64)]
    dimensions: Annotated[list[int], Field(min_length=1)] | None
    bounds: list[tuple[float, float] | None] | None
    gain: Share
    tilt: None = None  # regions are found by the regression on returns
    reads_observations: ClassVar = True

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        size = task.coordinates.size
        width = len(names) + 1
        axes = self.dimensions or range(size)
        if len(axes) > MOST_AXES or not all(0 <= axis < size for axis in axes):
            raise InputError(f"Set posterior.dimensions to at most {MOST_AXES} of the dimensions 0 to {size - 1}.")
        low, high = task.bounds(self.bounds, key="posterior.bounds", axes=axes)
        exact = task.coordinates.whole & (high - low < self.stripes)
        inset = np.where(exact, 0, (high - low) / (2 * self.stripes))  # so that the stripes are equally wide
        stripes = make_bins(
            low + inset, high - inset, np.where(exact, high - low + 1, self.stripes), [[a] for a in axes]
        )
        starts = stripes.starts
        boundaries = [(grid, s) for grid in range(len(axes)) for s in range(starts[grid] + 1, starts[grid + 1])]
        limits.check_size("The regions", 16 * int(starts[-1]) * width, "Lower posterior.stripes.")
        return Regions(
            **self.common(len(names), starts[-1] * width, 1 + 2 * len(boundaries)),
            stripes=stripes,
            boundaries=np.array(boundaries, np.int64).reshape(-1, 2),
            crossings=np.zeros((len(boundaries), 2, width + 1)),
            sides=np.zeros((2, 3, width)),
            gain=self.gain,
        )
