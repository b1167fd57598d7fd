"""Experts that know nothing, on any task."""

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.experts.base import AnyPotential, Expert, Noise, Potential, Problem
from bayes_shaping.settings.base import NonNegative


@part
class Constant(Potential):
    level: float

    def value(self, observation: Array) -> float:
        return self.level


class Zero(Expert):
    def build(self, problem: Problem) -> AnyPotential:
        return Constant(0.0)


class Rand(Expert):
    limit: NonNegative

    def build(self, problem: Problem) -> AnyPotential:
        return Noise(self.limit)
