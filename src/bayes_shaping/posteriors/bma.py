"""Bayesian model averaging: each weight is multiplied by its evidence."""

import math

import numpy as np

from bayes_shaping.arrays import Array, argmax, copy, normalise
from bayes_shaping.compiler.parts import part
from bayes_shaping.posteriors.base import PosteriorState, Trajectory, WithPrior
from bayes_shaping.posteriors.evidence import Evidence, make_evidence
from bayes_shaping.tasks.task import Task


@part
class Average(PosteriorState):
    evidence: Evidence
    log_weights: Array

    def update(self, trajectory: Trajectory) -> None:
        logs = self.log_weights
        for t in range(trajectory.length - 1, -1, -1):
            if self.evidence.weigh(trajectory.returns[t], trajectory.values[t]):
                for i in range(len(logs)):
                    logs[i] += self.evidence.logs[i]
        highest = logs[argmax(logs)]
        for i in range(len(logs)):
            logs[i] -= highest
            self.coefficients[i] = math.exp(logs[i])
        normalise(self.coefficients, self.coefficients)
        copy(self.coefficients, self.report[0])


class Bma(WithPrior):
    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        prior = self.prior_for(names)
        return Average(prior / prior.sum(), np.array([prior / prior.sum()]), make_evidence(len(prior)), np.log(prior))
