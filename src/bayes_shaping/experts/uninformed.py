"""Experts that know nothing, on any task."""

from bayes_shaping.compiler.parts import part
from bayes_shaping.core.arrays import Array
from bayes_shaping.core.settings import NonNegative
from bayes_shaping.experts.base import Expert, Formula, Noise, Potential, Problem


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
