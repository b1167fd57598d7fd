"""Which advice to try while outcomes are too rare for advantages to show whom to follow."""

import math

import numpy as np

from bayes_shaping.arrays import Array, dot, mean_of, spread_of
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.posteriors.agreement import SURE
from bayes_shaping.posteriors.trials import normal_probability

PATIENCE = 0.05  # of the budget: the rest between tries, and the length of the first
FEW_OUTCOMES = 16  # a critic that has seen fewer has learned them by heart, so its advantages are no evidence
LONG_WAIT = 0.15  # of the budget; outcomes are rare if, at their rate so far, FEW_OUTCOMES would take longer
HIGH_LIFT = 1.5  # deviations; advice that merely goes along with the place of the reward is often up to this high there


class Tries(Variables):
    """Times are shares of the budget."""

    is_on: bool = False
    has_found: bool = False  # an outcome, in this try
    count: int = 0
    until: float = 0.0  # the end of this try, or of the rest after the last
    outcomes: int = 0
    lifted: int = 0  # rollouts with any
    episodes: int = 0


@part
class Search:
    lifts: Array  # how far above its mean each expert was where reward came, in deviations, summed over outcomes
    rng: np.random.Generator
    trial_episodes: int
    now: Tries

    def note_outcomes(self, count: int, rewards: Array, levels: Array) -> None:
        """From a rollout's rewards, as [step, copy], and the experts' values before each."""
        mean, size = mean_of(rewards), 0.0
        for t in range(len(rewards)):
            for reward in rewards[t]:
                size += abs(reward - mean) / 2
        for k in range(len(self.lifts)):
            spread, product = spread_of(levels[:, :, k]), 0.0
            for t in range(len(rewards)):
                for i in range(rewards.shape[1]):
                    product += (levels[t, i, k] - levels[0, 0, k]) * (rewards[t, i] - mean)
            if size > 0 and 0 < spread < math.inf:
                self.lifts[k] += product / size / spread
        self.now.outcomes += count
        self.now.lifted += 1

    def is_over(self) -> bool:
        return self.now.outcomes >= FEW_OUTCOMES

    def begin_try(self, spent: float, mix: Array) -> None:
        """Try the experts that were high at outcomes. After long without any, try all, and later a draw."""
        now = self.now
        if self.is_over() or self.trial_episodes == 0 or spent < now.until:
            return
        is_blind = now.outcomes == 0 and now.episodes >= self.trial_episodes and spent >= 2 * PATIENCE
        is_rare = spent >= PATIENCE and 0 < now.outcomes < FEW_OUTCOMES * spent / LONG_WAIT
        for k in range(len(mix)):
            if is_blind:
                mix[k] = now.count == 0 or self.rng.random() < normal_probability(self.lifts[k])
            else:
                mix[k] = is_rare and self.lifts[k] > max(HIGH_LIFT * now.lifted, SURE * math.sqrt(now.lifted))
        if dot(mix, mix) > 0:
            now.is_on, now.has_found, now.until = True, False, spent + PATIENCE * 2.0**now.count
            now.count += 1
        elif is_blind:
            now.until = spent + PATIENCE

    def end_try(self, spent: float, mix: Array) -> None:
        """Those that were tried share the blame, and are less likely to be drawn again."""
        now, tried = self.now, dot(mix, mix)
        for k in range(len(mix)):
            self.lifts[k] -= mix[k] / tried
            mix[k] = 0.0
        now.is_on, now.until = False, spent + PATIENCE
