"""Advice on actions, for a policy gradient: each adviser's rating of the action taken, less its mean rating.

That is the adviser's advantage, by which the policy can be tilted. Were its actions steered instead, the
policy would learn to make up for the steering, and not to follow it.
"""

from typing import Any

import numpy as np

from bayes_shaping.compiler.links import fetch
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.core.arrays import Array, copy, dot
from bayes_shaping.learners.policies import Policy
from bayes_shaping.shaping.steering import Steerer

START, ACT, PAY, FINISH = range(4)


class Owed(Variables):
    reward: float = 0.0
    waiting: bool = False  # a step's advice is learned from once the next action is known


@part
class Guide:
    """One copy's advisers, for listed actions."""

    steerer: Steerer
    observation: Array
    legal: Array
    chances: Array  # the policy's, in the state that it last sampled
    now: Owed

    def offer(self, outputs: Array, action: Array) -> int:
        """Set out the actions to be rated, and return the place of the one taken."""
        for each in range(len(self.legal)):
            self.steerer.turn.barred[each] = not self.legal[each]
        return int(action[0])


@part
class ContinuousGuide:
    """The advisers rate the action taken, and a few other samples of the policy."""

    steerer: Steerer
    observation: Array
    policy: Policy
    rng: np.random.Generator
    candidates: Array  # [sample, dimension], as the task would take them
    chances: Array  # all equal
    now: Owed

    def offer(self, outputs: Array, action: Array) -> int:
        policy: Any = self.policy
        copy(action, self.candidates[0])
        for k in range(1, len(self.candidates)):
            for j in range(len(action)):
                self.candidates[k, j] = outputs[j] + self.rng.standard_normal() / policy.inverse_std[j]
        for k in range(len(self.candidates)):
            policy.for_task(self.candidates[k], self.candidates[k])
        return 0


def handle_guide(pointer: Any, event: int, number: float, outputs: Array, action: Array, ratings: Array) -> float:
    """The entry of a link to either guide. `number` is ξ or the reward. ACT fills `ratings`, two for each adviser."""
    guide = fetch(pointer)
    steerer, owed = guide.steerer, guide.now
    if event == START:
        steerer.begin(number)
        owed.waiting = False
    elif event == ACT and steerer.turn.now.xi > 0:
        taken = guide.offer(outputs, action)
        steerer.see(guide.observation, True)
        for j in range(len(ratings) // 2):
            steerer.consult(j)
            scores = steerer.turn.scores
            ratings[2 * j] = ratings[2 * j + 1] = scores[taken] - dot(guide.chances, scores)
        if owed.waiting:
            steerer.pay(owed.reward, taken, False)
        steerer.act(guide.observation, taken)
    elif event == PAY:
        owed.reward, owed.waiting = number, True
    elif event == FINISH and steerer.turn.now.xi > 0:
        steerer.pay(number, 0, True)
    return 0.0
