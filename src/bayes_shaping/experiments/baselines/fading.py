"""A baseline: a fixed mix of the experts, which fades to nothing."""

from typing import ClassVar

import numpy as np

from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.posteriors.base import Belief, Trajectory, WithPrior
from bayes_shaping.settings.base import Count
from bayes_shaping.tasks.task import Task


class Age(Variables):
    episodes: int = 0


@part
class Fade(Belief):
    episodes: int
    now: Age

    def changes(self) -> bool:
        return True

    def update(self, trajectory: Trajectory) -> None:
        if not trajectory.now.ended:
            return
        self.now.episodes += 1
        for k in range(len(self.coefficients)):
            self.coefficients[k] = self.report[0, k] * max(0.0, 1.0 - self.now.episodes / self.episodes)


class Fading(WithPrior):
    weighs_actions: ClassVar = False
    episodes: Count

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> Belief:
        prior = self.prior_for(names)
        return Fade(prior / prior.sum(), np.array([prior / prior.sum()]), self.episodes, Age())
