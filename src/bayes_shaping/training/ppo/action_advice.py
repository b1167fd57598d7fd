"""Advice on actions, for a policy gradient: each adviser's rating of the action taken, less its mean rating.

That is the adviser's advantage, by which the policy can be tilted. Were its actions steered instead, the
policy would learn to make up for the steering, and not to follow it.
"""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.links import fetch
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.shaping.steering import Steerer

START, ACT, PAY, FINISH = range(4)


@part
class Guide:
    """One copy's advisers."""

    steerer: Steerer
    observation: Array
    policies: tuple[Any, Any]
    player: Array  # one number: which of them acts
    chances: Array  # of the actions that are rated
    ratings: Array  # for each adviser: of the last action, less the mean
    levels: Array  # and the discounted sum of its earlier ones, which stands in for a potential
    horizon: float
    reward: float = variable(0.0)
    waiting: bool = variable(False)  # a step's advice is learned from once the next action is known

    def offer(self, outputs: Array, action: Array) -> int:
        """Set out the actions to be rated, and return the place of the one taken."""
        raise NotImplementedError


@part
class ListedGuide(Guide):
    legal: Array

    def offer(self, outputs: Array, action: Array) -> int:
        copy(self.policies[self.player[0]].chances, self.chances)
        for each in range(len(self.legal)):
            self.steerer.decision.barred[each] = not self.legal[each]
        return int(action[0])


@part
class ContinuousGuide(Guide):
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


def handle_guide(pointer: Any, event: int, reward: float, outputs: Array, action: Array) -> float:
    """The entry of a link to either guide."""
    guide = fetch(pointer)
    steerer = guide.steerer
    if event == START:
        steerer.begin(1.0)  # the race fades the advice
        guide.waiting = False
        fill(guide.ratings, 0.0)
        fill(guide.levels, 0.0)
    elif event == ACT:
        taken = guide.offer(outputs, action)
        steerer.see(guide.observation, True)
        for j in range(len(guide.ratings)):
            steerer.consult(j)
            guide.levels[j] = guide.horizon * (guide.levels[j] + guide.ratings[j])
            guide.ratings[j] = steerer.decision.scores[taken] - dot(guide.chances, steerer.decision.scores)
        if guide.waiting:
            steerer.pay(guide.reward, taken, False)
        steerer.act(guide.observation, taken)
    elif event == PAY:
        guide.reward = reward
        guide.waiting = True
    else:
        steerer.pay(reward, 0, True)
    return 0.0
