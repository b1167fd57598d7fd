"""Bayesian model combination: Algorithm 1 of Gimelfarb, Sanner and Lee (2018)."""

import math
from typing import ClassVar

import numpy as np

from bayes_shaping.arrays import Array, copy, normalise
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.posteriors.base import PosteriorState, Trajectory, WithPrior
from bayes_shaping.posteriors.evidence import Evidence, make_evidence
from bayes_shaping.tasks.task import Task

SMALLEST_ALPHA = 1e-100


@kernel
def posterior_update(alpha: Array, evidence: Array) -> None:
    """Algorithm 1, in place. `evidence` is overwritten.

    With pᵢ = αᵢeᵢ / e·α and A = α₀ + 1, equation 17 is mᵢ = (αᵢ + pᵢ) / A. Write a = αⱼ + pⱼ, b = A − a
    and q = pⱼ(1 − pⱼ). Then sⱼ − mⱼ² and mⱼ − sⱼ are in proportion to ab + Aq and A(ab − q), so equation
    16 is αᵢ′ = (αᵢ + pᵢ)(ab − q) / (ab + Aq). In this form nothing cancels as α₀ grows.
    """
    total = 1.0
    marginal = 0.0
    for i in range(len(alpha)):
        marginal += evidence[i] * alpha[i]
        total += alpha[i]
    p = evidence
    inverse = 1.0 / marginal
    j = 0
    widest = -1.0
    other_alpha = other_p = seen_alpha = seen_p = 0.0  # sums over every expert but j, and over all so far
    for i in range(len(alpha)):
        p[i] *= alpha[i] * inverse
        variance = (alpha[i] + p[i]) * (total - alpha[i] - p[i]) + total * p[i] * (1.0 - p[i])
        if variance > widest:
            j, widest, other_alpha, other_p = i, variance, seen_alpha, seen_p
        else:
            other_alpha = other_alpha + alpha[i]
            other_p = other_p + p[i]
        seen_alpha = seen_alpha + alpha[i]
        seen_p = seen_p + p[i]
    ab_less_q = alpha[j] * (other_alpha + other_p) + p[j] * other_alpha
    shrink = ab_less_q / (ab_less_q + (total + 1.0) * p[j] * other_p) if ab_less_q > 0 else 1.0
    for i in range(len(alpha)):
        alpha[i] = max((alpha[i] + p[i]) * shrink, SMALLEST_ALPHA)


@part
class Dirichlet(PosteriorState):
    evidence: Evidence

    def absorb(self, d: float, values: Array) -> None:
        """Lines 7 and 8 of Algorithm 2."""
        if self.evidence.weigh(d, values):
            e = self.evidence.logs
            for i in range(len(e)):
                e[i] = math.exp(e[i]) if e[i] < 0 else 1.0
            posterior_update(self.report[1], e)

    def pool(self) -> None:
        """Line 3 of Algorithm 2."""
        normalise(self.report[1], self.report[0])
        copy(self.report[0], self.coefficients)

    def update(self, trajectory: Trajectory) -> None:
        for t in range(trajectory.length - 1, -1, -1):
            self.absorb(trajectory.returns[t], trajectory.values[t])
        self.pool()


class Bmc(WithPrior):
    reports: ClassVar = ("weight", "alpha")

    def dirichlet(self, names: list[str]) -> tuple[Array, Array, Evidence]:
        alpha = np.clip(self.prior_for(names), SMALLEST_ALPHA, 1 / SMALLEST_ALPHA)
        return alpha / alpha.sum(), np.array([alpha / alpha.sum(), alpha]), make_evidence(len(names))

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        return Dirichlet(*self.dirichlet(names))
