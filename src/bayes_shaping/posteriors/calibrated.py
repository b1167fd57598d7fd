"""Learns each expert's scale and offset as well as its weight, so that advice can be in any units."""

import math
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.posteriors.agreement import Agreement, make_agreement
from bayes_shaping.posteriors.base import FIRM_TRUST, WINDOW, Posterior, PosteriorState, Trajectory, Unshaped
from bayes_shaping.posteriors.regression import EVERYWHERE, SAMPLES, Regression, make_regression
from bayes_shaping.settings.base import Positive, Whole
from bayes_shaping.tasks.task import Task

WEIGHT, TRUST, SCALE = range(3)
FELT = 1e-4
GRADED = 0.8  # the share of steps at which a finely graded reward changes
STAND_IN_GAMMA = 0.99  # for the evidence only, where γ is 1 and most steps pay nothing
TRIAL_SHARE = 0.25  # of each doubling of the episodes without an outcome, in which advice is tried again
SPARSE_STEPS = 12.0  # a task is sparse if its best return is worth more than this many usual steps
LEAST_WITH_RETURNS, LEAST_WITH_ADVANTAGES = 0.15, 0.03  # correlations
GREEDY_HEIGHT, POLICY_HEIGHT = 0.1, 1.0  # the potential's top on a sparse task, as a share of the best return


@kernel
def idle_value(usual: float, gamma: float) -> float:
    """The return from taking usual steps for ever."""
    if usual == 0:
        return 0.0
    return usual / (1.0 - gamma) if gamma < 1 else math.copysign(math.inf, usual)


@part
class Calibration(PosteriorState):
    regression: Regression
    weights: Array  # the last that were followed with firm trust, which say more once advice is outgrown
    spread: float
    step: float
    height: float
    trial_episodes: int
    started: bool = variable(False)
    followed: bool = variable(False)  # whether `weights` holds any
    informed: bool = variable(False)  # whether the task has shown an outcome
    survives: bool = variable(True)  # whether every step has paid
    episodes: int = variable(0)  # since the last outcome
    best: float = variable(-1e300)

    def changes(self) -> bool:
        return True

    def centre(self, values: Array, out: Array) -> None:
        """The features of one region: each expert less its first value, and a constant."""
        if not self.started:
            copy(values, self.regression.origin)
            self.started = True
        for k in range(len(values)):
            out[k] = values[k] - self.regression.origin[k]
        out[len(values)] = 1.0

    def read(self, trajectory: Trajectory) -> float:
        """Take in an episode, or a window of one. Returns its usual reward.

        Until the task has shown an outcome, returns cannot tell good advice from its negation. An
        episode is then read as steady progress, which favours the experts that rise along it.
        """
        length, rewards, gamma = trajectory.length, trajectory.rewards, trajectory.gamma
        usual = trajectory.usual_reward()
        least = rewards[0]
        most = rewards[0]
        total = rewards[0]
        changes = 0
        for t in range(1, length):
            least = min(least, rewards[t])
            most = max(most, rewards[t])
            total = total + rewards[t]
            changes += rewards[t] != rewards[t - 1]
        # Where rewards are finely graded, or every step pays and the cut is felt from far off, returns that
        # stop at the cut would measure only the clock.
        misleads = changes > GRADED * length or (least > 0 and gamma ** float(length) > FELT)
        if misleads and gamma < 1 and not trajectory.terminated:
            trajectory.discount(total / length / (1.0 - gamma), gamma)
        # Undiscounted, a reward at the end gives every step the same return, and so no slope to fit.
        if gamma == 1 and usual == 0:
            trajectory.discount(0.0, STAND_IN_GAMMA)
        outcome = least < most or (trajectory.terminated and most != 0)
        if outcome and not self.informed:
            self.regression.restart()
            self.informed = True
            self.best = -math.inf
            self.episodes = 0
        for t in range(length):
            if not self.informed and most == 0:
                rewards[t] = 1.0 / length
                trajectory.returns[t] = (t + 1.0) / length
            self.best = max(self.best, trajectory.returns[t])
        # An outcome reached during a pause says nothing for the advice, so it does not end the pause.
        if self.informed and ((outcome and self.may_follow()) or not self.is_sparse(usual, gamma)):
            self.episodes = 0
        elif trajectory.ended:
            self.episodes += 1
        self.survives = self.survives and least > 0
        self.regression.add(EVERYWHERE, trajectory)
        return usual

    def may_follow(self) -> bool:
        """Advice that no outcome is testing is followed at first, then late in each doubling of the episodes.

        Without the pauses, wrong advice that one lucky episode favoured could prevent all further evidence.
        """
        if self.trial_episodes == 0:
            return self.informed
        if self.episodes <= self.trial_episodes:
            return True
        return math.log2(self.episodes / self.trial_episodes) % 1.0 > 1.0 - TRIAL_SHARE

    def is_sparse(self, usual: float, gamma: float) -> bool:
        """Whether a usual step pays or costs little beside what the best return gains over idling."""
        return usual == 0 or self.best - max(idle_value(usual, gamma), 0.0) > SPARSE_STEPS * abs(usual)

    def place(self, lowest: float, highest: float, usual: float, gamma: float) -> tuple[float, float]:
        """A factor and then a shift, which turn a fit with this range into the potential."""
        margin = self.regression.typical_reward()
        if not self.is_sparse(usual, gamma):
            # The top is just below the best return, so that ending is never charged for, unless every step pays.
            return 1.0, self.best + (margin if self.survives else -margin) - highest
        # A potential acts as the first guess at Q (Wiewiora 2003). Above the true values, an action that does
        # nothing looks best until its small cost has worn the excess away. Below the value of idling, it looks
        # best for good. So the top is kept low, and the fit is shrunk until its bottom is no lower than idling.
        idle = idle_value(usual, gamma)
        base = max(idle, 0.0)
        height = self.height * max(self.best - base, margin)
        span = min(max(highest - lowest, height), base + height - idle)
        factor = span / (highest - lowest) if highest > lowest else 0.0
        return factor, base + height - factor * highest

    def fit_everywhere(self, trajectory: Trajectory, usual: float, out: Array) -> None:
        """Fill `out` with the coefficients of one region's features."""
        regression = self.regression
        weights = self.report[WEIGHT]
        n = len(self.weights)
        fill(out, 0.0)
        if regression.weigh(EVERYWHERE, weights, self.report[TRUST]) and self.may_follow():
            highest = regression.scale(EVERYWHERE, self.spread, self.step, out[:n])
            lowest = regression.lowest(EVERYWHERE, trajectory, out[:n], highest)
            factor, out[n] = self.place(lowest, highest, usual, trajectory.gamma)
            for k in range(n):
                out[k] *= factor
        else:
            fill(weights, 0.0)
        if not math.isfinite(dot(out, out)):  # the experts' units are too far from the rewards' to convert
            fill(out, 0.0)
            fill(weights, 0.0)
        copy(out[:n], self.report[SCALE])

    def report_weights(self) -> None:
        """Keep the weights in use that are firmly trusted. If none in use is trusted, report those last kept.

        Weights sum to 1 however small the potential is, so those of a faint and doubtful fit would mislead.
        """
        weights = self.report[WEIGHT]
        trust = self.report[TRUST]
        in_use = False
        firm = False
        for k in range(len(weights)):
            in_use = in_use or (weights[k] > 0 and trust[k] >= 0.5)
            firm = firm or (weights[k] > 0 and trust[k] >= FIRM_TRUST)
        if firm and self.informed:
            self.followed = True
            for k in range(len(weights)):
                self.weights[k] = weights[k] if trust[k] >= FIRM_TRUST else 0.0
        if in_use:
            return
        if self.followed:
            copy(self.weights, weights)
        else:
            fill(weights, 1.0 / len(weights) if self.regression.totals[EVERYWHERE, SAMPLES] == 0 else 0.0)

    def features(self, observation: Array, values: Array, out: Array) -> None:
        self.centre(values, out)

    def update(self, trajectory: Trajectory) -> None:
        usual = self.read(trajectory)
        if trajectory.length > 1:  # one step shows neither a slope nor what is usual
            self.fit_everywhere(trajectory, usual, self.coefficients)
            self.report_weights()


