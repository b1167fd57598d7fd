"""The advice in the experiments of Harutyunyan and others (2015) and Behboudian and others (2020)."""

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import ActionAdvice, ActionExpert, RatingFunction
from bayes_shaping.experts.base import Expert, Potential, Problem


@part
class ListedRatings(RatingFunction):
    approved: Array  # [row, column, action]

    def rate(self, observation: Array, action: int) -> float:
        return self.approved[int(observation[0]), int(observation[1]), action]


class Moves(ActionExpert):
    """Pays 1 in a maze for some actions anywhere, and for others in given cells."""

    anywhere: list[int] = []  # noqa: RUF012
    at: list[tuple[int, int, int]] = []  # noqa: RUF012

    def build(self, problem: Problem) -> ActionAdvice:
        size = problem.require("Maze").size
        approved = np.zeros((size, size, 4))
        try:
            approved[:, :, self.anywhere] = 1
            for move in self.at:
                approved[move] = 1
        except IndexError as error:
            raise InputError(str(error)) from error
        return self.advise(ListedRatings(approved))


@part
class TowardLean(RatingFunction):
    reward: float

    def rate(self, observation: Array, action: int) -> float:
        return self.reward if (observation[2] > 0) == (action == 1) else 0.0


class Lean(ActionExpert):
    """Pays 0.1 for pushing the cart the way that the pole leans."""

    def build(self, problem: Problem) -> ActionAdvice:
        problem.require("CartPole")
        return self.advise(TowardLean(0.1))


@part
class SquaredAngle(Potential):
    axis: int

    def value(self, observation: Array) -> float:
        return -observation[self.axis] * observation[self.axis]


class Angle(Expert):
    """The static potential −θ²."""

    def build(self, problem: Problem) -> Potential:
        problem.require("CartPole")
        return SquaredAngle(2)
