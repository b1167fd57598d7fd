"""Inverse RL without a model, by relative entropy (Boularias, Kober and Peters 2011)."""

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.experts.base import Potential
from bayes_shaping.experts.datasets import Steps
from bayes_shaping.tasks.task import Task

KNOTS, MOST_LEVELS = 9, 2000
SEGMENT = 5  # steps; episodes differ in length, so the trajectories compared are pieces of one length
PENALTY = 0.02


@part
class Additive(Potential):
    """w·f(s): a piecewise-linear function of each coordinate, summed."""

    low: Array
    per_unit: Array
    starts: Array  # of each coordinate's knots, then their number
    weights: Array

    def value(self, observation: Array) -> float:
        total = 0.0
        for axis in range(len(self.low)):
            last = self.starts[axis + 1] - self.starts[axis] - 1
            position = min(max((observation[axis] - self.low[axis]) * self.per_unit[axis], 0.0), float(last))
            knot = min(int(position), last - 1)
            left = self.weights[self.starts[axis] + knot]
            right = self.weights[self.starts[axis] + knot + 1]
            total += left + (position - knot) * (right - left)
        return total


def infer_reward(steps: Steps, task: Task) -> Additive:
    """The reward under which random play, reweighted by exp(return), has the demonstrations' features."""
    from scipy import optimize, sparse, special

    (low, high) = task.bounds()
    whole = task.coordinates.categorical
    knots = np.where(whole & (high - low < MOST_LEVELS), np.maximum(high - low + 1, 2), KNOTS).astype(np.int64)
    starts = np.append(0, knots.cumsum())
    per_unit = (knots - 1) / np.where(high > low, high - low, 1)

    def features(observations: Array, segment: int) -> sparse.csr_array:
        position = np.clip((observations - low) * per_unit, 0, knots - 1)
        knot = np.minimum(position.astype(int), knots - 2)
        rows = np.repeat(np.arange(len(position)) // segment, 2 * len(low))
        columns = np.hstack([starts[:-1] + knot, starts[:-1] + knot + 1]).ravel()
        shares = np.hstack([1 - position + knot, position - knot]).ravel() / segment
        return sparse.csr_array((shares, (rows, columns)), shape=(rows[-1] + 1, starts[-1]))

    played = task.random_observations[: len(task.random_observations) // SEGMENT * SEGMENT]
    shown = features(steps.observations, len(steps.actions)).toarray()[0]
    sampled = features(played, SEGMENT)

    def loss(w: Array) -> tuple[float, Array]:
        returns = sampled @ w
        value = special.logsumexp(returns) - shown @ w + PENALTY * w @ w / 2
        return value, special.softmax(returns) @ sampled - shown + PENALTY * w

    w = optimize.minimize(loss, np.zeros(starts[-1]), jac=True, method="L-BFGS-B").x
    rewards = features(np.vstack([played, steps.observations]), 1) @ w
    # From 0 to 1 over the states seen, like the other kinds of advice from demonstrations.
    return Additive(low, per_unit, starts, (w - rewards.min() / len(low)) / max(np.ptp(rewards), 1e-12))