class Calibrated(Posterior):
    spread: Positive
    step: Positive
    trial_episodes: Whole
    height: Positive | None = None
    tilt: Positive | None = 1.0
    horizon: Annotated[float, Field(ge=0, lt=1)] = 0.85
    least: Annotated[float, Field(gt=0, lt=1)] | None = None
    memory: Annotated[float, Field(gt=0, le=1)] = 0.97
    reports: ClassVar = ("weight", "trust", "scale")

    def for_policy_gradients(self) -> Posterior:
        if self.tilt:
            return Tilting(**dict(self))
        # They take no greedy action that a high potential could mislead, and their critic's errors drown a low one.
        return self.model_copy(update={"height": self.height or POLICY_HEIGHT})

    def common(self, experts: int, features: int, slots: int) -> dict[str, Any]:
        return {
            "coefficients": np.zeros(features),
            "report": np.outer([1 / experts, 0.5, 0], np.ones(experts)),
            "weights": np.zeros(experts),
            "regression": make_regression(slots, experts, WINDOW, self.least or LEAST_WITH_RETURNS, self.memory),
            **{"spread": self.spread, "step": self.step, "trial_episodes": self.trial_episodes},
            "height": self.height or GREEDY_HEIGHT,
        }

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        return Calibration(**self.common(len(names), len(names) + 1, 1))


class Tilting(Calibrated):
    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        return self.agreement(len(names))

    def agreement(self, experts: int) -> Agreement:
        return make_agreement(experts, self.least or LEAST_WITH_ADVANTAGES, self.memory)


class Raced(Calibrated):
    """The race fills its report."""

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        return Unshaped(np.zeros(len(names)), np.zeros((len(self.reports), len(names))))
