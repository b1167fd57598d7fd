"""A baseline: a fixed bonus for each expert's rise. It is not exact shaping, so it can change the best policy."""

import numpy as np

from bayes_shaping.arrays import Array, dot
from bayes_shaping.compiler.parts import part
from bayes_shaping.posteriors.base import Posterior, PosteriorState, Unshaped
from bayes_shaping.tasks.task import Task

BEST_SCALE = 0.03  # as a share of the range of a task's scores: the best on the proving ground


@part
class FixedBonus(Unshaped):
    scales: Array

    def bonus(self, changes: Array) -> float:
        return dot(self.scales, changes)


class Bonus(Posterior):
    scales: list[float]  # the reward for one unit of each expert

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        return FixedBonus(np.zeros(len(names)), np.full((1, len(names)), 1 / len(names)), np.array(self.scales))


def standardised_scales(answers: Array, size: float) -> list[float]:
    """`answers` are [state, expert], under random play. A rise of one deviation in every expert pays `size`."""
    spreads = answers.std(0)
    return (size / len(spreads) / np.where(spreads > 0, spreads, 1.0)).tolist()
