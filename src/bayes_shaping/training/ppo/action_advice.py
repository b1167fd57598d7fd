"""Advice on actions, for a policy gradient: each adviser's rating of the action taken, less its mean rating.

That is the adviser's advantage, by which the policy can be tilted. Were its actions steered instead, the
policy would learn to make up for the steering, and not to follow it.
"""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.shaping.steering import Steerer


@part
class AdviceAdvantages:
    """One copy's advisers."""

    steerer: Steerer
    observation: Array
    policies: tuple[Any, Any]
    player: Array  # one number: which of them acts
    probabilities: Array  # of the actions that are rated
    ratings: Array  # for each adviser: of the last action, less the mean
    levels: Array  # and the discounted sum of its earlier ones, which stands in for a potential
    horizon: float
    reward: float = variable(0.0)
    waiting: bool = variable(False)  # a step's advice is learned from once the next action is known

    def begin(self) -> None:
        self.steerer.begin(1.0)  # the race fades the advice
        self.waiting = False
        fill(self.ratings, 0.0)
        fill(self.levels, 0.0)

    def rate(self, outputs: Array, action: Array) -> None:
        steerer, scores = self.steerer, self.steerer.decision.scores
        taken = self.offer(outputs, action)
        steerer.see(self.observation, True)
        for j in range(len(self.ratings)):
            steerer.consult(j)
            self.levels[j] = self.horizon * (self.levels[j] + self.ratings[j])
            self.ratings[j] = scores[taken] - dot(self.probabilities, scores)
        if self.waiting:
            steerer.pay(self.reward, taken, False)
        steerer.act(self.observation, taken)

    def pay(self, reward: float, ended: bool) -> None:
        self.reward = reward
        self.waiting = not ended
        if ended:
            self.steerer.pay(reward, 0, True)

    def offer(self, outputs: Array, action: Array) -> int:
        """Set out the actions to be rated, and return the place of the one taken."""
        raise NotImplementedError


@part
class ListedAdvantages(AdviceAdvantages):
    legal: Array

    def offer(self, outputs: Array, action: Array) -> int:
        copy(self.policies[self.player[0]].probabilities, self.probabilities)
        for each in range(len(self.legal)):
            self.steerer.decision.barred[each] = not self.legal[each]
        return int(action[0])


@part
class SampledAdvantages(AdviceAdvantages):
    """The advisers rate the action taken, and a few other samples of the policy."""

    candidates: Array  # [sample, dimension], as the task would take them
    rng: np.random.Generator

    def offer(self, outputs: Array, action: Array) -> int:
        policy = self.policies[self.player[0]]
        copy(action, self.candidates[0])
        for k in range(1, len(self.candidates)):
            for j in range(len(action)):
                self.candidates[k, j] = outputs[j] + self.rng.standard_normal() / policy.inverse_std[j]
        for k in range(len(self.candidates)):
            policy.for_task(self.candidates[k], self.candidates[k])
        return 0
