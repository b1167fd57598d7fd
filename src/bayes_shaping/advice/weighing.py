"""Evidence for advice about actions: does the action that an expert prefers turn out better?

x is the expert's preference for the action taken, less its mean under the policy that chose it. Only
the agent's own dice make x differ from 0, so Σ x × advantage is an unconfounded estimate of what leaning
toward the expert would gain. Its z-score gives the probability that the gain is positive.
"""

import math

import numpy as np

from bayes_shaping.compiler.parts import Array, fill, normalise, part
from bayes_shaping.posteriors.base import on_trial

TRACE_DECAY = 0.9  # λ of the advantage estimate
MEMORY = 0.98  # of each episode's evidence
MOST_Z = 6.0
TRIAL_EPISODES = 10
WEIGHT, TRUST = range(2)


@part
class Weighing:
    traces: Array
    gains: Array
    variances: Array
    report: Array  # [WEIGHT or TRUST, expert]
    judged: Array  # 1 for each expert that steers; the other forms are used as given
    learns: bool

    def note_choice(self, j: int, x: float, gamma: float) -> None:
        self.traces[j] = gamma * TRACE_DECAY * self.traces[j] + x

    def note_error(self, error: float) -> None:
        for j in range(len(self.traces)):
            gain = self.traces[j] * error
            self.gains[j] += gain
            self.variances[j] += gain * gain

    def end_episode(self) -> None:
        fill(self.traces, 0.0)
        if not self.learns:
            return
        for j in range(len(self.traces)):
            z = self.gains[j] / math.sqrt(self.variances[j]) if 0 < self.variances[j] < math.inf else 0.0
            z = min(max(z, -MOST_Z), MOST_Z) * self.judged[j]
            self.report[TRUST, j] = 0.5 * math.erfc(-z / math.sqrt(2.0))
            # The expected gain, counting a loss as 0.
            self.report[WEIGHT, j] = z * self.report[TRUST, j] + math.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
            self.gains[j] *= MEMORY
            self.variances[j] *= MEMORY * MEMORY
        normalise(self.report[WEIGHT], self.report[WEIGHT])

    def may_follow(self, j: int, episode: int) -> bool:
        return not self.learns or self.variances[j] > 0 or on_trial(episode + 1, TRIAL_EPISODES)

    def influence(self, j: int) -> float:
        """An expert that probably harms has little, even if it is the only one."""
        return self.report[WEIGHT, j] * min(1.0, 2.0 * self.report[TRUST, j]) ** 2.0


def make_weighing(judged: list[bool], learns: bool) -> Weighing:
    n = len(judged)
    return Weighing(
        np.zeros(n), np.zeros(n), np.zeros(n), np.outer([1 / n, 0.5], np.ones(n)), np.array(judged, float), learns
    )
