"""`calibrated` under policy gradients: does the task favour the actions that an expert favours?

The evidence is the correlation between the task's advantages and an expert's, in blocks of steps. How much is asked
for depends on what the learner has to lose. docs/calibrated.md gives the model.
"""

import math

import numpy as np

from bayes_shaping.arrays import Array, argmax, dot, fill, normalise
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.posteriors.base import FIRM_TRUST, Unshaped
from bayes_shaping.posteriors.sharing import share_out
from bayes_shaping.posteriors.trials import normal_probability

WEIGHT, TRUST = range(2)
ON_THE_WAY, ANYWHERE = range(2)  # states that the task's critic values at most as the average one, and all states
RECENT, EVER, SURPLUS = range(3)  # what is followed depends on recent blocks, and trust on them all
MEAN, SCATTER = range(2)
SURE = 2.0  # standard errors
FULL_FIT = 0.02  # the share of the advantages' variance that earns a tilt of full size
PAYS, PAYS_IF_LEARNING = 2.0, 6.0  # the correlation at which following starts to pay, as a multiple of `least`
SHARE_ON_THE_WAY = 2 / 3  # of its correlation, that an expert needs on the way; SURPLUS is what it has over that
SHARE_OF_LEADER = 0.5  # that it needs to join a turn
FIRST_ERROR = 0.25  # of one block's correlation, before blocks can be compared


class Blocks(Variables):
    recent: float = 0.0
    ever: float = 0.0


class Terms(Variables):
    """On which advice is followed. The guard sets them, by how the learner does alone."""

    pays: float = PAYS
    must_lead_there: bool = True
    is_closed: bool = False  # for good: the advice has had its turn, or will get none


