"""Learns each expert's scale and offset as well as its weight, so that advice can be in any units."""

import math
from typing import Any, ClassVar

import numpy as np

from bayes_shaping.compiler.parts import Array, copy, fill, normalise, part, variables
from bayes_shaping.domains.base import Task
from bayes_shaping.posteriors.base import WINDOW, Belief, Posterior, Trajectory
from bayes_shaping.posteriors.regression import EVERYWHERE, MOST_SAMPLES, SAMPLES, Regression, make_regression
from bayes_shaping.settings import Positive, Whole

WEIGHT, TRUST, SCALE = range(3)
EVEN_ODDS, LONG_ODDS = 1.0, 1 / 3
FELT = 1e-4
GRADED = 0.8  # the share of steps at which a finely graded reward changes


class Calibrating(Belief):
    regression: Regression
    weights: Array  # today's; the report keeps those last followed, which say more once advice is outgrown
    spread: float
    step: float
    trial_episodes: int
    now: Any

    def changes(self) -> bool:
        return True

    def centre(self, values: Array, out: Array) -> None:
        """The features of one region: each expert less its first value, and a constant."""
        if not self.now.started:
            copy(values, self.regression.origin)
            self.now.started = True
        for k in range(len(values)):
            out[k] = values[k] - self.regression.origin[k]
        out[len(values)] = 1.0

    def read(self, trajectory: Trajectory) -> None:
        """Take in an episode.

        Until the task has shown an outcome, returns cannot tell good advice from its negation. An
        episode is then read as steady progress, which favours the experts that rise along it.
        """
        now, length, rewards = self.now, trajectory.now.length, trajectory.rewards
        least, most, total, changes = rewards[0], rewards[0], rewards[0], 0
        for t in range(1, length):
            least, most, total = min(least, rewards[t]), max(most, rewards[t]), total + rewards[t]
            changes += rewards[t] != rewards[t - 1]
        # Where rewards are finely graded, or every step pays and the cut is felt from far off, returns that
        # stop at the cut would measure only the clock.
        misleads = changes > GRADED * length or (least > 0 and trajectory.gamma ** float(length) > FELT)
        if misleads and trajectory.gamma < 1 and not trajectory.now.terminated:
            trajectory.discount(total / length / (1.0 - trajectory.gamma))
        if not now.informed and (least < most or (trajectory.now.terminated and most != 0)):
            self.regression.restart()
            now.informed, now.best = True, -math.inf
        for t in range(length):
            if not now.informed and most == 0:
                rewards[t], trajectory.returns[t] = 1.0 / length, (t + 1.0) / length
            now.best = max(now.best, trajectory.returns[t])
        now.episodes += 1
        now.survives = now.survives and least > 0
        self.regression.add(EVERYWHERE, trajectory)

    def may_follow(self) -> bool:
        """Advice that no outcome has tested is followed at first, then late in each doubling of the episodes."""
        if self.now.informed or self.now.episodes <= self.trial_episodes:
            return True
        return self.trial_episodes > 0 and math.log2(self.now.episodes / self.trial_episodes) % 1.0 > 0.75

    def ceiling(self) -> float:
        """The potential's highest value: one typical reward from the best return.

        It is below, so that ending an episode is never charged for, unless every step pays.
        """
        margin = self.regression.typical_reward()
        return self.now.best + (margin if self.now.survives else -margin)

    def fit_everywhere(self, trajectory: Trajectory, out: Array) -> None:
        """Fill `out` with the coefficients of one region's features."""
        weights, regression = self.weights, self.regression
        fill(out, 0.0)
        # At first a mistake costs little, and waiting costs most.
        needed = EVEN_ODDS if regression.totals[EVERYWHERE, SAMPLES] > MOST_SAMPLES else LONG_ODDS
        if regression.weigh(EVERYWHERE, weights, self.report[TRUST]) >= needed and self.may_follow():
            highest = regression.scale(EVERYWHERE, trajectory, weights, self.spread, self.step, out[: len(weights)])
            out[len(weights)] = self.ceiling() - highest
            self.now.followed = True
            copy(weights, self.report[WEIGHT])
        elif not self.now.followed:
            normalise(self.report[TRUST], self.report[WEIGHT])
        copy(out[: len(weights)], self.report[SCALE])


@part
class Calibration(Calibrating):
    def features(self, observation: Array, values: Array, out: Array) -> None:
        self.centre(values, out)

    def update(self, trajectory: Trajectory) -> None:
        self.read(trajectory)
        self.fit_everywhere(trajectory, self.coefficients)


class Calibrated(Posterior):
    spread: Positive
    step: Positive
    trial_episodes: Whole
    reports: ClassVar = ("weight", "trust", "scale")

    def common(self, experts: int, features: int, slots: int) -> dict[str, Any]:
        return {
            "coefficients": np.zeros(features),
            "report": np.outer([1 / experts, 0.5, 0], np.ones(experts)),
            "weights": np.zeros(experts),
            "regression": make_regression(slots, experts, WINDOW),
            **{"spread": self.spread, "step": self.step, "trial_episodes": self.trial_episodes},
            "now": variables(started=False, followed=False, informed=False, survives=True, episodes=0, best=-1e300),
        }

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> Belief:
        return Calibration(**self.common(len(names), len(names) + 1, 1))
