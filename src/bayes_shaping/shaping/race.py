"""The race: a policy that follows the advice, against a control that takes none. It knows of no learner.

Whether advice predicts reward can be read from any data, and gives the weights. Whether it helps can be learned only
from an experiment, and the race is that experiment. docs/race.md gives the algorithm, and what each part is worth.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bayes_shaping.compiler.parts import kernel
from bayes_shaping.core.arrays import Array
from bayes_shaping.core.state import as_array, from_array
from bayes_shaping.posteriors.trials import normal_probability

CONTROL, ADVISED = 0, 1


class Event(NamedTuple):
    step: int
    event: str
    expert: str
    reason: str


@kernel
def fading(spent: float) -> float:
    """ξ: 1 for the first third of the budget, and 0 for the last."""
    return min(max(2.0 - 3.0 * spent, 0.0), 1.0)


def standardised(rows: Array) -> Array:
    """Along the last axis. A row that never varies becomes zeros."""
    centred = rows - rows[..., :1]  # so that a constant is exactly 0
    centred -= centred.mean(-1, keepdims=True)
    spread = np.sqrt(np.einsum("...i,...i", centred, centred) / rows.shape[-1])[..., None]
    return centred / np.where(spread > 0, spread, 1.0)


def mean_and_error(sums: Array) -> tuple[Array, Array]:
    """From a count, a sum and a sum of squares."""
    count, total, squares = sums
    mean = total / count
    return mean, np.sqrt(np.maximum(squares / count - mean**2, 0) / count)


class Race:
    prior = 0.1  # the mean and the spread of each correlation, before evidence
    least = 0.03
    memory = 0.97
    sure = 2.0
    patience = 0.2
    fewest = 0.125
    kept = 0.5
    batch = 16
    power = 2
    thompson = 1
    shrink = 1
    copy_on_win = 1
    snr = 0
    blame = 0
    prior_count = 2

    def __init__(self, names: list[str], tilt: float, weighs: bool, rng: np.random.Generator) -> None:
        self.names = names
        self.tilt = tilt
        self.weighs = weighs
        self.rng = rng
        count = len(names)
        self.correlations = self.prior_count * np.outer([1, self.prior, 2 * self.prior**2], np.ones(count))
        self.lasting = self.correlations.copy()
        self.luck = np.zeros(count)
        self.weights = np.full(count, 1 / count)
        self.dose = tilt
        self.returns = np.zeros((3, 2))
        self.unjudged = np.zeros(2)
        self.doses = np.zeros(count)
        self.gains = np.zeros(count)
        self.gain_variance = 0.0
        self.chance = 0.5
        self.leader = CONTROL
        self.began = 0.0
        self.evidence = 0
        self.is_over = False
        self.events = [Event(0, "followed", name, "all advice is followed at first") for name in names]

    def note_episodes(self, players: Array, returns: Array) -> None:
        self.returns += [np.bincount(players, returns**power, 2) for power in range(3)]
        self.unjudged += np.bincount(players, None, 2)

    def note_rollout(self, levels: Array, later_rewards: Array) -> None:
        found = np.einsum("ki,i", standardised(levels), standardised(later_rewards)) / len(later_rewards)
        sums = np.array([np.ones_like(found), found, found**2])
        self.correlations = self.memory * self.correlations + sums
        self.lasting += sums
        self.evidence += 1

    def decide(self, step: int, spent: float) -> int | None:
        winner = self.judge(spent)
        if fading(spent) == 0:
            winner = self.leader
            self.is_over = True
            self.leader = CONTROL
        if winner is not None:
            self.events += [Event(step, "won" if winner else "undone", "", str(self.weights.round(1)))]
            self.luck = self.rng.normal(size=len(self.luck))
            self.chance = 0.5
            self.returns[:] = 0
            self.unjudged[:] = 0
            self.gains += (2 * winner - 1) * self.doses / (self.doses.sum() + 1e-300)
            self.doses[:] = 0
            if winner == CONTROL:
                self.began = spent
            if winner == ADVISED and not (self.copy_on_win or self.is_over):
                winner = None
        self.weigh(spent)
        return winner

    def judge(self, spent: float) -> int | None:
        if self.returns[0].min() < 2:
            return None
        means, errors = mean_and_error(self.returns)
        gain = 0.0 if math.isclose(*means) else means[ADVISED] - means[CONTROL]
        z = gain / (math.hypot(*errors) + 1e-300)
        self.chance = normal_probability(z)
        if gain:
            self.leader = int(gain > 0)
        if self.unjudged.min() < 2 or self.unjudged.sum() < self.batch:
            return None
        self.returns *= self.kept
        self.unjudged[:] = 0
        if abs(z) > self.sure:
            return self.leader
        if self.evidence < 2 and spent - self.began > self.patience:
            return CONTROL
        return None

    def weigh(self, spent: float) -> None:
        mean, error = mean_and_error(self.correlations)
        if not self.evidence:
            error = self.prior
        drawn = np.maximum(mean - self.least + self.thompson * error * self.luck, 0) if self.weighs else self.weights
        size = min(1.0, np.linalg.norm(drawn) / (self.prior - self.least)) if self.shrink else 1.0
        if self.snr:
            drawn = drawn / (error * np.sqrt(self.correlations[0]) + 1e-9)
        if self.blame:
            drawn = drawn * np.minimum(1, np.exp(self.blame * self.gains))
        weights = drawn**self.power
        self.weights = weights / weights.sum() if weights.any() else weights
        self.dose = self.tilt * fading(spent) * size
        self.doses += self.dose * self.weights

    def tilted(self, task: Array, experts: Array) -> Array:
        mix = np.einsum("k,ki", self.weights, standardised(experts))
        return standardised(task) + self.dose * standardised(mix)

    def share(self) -> float:
        return 0.0 if self.is_over else min(max(self.chance, self.fewest), 1 - self.fewest)

    def trust(self) -> Array:
        return self.weights
