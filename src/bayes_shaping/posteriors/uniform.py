"""Weights that stay at the prior."""

from typing import ClassVar

import numpy as np

from bayes_shaping.posteriors.base import Fixed, PosteriorState, WithPrior
from bayes_shaping.tasks.task import Task


class Uniform(WithPrior):
    weighs_actions: ClassVar = False

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        prior = self.prior_for(names)
        return Fixed(prior / prior.sum(), np.array([prior / prior.sum()]))