@part
class Agreement(Unshaped):
    """Its potential is 0. `mix` says how the experts' advantages are to be summed."""

    products: Array  # [ON_THE_WAY or ANYWHERE]: the block's sum of outer products of (1, the advantage, the experts')
    correlations: Array  # [RECENT and so on, MEAN or SCATTER, expert]
    overlap: Array
    convincing: Array  # the recent correlations that are surely above `least`, and 0 for the others
    mix: Array
    earned: Array  # the firm trust that each had while returns rose under it
    refuted: Array  # 1 for each expert that was followed, and left the returns no higher
    left_out: Array  # 1 for each that has no part in the turn of advice
    least: float
    memory: float
    blocks: Blocks
    terms: Terms

    def note(self, step: Array, is_on_the_way: bool) -> None:
        for j in range(len(step)):
            sums = self.products[ANYWHERE, j]
            factor = step[j]
            for k in range(len(step)):
                sums[k] += factor * step[k]
        if is_on_the_way:  # only correlations with the advantage are read here, and they need no other products
            sums_on_the_way = self.products[ON_THE_WAY]
            for k in range(len(step)):
                sums_on_the_way[0, k] += step[k]
                sums_on_the_way[1, k] += step[1] * step[k]
            for k in range(2, len(step)):
                sums_on_the_way[k, k] += step[k] * step[k]

    def steps_in_block(self) -> float:
        return self.products[ANYWHERE, 0, 0]

    def correlation(self, place: int, j: int, k: int) -> float:
        sums = self.products[place]
        n = max(sums[0, 0], 1.0)
        first = sums[j, j] - sums[0, j] ** 2 / n
        second = sums[k, k] - sums[0, k] ** 2 / n
        if not (first > 1e-9 * sums[j, j] and second > 1e-9 * sums[k, k]):
            return 0.0
        return (sums[j, k] - sums[0, j] * sums[0, k] / n) / math.sqrt(first) / math.sqrt(second)

    def close_block(self, has_outcome: bool) -> None:
        """Without an outcome, the task's advantages are only its critic's errors."""
        if has_outcome:
            blocks = self.blocks
            blocks.recent = self.memory * blocks.recent + 1.0
            blocks.ever += 1.0
            for k in range(len(self.mix)):
                anywhere = self.correlation(ANYWHERE, 1, 2 + k)
                on_the_way = self.correlation(ON_THE_WAY, 1, 2 + k)
                self.add(RECENT, k, anywhere, self.memory, blocks.recent)
                self.add(EVER, k, anywhere, 1.0, blocks.ever)
                self.add(SURPLUS, k, on_the_way - SHARE_ON_THE_WAY * anywhere, 1.0, blocks.ever)
                for j in range(len(self.mix)):
                    seen = 1.0 if j == k else self.correlation(ANYWHERE, 2 + k, 2 + j)
                    self.overlap[k, j] += (seen - self.overlap[k, j]) / blocks.recent
            self.weigh()
        for sums in self.products:
            for row in sums:
                fill(row, 0.0)

    def add(self, span: int, k: int, seen: float, keep: float, blocks: float) -> None:
        sums = self.correlations[span]
        sums[MEAN, k] += (seen - sums[MEAN, k]) / blocks
        sums[SCATTER, k] = keep * keep * sums[SCATTER, k] + (seen - sums[MEAN, k]) ** 2

    def error(self, span: int, k: int, blocks: float) -> float:
        return math.sqrt(self.correlations[span, SCATTER, k] + FIRST_ERROR**2) / max(blocks, 1e-9)

    def trust(self, k: int) -> float:
        anywhere = self.correlations[EVER, MEAN, k]
        error = self.error(EVER, k, self.blocks.ever)
        # The correlation at which following starts to pay is itself uncertain, by `least`.
        z = (anywhere - self.terms.pays * self.least) / math.hypot(error, self.least)
        # Advice that only describes success agrees once the agent is there, and can keep it away.
        if self.terms.must_lead_there:
            z = min(z, self.correlations[SURPLUS, MEAN, k] / self.error(SURPLUS, k, self.blocks.ever))
        return 0.0 if self.refuted[k] else normal_probability(z)

    def weigh(self) -> None:
        weights = self.report[WEIGHT]
        least = self.least
        for k in range(len(self.mix)):
            recent = self.correlations[RECENT, MEAN, k]
            is_sure = recent - SURE * self.error(RECENT, k, self.blocks.recent) > least
            trust = self.trust(k)
            self.convincing[k] = recent if is_sure and trust >= 0.5 and not self.left_out[k] else 0.0
            self.report[TRUST, k] = 0.0 if self.refuted[k] else max(trust, self.earned[k])
            if self.report[TRUST, k] < 0.5 or self.left_out[k] or self.blocks.ever == 1:
                weights[k] = 0.0
        share_out(self.convincing, self.overlap, least, self.mix)
        if self.is_followed():  # otherwise those that are still trusted keep the weights that they last had
            normalise(self.mix, weights)

    def fit(self) -> float:
        """From 0 to 1. Advice that barely agrees would otherwise drown the task's own noisy gradient."""
        return min(1.0, dot(self.mix, self.convincing) / FULL_FIT)

    def is_followed(self) -> bool:
        return dot(self.mix, self.mix) > 0

    def close_ranks(self) -> None:
        """Leave out those far behind the leader. Under a tilt, an expert can agree by undoing the others' excesses."""
        recent = self.correlations[RECENT, MEAN]
        best = self.convincing[argmax(self.convincing)]
        for k in range(len(recent)):
            self.left_out[k] = recent[k] < SHARE_OF_LEADER * best

    def leave_all_out(self, is_left_out: bool) -> None:
        fill(self.left_out, 1.0 if is_left_out else 0.0)
        if self.blocks.ever > 0:
            self.weigh()

    def credit(self) -> None:
        """Returns have risen. Those followed keep their trust, because advice that is outgrown has still helped."""
        for k in range(len(self.mix)):
            if self.mix[k] > 0 and self.report[TRUST, k] >= FIRM_TRUST:
                self.earned[k] = self.report[TRUST, k]

    def refute(self, followed: Array) -> None:
        """Of the experts that were followed by these amounts, drop the leading ones for good."""
        most = followed[argmax(followed)]
        for k in range(len(followed)):
            if followed[k] >= 0.5 * most:
                self.refuted[k] = 1.0
        self.weigh()


def make_agreement(experts: int, least: float, memory: float) -> Agreement:
    coefficients, convincing, mix, earned, refuted, left_out = np.zeros((6, experts))
    return Agreement(
        coefficients=coefficients,
        report=np.outer([1 / experts, 0.5, 0], np.ones(experts)),
        products=np.zeros((2, experts + 2, experts + 2)),
        correlations=np.zeros((3, 2, experts)),
        overlap=np.eye(experts),
        convincing=convincing,
        mix=mix,
        earned=earned,
        refuted=refuted,
        left_out=left_out,
        least=least,
        memory=memory,
        blocks=Blocks(),
        terms=Terms(),
    )
