"""Steering for a policy network: advice on actions becomes an offset to its outputs, which PPO allows for."""

import math
from typing import Any

import numpy as np

from bayes_shaping.compiler.links import fetch
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.core.arrays import Array, argmax, fill
from bayes_shaping.learners.policies import Policy
from bayes_shaping.shaping.steering import Steerer

START, STEER, ACT, PAY, FINISH = range(5)


class Owed(Variables):
    reward: float = 0.0
    waiting: bool = False  # a step's advice is learned from once the next action is known


@part
class Guide:
    """One copy's steering, for listed actions. Preferences are added to the logits."""

    steerer: Steerer
    observation: Array
    legal: Array
    now: Owed

    def steer(self, outputs: Array, offsets: Array) -> None:
        for action in range(len(self.legal)):
            self.steerer.turn.barred[action] = not self.legal[action]
        self.steerer.see(self.observation, True)
        self.steerer.steer(offsets, 1.0)

    def place_of(self, action: float) -> int:
        return int(action)


@part
class ContinuousGuide:
    """The advisers rate a few samples of the policy, and its mean moves toward those that they prefer."""

    steerer: Steerer
    observation: Array
    policy: Policy
    rng: np.random.Generator
    samples: Array  # [sample, dimension], less the mean
    candidates: Array  # the same, as the task would take them
    scores: Array
    now: Owed

    def steer(self, outputs: Array, offsets: Array) -> None:
        policy: Any = self.policy
        for k in range(len(self.samples)):
            for j in range(len(offsets)):
                self.samples[k, j] = self.rng.standard_normal() / policy.inverse_std[j]
                self.candidates[k, j] = outputs[j] + self.samples[k, j]
            policy.for_task(self.candidates[k], self.candidates[k])
        fill(self.scores, 0.0)
        self.steerer.see(self.observation, True)
        self.steerer.steer(self.scores, 1.0)
        highest, total = self.scores[argmax(self.scores)], 0.0
        for k in range(len(self.scores)):
            self.scores[k] = math.exp(self.scores[k] - highest)
            total += self.scores[k]
        for k in range(len(self.scores)):
            for j in range(len(offsets)):
                offsets[j] += (self.scores[k] / total - 1 / len(self.scores)) * self.samples[k, j]

    def place_of(self, action: float) -> int:
        return 0  # no form for these actions looks at the one taken


def handle_guide(pointer: Any, event: int, number: float, outputs: Array, offsets: Array) -> float:
    """The entry of a link to either guide. `number` is ξ, the action or the reward."""
    guide = fetch(pointer)
    steerer, owed = guide.steerer, guide.now
    if event == START:
        steerer.begin(number)
        owed.waiting = False
    elif event == STEER and steerer.is_on(True):
        guide.steer(outputs, offsets)
    elif event == ACT and steerer.is_on(True):
        action = guide.place_of(number)
        if owed.waiting:
            steerer.pay(owed.reward, action, False)
        steerer.act(guide.observation, action)
    elif event == PAY:
        owed.reward, owed.waiting = number, True
    elif event == FINISH:
        steerer.pay(number, 0, True)
        steerer.finish()
    return 0.0
