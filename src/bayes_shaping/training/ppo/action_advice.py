"""Advice on actions, for a policy gradient: each adviser's rating of the action taken, less its mean rating.

That is the adviser's advantage, by which the policy can be tilted. Were its actions steered instead, the
policy would learn to make up for the steering, and not to follow it.
"""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.links import fetch
from bayes_shaping.compiler.parts import Fields, Variables, part
from bayes_shaping.shaping.steering import Steerer

START, ACT, PAY, FINISH = range(4)


class Owed(Variables):
    reward: float = 0.0
    waiting: bool = False  # a step's advice is learned from once the next action is known


class Guide(Fields):
    """One copy's advisers."""

    steerer: Steerer
    observation: Array
    policies: tuple[Any, Any]
    player: Array  # one number: which of them acts
    chances: Array  # of the actions that are rated
    ratings: Array  # for each adviser: of the last action, less the mean
    levels: Array  # and the discounted sum of its earlier ones, which stands in for a potential
    horizon: float
    now: Owed

    def offer(self, outputs: Array, action: Array) -> int:
        """Set out the actions to be rated, and return the place of the one taken."""
        raise NotImplementedError


@part
class ListedGuide(Guide):
    legal: Array

    def offer(self, outputs: Array, action: Array) -> int:
        copy(self.policies[self.player[0]].chances, self.chances)
        for each in range(len(self.legal)):
            self.steerer.turn.barred[each] = not self.legal[each]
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
    steerer, owed = guide.steerer, guide.now
    if event == START:
        steerer.begin(1.0)  # the race fades the advice
        owed.waiting = False
        fill(guide.ratings, 0.0)
        fill(guide.levels, 0.0)
    elif event == ACT:
        taken = guide.offer(outputs, action)
        steerer.see(guide.observation, True)
        for j in range(len(guide.ratings)):
            steerer.consult(j)
            guide.levels[j] = guide.horizon * (guide.levels[j] + guide.ratings[j])
            guide.ratings[j] = steerer.turn.scores[taken] - dot(guide.chances, steerer.turn.scores)
        if owed.waiting:
            steerer.pay(owed.reward, taken, False)
        steerer.act(guide.observation, taken)
    elif event == PAY:
        owed.reward = reward
        owed.waiting = True
    else:
        steerer.pay(reward, 0, True)
    return 0.0
