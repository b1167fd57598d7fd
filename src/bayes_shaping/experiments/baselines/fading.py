"""A baseline: a fixed mix of the experts, which fades to nothing."""

from typing import ClassVar

import numpy as np

from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.posteriors.base import PosteriorState, Trajectory, WithPrior
from bayes_shaping.settings.base import Count
from bayes_shaping.tasks.task import Task


@part
class Fade(PosteriorState):
    duration: int  # in episodes
    episodes: int = variable(0)

    def changes(self) -> bool:
        return True

    def update(self, trajectory: Trajectory) -> None:
        if not trajectory.ended:
            return
        self.episodes += 1
        for k in range(len(self.coefficients)):
            self.coefficients[k] = self.report[0, k] * max(0.0, 1.0 - self.episodes / self.duration)


class Fading(WithPrior):
    weighs_actions: ClassVar = False
    episodes: Count

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        prior = self.prior_for(names)
        return Fade(prior / prior.sum(), np.array([prior / prior.sum()]), self.episodes)
