"""A baseline: follow one expert in each episode, chosen by discounted UCB on the training return."""

import math

import numpy as np

from bayes_shaping.arrays import Array, argmax, fill, normalise
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.posteriors.base import Posterior, PosteriorState, Trajectory
from bayes_shaping.settings.base import NonNegative, Share
from bayes_shaping.tasks.task import Task


@part
class DiscountedUcb(PosteriorState):
    """The reported weights are each expert's share of recent episodes."""

    pulls: Array
    earnings: Array
    bounds: Array
    exploration: float
    memory: float
    least: float = variable(1e300)
    most: float = variable(-1e300)

    def update(self, trajectory: Trajectory) -> None:
        if not trajectory.ended:
            return
        arm = argmax(self.coefficients)
        earned = trajectory.earned
        pulls = 0.0
        self.least = min(self.least, earned)
        self.most = max(self.most, earned)
        for k in range(len(self.pulls)):
            self.pulls[k] = self.memory * self.pulls[k] + (k == arm)
            self.earnings[k] = self.memory * self.earnings[k] + earned * (k == arm)
            pulls += self.pulls[k]
        bonus = self.exploration * max(self.most - self.least, 1e-9) * math.sqrt(math.log(1.0 + pulls))
        for k in range(len(self.pulls)):
            tried = self.pulls[k] > 1e-100
            self.bounds[k] = self.earnings[k] / self.pulls[k] + bonus / math.sqrt(self.pulls[k]) if tried else 1e300
        fill(self.coefficients, 0.0)
        self.coefficients[argmax(self.bounds)] = 1.0
        normalise(self.pulls, self.report[0])


class Bandit(Posterior):
    exploration: NonNegative
    memory: Share

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        n = len(names)
        first = 1.0 * (np.arange(n) == rng.integers(n))
        return DiscountedUcb(first, np.full((1, n), 1 / n), *np.zeros((3, n)), self.exploration, self.memory)  # type: ignore[call-arg]
