"""The race: a policy that follows the advice, against a control that takes none. It knows of no learner.

Whether advice predicts reward can be read from any data, and gives the weights. Whether it helps can be learned only
from an experiment, and the race is that experiment. docs/race.md gives the algorithm, and what each part is worth.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel

CONTROL, ADVISED = 0, 1

HOPE = 0.1  # the prior's mean and spread for each expert's correlation with the return
SURE = 0.975  # the probability of being the better that wins a race
PATIENCE = 0.1  # the share of the budget for which a mix is tried while nothing pays
FEWEST = 0.125  # of the steps, for the policy that is behind
FADE = 1 / 3  # the tilt is whole for the first such share of the budget, and 0 for the last


class Event(NamedTuple):
    step: int
    event: str
    expert: str
    reason: str


class RaceSettings(NamedTuple):
    tilt: float
    least: float
    weighs: bool  # otherwise the weights stay equal


@kernel
def fading(spent: float) -> float:
    return min(max((1.0 - FADE - spent) / (1.0 - 2 * FADE), 0.0), 1.0)


def standardised(rows: Array) -> Array:
    """Along the last axis. A row that never varies becomes zeros."""
    centred = rows - rows[..., :1]  # so that a constant is exactly 0
    centred -= centred.mean(-1, keepdims=True)
    spread = np.sqrt(np.einsum("...i,...i", centred, centred) / rows.shape[-1])[..., None]
    return centred / np.where(spread > 0, spread, 1.0)


def mean_and_variance(sums: Array) -> tuple[Array, Array]:
    """From a count, a sum and a sum of squares."""
    count, total, squares = sums
    mean = total / count
    return mean, np.maximum(squares / count - mean**2, 0)


def chance_positive(mean: Array | float, variance: Array | float, freedom: float = math.inf) -> Array:
    """Under Student's t."""
    from scipy.special import stdtr

    return stdtr(freedom, mean / (np.sqrt(variance) + np.finfo(np.float32).tiny))


class Race:
    """After each rollout: `note_episodes`, `note_rollout` and `decide`. The advised policy learns from `tilted`."""

    def __init__(self, names: list[str], settings: RaceSettings, rng: np.random.Generator) -> None:
        self.names = names
        self.settings = settings
        self.rng = rng
        count = len(names)
        # Each expert's correlations with the return, as a count, a sum and a sum of squares. The prior counts as one.
        self.correlations = np.outer([1, HOPE, 2 * HOPE**2], np.ones(count))
        self.past_gains = np.zeros((2, count))  # over the races that each expert was in: the sum, and its variance
        self.luck = np.zeros(count)  # a Thompson draw, in standard errors, while nothing pays
        self.tried_since = 0.0  # the last evidence, or the last draw
        self.weights = np.full(count, 1 / count)
        self.dose = settings.tilt
        self.is_over = False
        self.events = [Event(0, "followed", name, "all advice is followed at first") for name in names]
        self.start()

    def start(self) -> None:
        self.returns = np.zeros((3, 2))  # of each policy, as a count, a sum and a sum of squares
        self.doses = np.zeros(len(self.names))  # so far
        self.gain = np.zeros(2)  # of the advised policy's mean return over the control's, and its variance
        self.chance = 0.5  # that it is the better

    @property
    def leader(self) -> int:
        return ADVISED if self.chance > 0.5 else CONTROL

    def share(self) -> float:
        """Of the steps, for the advised policy to play."""
        return 0.0 if self.is_over else min(max(self.chance, FEWEST), 1 - FEWEST)

    def note_episodes(self, players: Array, returns: Array) -> None:
        self.returns += [np.bincount(players, returns**power, minlength=2) for power in range(3)]
        freedom = self.returns[0] - 1
        if freedom.min() > 0:
            means, variances = mean_and_variance(self.returns)
            gain = 0.0 if math.isclose(*means) else means[ADVISED] - means[CONTROL]
            self.gain = np.array([gain, (variances / freedom).sum()])
            self.chance = float(chance_positive(self.gain[0], self.gain[1], freedom.min()))

    def note_rollout(self, levels: Array, later_rewards: Array, spent: float) -> None:
        """`levels` are [expert, step]. Leave out a rollout that says nothing, because every step was paid the same."""
        found = np.einsum("ki,i", standardised(levels), standardised(later_rewards)) / len(later_rewards)
        self.correlations += [np.ones_like(found), found, found**2]
        self.luck[:] = 0
        self.tried_since = spent

    def decide(self, step: int, spent: float) -> int | None:
        """Returns the winner if a race has ended. The other policy must then become a copy of it."""
        winner = None
        followed = self.weights > 0
        self.is_over = fading(spent) == 0
        if self.is_over:
            winner = self.leader
            kept = "the advised policy" if winner == ADVISED else "the control"
            self.log(step, "faded", np.ones_like(followed), f"{kept} goes on alone: {self.standing()}")
        elif not 1 - SURE < self.chance < SURE:
            winner = self.leader
            concerned = followed if followed.any() else self.doses > 0
            self.log(step, "won" if winner == ADVISED else "undone", concerned, self.standing())
        elif self.settings.weighs and spent - self.tried_since > PATIENCE:
            winner = self.leader
            self.log(
                step, "won" if winner == ADVISED else "undone", followed, "rewards never varied: another mix is tried"
            )
            self.luck = self.rng.normal(size=len(self.names))
            self.tried_since = spent
        if winner is not None:
            self.past_gains = self.gains()
            self.start()
        if self.settings.weighs and not self.is_over:
            self.weigh()
            self.log(step, "followed", (self.weights > 0) & ~followed, "it may predict reward")
            self.log(step, "dropped", (self.weights == 0) & followed, "it does not seem to predict reward")
        self.dose = self.settings.tilt * fading(spent)
        self.doses += self.dose * self.weights
        return winner

    def weigh(self) -> None:
        mean, variance = mean_and_variance(self.correlations)
        drawn = mean + self.luck * np.sqrt(variance / self.correlations[0])
        excess = np.maximum(drawn - self.settings.least, 0)
        self.weights = excess / excess.sum() if excess.any() else excess

    def tilted(self, task: Array, experts: Array) -> Array:
        """The advised policy's advantages, from the task's [step] and the experts' [expert, step]."""
        mix = np.einsum("k,ki", self.weights, standardised(experts))
        return standardised(task) + self.dose * standardised(mix)

    def gains(self) -> Array:
        """An expert with half the dose of the foremost gets half of a race's evidence."""
        part = self.doses / self.doses.max() if self.doses.any() else self.doses
        return self.past_gains + np.outer(self.gain, part)

    def trust(self) -> Array:
        """To help, an expert must both predict reward and have gained over the control."""
        mean, variance = mean_and_variance(self.correlations)
        predicts = chance_positive(mean - self.settings.least, variance / self.correlations[0])
        return np.minimum(predicts, chance_positive(*self.gains()))

    def standing(self) -> str:
        if self.returns[0].min() < 2:
            return "too few episodes ended to tell"
        control, advised = mean_and_variance(self.returns)[0]
        return (
            f"mean return {advised:.3g} against the control's {control:.3g}; better with probability {self.chance:.2f}"
        )

    def log(self, step: int, event: str, concerned: Array, reason: str) -> None:
        self.events += [Event(step, event, self.names[k], reason) for k in np.flatnonzero(concerned)]

    def state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("names", "settings", "rng")}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.events = [Event(*event) for event in self.events]
