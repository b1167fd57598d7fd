"""The online variant that the paper remarks on: α is updated within an episode, from n-step returns."""

import numpy as np

from bayes_shaping.arrays import dot
from bayes_shaping.compiler.parts import part
from bayes_shaping.posteriors.base import PosteriorState, Trajectory
from bayes_shaping.posteriors.bmc import Bmc, Dirichlet
from bayes_shaping.settings.base import Count
from bayes_shaping.tasks.task import Task


@part
class OnlineDirichlet(Dirichlet):
    steps: int

    def observe(self, trajectory: Trajectory) -> bool:
        start = trajectory.length - self.steps
        if start >= 0:
            self.absorb_from(trajectory, start, False)
            self.pool()
        return start >= 0

    def update(self, trajectory: Trajectory) -> None:
        """Learn from the last states, which had fewer than n steps left."""
        length, terminated = trajectory.length, trajectory.terminated
        for start in range(max(length - self.steps + (0 if terminated else 1), 0), length):
            self.absorb_from(trajectory, start, terminated)
        self.pool()

    def absorb_from(self, trajectory: Trajectory, start: int, terminated: bool) -> None:
        """The return is the unshaped rewards since `start`, then the pooled potential for the rest."""
        end = trajectory.length
        d = 0.0 if terminated else dot(self.coefficients, trajectory.values[end])
        for t in range(end - 1, start - 1, -1):
            d = trajectory.rewards[t] + trajectory.gamma * d
        self.absorb(d, trajectory.values[start])


class Online(Bmc):
    steps: Count

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        return OnlineDirichlet(*self.dirichlet(names), steps=self.steps)
