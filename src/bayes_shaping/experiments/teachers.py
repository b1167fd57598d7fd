"""Simulated teachers for the platform game: scripts that press a key late, now and then, and sometimes wrongly."""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, draw
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.domains.platformer.game import AHEAD, ENEMY_X, ENEMY_Y, ON_GROUND, SIGHT, buttons
from bayes_shaping.experts.actions import ActionAdvice, RatingFunction
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.presses import Pressing, lags
from bayes_shaping.settings.base import Count, NonNegative, Share


@kernel
def is_sensible(observation: Array, action: int) -> bool:
    """Go right, and jump at a gap, a wall or an enemy."""
    direction, jump, _ = buttons(action)
    enemy = 0 < observation[ENEMY_X] - SIGHT <= 2 and abs(observation[ENEMY_Y] - SIGHT) <= 1
    danger = observation[ON_GROUND] == 1 and (enemy or observation[AHEAD] == 0 or observation[AHEAD + 1] == 1)
    return direction == 1 and (jump or not danger)


@part
class Script(RatingFunction):
    pending: Array  # a ring of the presses that are on their way
    rng: np.random.Generator
    chance: float  # of reacting to a step
    errors: float
    quickest: int
    slowest: int
    steps: int  # after which it stops
    lags: Array
    step: int = variable(0)

    def rate(self, observation: Array, action: int) -> float:
        step = self.step
        self.step += 1
        if step < self.steps and self.rng.random() < self.chance:
            approves = is_sensible(observation, action) != (self.rng.random() < self.errors)
            delay = self.quickest + draw(self.rng, self.slowest - self.quickest + 1)
            self.pending[(step + delay) % len(self.pending)] = 1.0 if approves else -1.0
        press = self.pending[step % len(self.pending)]
        self.pending[step % len(self.pending)] = 0.0
        return press


class Teacher(Pressing):
    presses_per_second: NonNegative
    errors: Share  # 1 always says the opposite
    reaction: tuple[NonNegative, NonNegative]  # its true delay, in seconds; `delay` is what the agent assumes
    seconds: Count  # of coaching, from the start

    def build(self, problem: Problem) -> ActionAdvice:
        pace = problem.require("Platformer").frames_per_second
        quickest, slowest = lags(self.reaction, pace)
        manner = self.presses_per_second / pace, self.errors, quickest, slowest, self.seconds * pace

        def make(context: Any, candidates: Array, rng: np.random.Generator) -> RatingFunction:
            return Script(np.zeros(slowest + 1), rng, *manner, np.array(lags(self.delay, pace)))

        return ActionAdvice("feedback", make, half_life=self.half_life)
