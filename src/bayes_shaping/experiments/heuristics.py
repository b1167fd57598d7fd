"""Advice of known quality for the benchmark's tasks, roughly in the units of their values."""

import math
from typing import Literal

import numpy as np

from bayes_shaping.arrays import Array, dot
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import AnyPotential, Expert, Potential, Problem
from bayes_shaping.experts.kinds import read_experts
from bayes_shaping.settings.base import Count, Positive, Whole


@part
class Distance(Potential):
    target: Array  # NaN for a coordinate that does not count
    width: int

    def value(self, observation: Array) -> float:
        total = 0.0
        for axis in range(len(self.target)):
            place = observation[0 if self.width else axis]
            if self.width:
                place = place % self.width if axis else place // self.width
            total += 0.0 if math.isnan(self.target[axis]) else abs(place - self.target[axis])
        return -total


class Near(Expert):
    """Minus the Manhattan distance to a point."""

    target: list[float | None]  # null for a coordinate that does not count
    width: Count | None = None  # for a grid whose observation is row × width + column

    def build(self, problem: Problem) -> Potential:
        size = 2 if self.width else problem.task.coordinates.size
        if len(self.target) != size:
            raise InputError(f"its target has {len(self.target)} coordinates, and the task has {size}")
        return Distance(np.array(self.target, float), self.width or 0)


@part
class MechanicalEnergy(Potential):
    height: float
    speed: float

    def value(self, observation: Array) -> float:
        return self.height * math.sin(3 * observation[0]) + self.speed * 600 * observation[1] * observation[1]


class Energy(Expert):
    """MountainCar's mechanical energy, from −1 at rest in the valley to about 1 at the goal."""

    counts: Literal["both", "height", "speed"] = "both"

    def build(self, problem: Problem) -> Potential:
        problem.require("MountainCar")
        return MechanicalEnergy(float(self.counts != "speed"), float(self.counts != "height"))


@part
class TaxiRoute(Potential):
    fetches: bool

    def value(self, observation: Array) -> float:
        state = int(observation[0])
        stands = ((0, 0), (0, 4), (4, 0), (4, 3))
        row = state // 100
        column = state // 20 % 5
        passenger = state // 4 % 5
        goal = stands[state % 4]
        if not self.fetches:
            return 15.0 if passenger == 4 else 5.0
        pickup = stands[passenger] if passenger < 4 else (row, column)
        steps = abs(row - pickup[0]) + abs(column - pickup[1]) + abs(goal[0] - pickup[0]) + abs(goal[1] - pickup[1])
        return 20.0 - steps - (passenger < 4)


class Fare(Expert):
    """Taxi's fare less the steps left, walls aside; or, with no `route`, only whether the passenger is in."""

    route: bool = True

    def build(self, problem: Problem) -> Potential:
        return TaxiRoute(self.route)


@part
class Spliced(Potential):
    inner: Potential
    axis: int
    threshold: float
    right_above: bool
    mirror: float

    def value(self, observation: Array) -> float:
        value = self.inner.value(observation)
        return value if (observation[self.axis] > self.threshold) == self.right_above else self.mirror - value


class HalfRight(Expert):
    """A built-in expert on one side of a threshold, and `mirror` less that expert on the other."""

    of: str | dict[str, object]
    axis: int
    threshold: float
    right: Literal["above", "below"]
    mirror: float = 0.0

    def build(self, problem: Problem) -> Potential:
        (expert,) = read_experts(self.of if isinstance(self.of, str) else {"of": self.of}).values()
        inner = expert.build(problem)
        if not (
            isinstance(inner, Potential) and inner.for_run() is inner and 0 <= self.axis < problem.task.coordinates.size
        ):
            raise InputError("it needs a simple built-in potential, and one of the task's dimensions")
        return Spliced(inner, self.axis, self.threshold, self.right == "above", self.mirror)


@part
class Sinusoid(Potential):
    frequencies: Array
    phase: float

    def value(self, observation: Array) -> float:
        return math.sin(dot(self.frequencies, observation) + self.phase)


class Wave(Expert):
    """A sine in a random direction. With many cycles it is noise that, unlike `rand`, stays the same."""

    seed: Whole
    cycles: Positive  # across the range of each coordinate, typically

    def build(self, problem: Problem) -> AnyPotential:
        rng = np.random.default_rng(self.seed)
        (low, high) = problem.task.bounds()
        frequencies = 2 * np.pi * self.cycles * rng.normal(size=len(low)) / np.where(high > low, high - low, 1)
        return Sinusoid(frequencies, rng.uniform(0, 2 * np.pi))
