"""Experts that know nothing, on any task."""

import math

import numpy as np

from bayes_shaping.compiler.parts import Array, dot, part
from bayes_shaping.experts.base import Expert, Formula, Noise, Potential, Problem
from bayes_shaping.settings import NonNegative, Positive, Whole


@part
class Constant(Formula):
    level: float

    def value(self, observation: Array) -> float:
        return self.level


class Zero(Expert):
    def build(self, problem: Problem) -> Potential:
        return Constant(0.0)


class Rand(Expert):
    limit: NonNegative

    def build(self, problem: Problem) -> Potential:
        return Noise(self.limit)


@part
class Sinusoid(Formula):
    frequencies: Array
    phase: float

    def value(self, observation: Array) -> float:
        return math.sin(dot(self.frequencies, observation) + self.phase)


class Wave(Expert):
    """A sine in a random direction. With many cycles it is noise that, unlike `rand`, stays the same."""

    seed: Whole
    cycles: Positive  # across the range of each coordinate, typically

    def build(self, problem: Problem) -> Potential:
        rng, (low, high) = np.random.default_rng(self.seed), problem.task.bounds()
        frequencies = 2 * np.pi * self.cycles * rng.normal(size=len(low)) / np.where(high > low, high - low, 1)
        return Sinusoid(frequencies, rng.uniform(0, 2 * np.pi))
