"""Evidence for advice about actions: do the episodes in which an expert is followed go better?

A coin decides, for each episode and expert, whether it is followed. Σ (followed − chance) × advantage is
then an estimate of the gain from following it that neither the agent's progress nor the other experts
can confound. Its z-score gives the probability that the gain is positive.
"""

import math
from typing import Self

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import Variables, kernel, part, variable
from bayes_shaping.posteriors.base import FIRM_TRUST

MEMORY = 0.98  # of each episode's evidence, because an agent can outgrow its advice
BASELINE_RATE = 0.2
BENEFIT_OF_THE_DOUBT = 0.5  # added to z when the coin is tossed
LEAST_CHANCE, MOST_Z = 0.05, 6.0
HARMFUL_Z = -3.0  # below this, earlier trust was luck: outgrown advice is only useless
WEIGHT, TRUST = range(2)


@kernel
def normal_probability(z: float) -> float:
    return 0.5 * math.erfc(-z / math.sqrt(2.0))


class Baseline(Variables):
    level: float = 0.0
    variance: float = 0.0
    started: bool = False


@part
class Trials:
    followed: Array  # in this episode
    chances: Array
    doses: Array  # how strongly each steered; an episode is evidence in proportion
    gains: Array
    variances: Array
    proven: Array  # whether each has been followed with firm trust
    report: Array  # [WEIGHT or TRUST, expert]
    rng: np.random.Generator
    learns: bool
    gamma: float
    baseline: Baseline
    total: float = variable(0.0)
    discount: float = variable(1.0)

    def z(self, j: int) -> float:
        return min(max(self.gains[j] / math.sqrt(self.variances[j]), -MOST_Z), MOST_Z) if self.variances[j] > 0 else 0.0

    def toss(self, j: int, dose: float) -> None:
        self.doses[j] = dose
        chance = min(max(normal_probability(self.z(j) + BENEFIT_OF_THE_DOUBT), LEAST_CHANCE), 1 - LEAST_CHANCE)
        self.chances[j] = chance if self.learns else 1.0
        self.followed[j] = self.rng.random() < self.chances[j]

    def settle(self, j: int, followed: bool) -> None:
        """Decide without the coin. The episode is then no evidence about this expert."""
        self.followed[j] = followed
        self.chances[j] = followed

    def note_reward(self, reward: float) -> None:
        # The plain return shows how long an agent lasted, and the discounted one how soon it arrived.
        self.total += reward * (1.0 + self.discount)
        self.discount *= self.gamma

    def end_episode(self) -> None:
        usual = self.baseline
        surprise = self.total - usual.level if usual.started else 0.0
        usual.level += BASELINE_RATE * surprise if usual.started else self.total
        usual.variance += BASELINE_RATE * (surprise * surprise - usual.variance)
        self.total = 0.0
        self.discount = 1.0
        usual.started = True
        advantage = surprise / math.sqrt(usual.variance) if 0 < usual.variance < math.inf else 0.0
        total = 0.0
        for j in range(len(self.gains)):
            chance = self.chances[j]
            if 0 < chance < 1:
                keep = 1.0 - (1.0 - MEMORY) * self.doses[j]
                effect = self.doses[j] * advantage
                self.gains[j] = keep * self.gains[j] + (self.followed[j] - chance) * effect
                self.variances[j] = keep * keep * self.variances[j] + chance * (1 - chance) * effect * effect
            z = self.z(j)
            self.report[TRUST, j] = normal_probability(z)
            if self.followed[j] and self.report[TRUST, j] >= FIRM_TRUST:
                self.proven[j] = 1.0
            elif z < HARMFUL_Z:
                self.proven[j] = 0.0
            # The expected gain, counting a loss as 0.
            gain = z * self.report[TRUST, j] + math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
            self.report[WEIGHT, j] = gain if self.deserves_weight(j) else 0.0
            total += self.report[WEIGHT, j]
        if total > 0:
            for j in range(len(self.gains)):
                self.report[WEIGHT, j] /= total

    def deserves_weight(self, j: int) -> bool:
        """Whether an expert is untested, once earned firm trust, or is still in use and more likely good than bad."""
        return self.variances[j] == 0 or self.proven[j] > 0 or (self.chances[j] > 0 and self.z(j) >= 0)

    def for_another_stream(self) -> Self:
        """One that tosses its own coins, and adds to the same evidence."""
        followed, chances, doses = np.zeros((3, len(self.gains)))
        shared = self.gains, self.variances, self.proven, self.report, self.rng, self.learns, self.gamma, self.baseline
        return type(self)(followed, chances, doses, *shared)


def make_trials(experts: int, rng: np.random.Generator, learns: bool, gamma: float) -> Trials:
    followed, chances, doses, gains, variances, proven = np.zeros((6, experts))
    report = np.outer([1 / max(experts, 1), 0.5], np.ones(experts))
    return Trials(followed, chances, doses, gains, variances, proven, report, rng, learns, gamma, Baseline())
