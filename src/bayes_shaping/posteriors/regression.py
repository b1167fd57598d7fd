"""A Bayesian regression of returns on the experts' values. docs/calibrated.md gives the model."""

import math

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array, argmax, copy, dot, fill, normalise
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.posteriors.base import Trajectory
from bayes_shaping.posteriors.sharing import share_out

SLAB = 0.5  # the prior's standard deviation for a standardised slope
SAMPLES_AN_EPISODE, MOST_SAMPLES = 4.0, 20.0  # the steps of an episode are far from independent
LONG_EPISODE = 64  # a longer one counts for no more
LEAST_ODDS, ODDS_TO_FOLLOW = 0.1, 0.5  # for an expert to take part, and for all of them together
OVERLAP = 0.25  # of the experts' correlations with each other, which change with the policy
FULL_FIT = 1 / 3  # the share of the returns' variance that earns a potential of full size
CROWD = 50  # experts; beyond this many, the cost of their overlaps is kept from growing as their square
EVEN_RANGE = math.sqrt(12.0)  # of evenly spread values, in standard deviations

EVERYWHERE = 0  # the first slot
# For each expert: sums of squares, of products with the return and of squared steps; its highest value.
XX, XY, STEPS, HIGHEST, CENTRE = range(5)
YY, MASS, REWARD, SAMPLES = range(4)


@kernel
def bayes_factor(correlation: float, samples: float) -> float:
    """Of a half-normal prior on the standardised slope, against a slope of 0."""
    variance = 1.0 / (samples + 1.0 / (SLAB * SLAB))
    z = correlation * samples * math.sqrt(variance)
    return math.sqrt(variance) / SLAB * math.exp(0.5 * z * z) * math.erfc(-z / math.sqrt(2.0))


@part
class Regression:
    """Several data sets, called slots. `inside` marks the steps of a trajectory that belong to one."""

    sums: Array  # [slot, XX and so on, expert]
    totals: Array  # [slot, YY and so on]
    products: Array  # [slot, expert, it or an earlier expert]
    lasting: Array  # [slot, expert]: the mean over training of its correlation with the returns
    inside: Array
    origin: Array  # each expert's first value, taken off the others so that a large offset costs no precision
    # For the slot that was last weighed.
    correlations: Array  # with the returns, or 0 for an expert that takes no part
    overlap: Array
    slopes: Array
    least: float
    memory: float

    def add(self, slot: int, trajectory: Trajectory) -> None:
        sums = self.sums[slot]
        totals = self.totals[slot]
        values = trajectory.values
        returns = trajectory.returns
        count = 0
        first = 0
        mean = 0.0
        reward = 0.0
        fill(sums[CENTRE], 0.0)
        for t in range(trajectory.length):
            if self.inside[t]:
                first = first if count else t
                count += 1
                mean = mean + (returns[t] - returns[first])
                reward = reward + abs(trajectory.rewards[t])
                for k in range(len(self.origin)):
                    sums[CENTRE, k] += values[t, k] - values[first, k]
                    sums[HIGHEST, k] = max(sums[HIGHEST, k], values[t, k] - self.origin[k])
        mean = mean / max(count, 1)
        squares = 0.0
        for t in range(trajectory.length):
            y = returns[t] - returns[first] - mean
            squares += y * y if self.inside[t] else 0.0
        if not max(1e-18 * returns[first] * returns[first], 1e-300) < squares < 1e300:
            return  # returns that do not vary say nothing of slopes
        # Episodes whose returns vary widely count for more, but less than in proportion.
        weight = min(1.0, LONG_EPISODE / count) / math.sqrt(math.sqrt(squares / count))
        self.forget(slot, self.memory)
        products = self.products[slot]
        x = self.slopes
        stride = 1 + (len(self.slopes) - 1) // CROWD
        seen = 0
        for k in range(len(x)):
            sums[CENTRE, k] /= count
        for t in range(trajectory.length):
            if self.inside[t]:
                y = returns[t] - returns[first] - mean
                after = self.successor(trajectory, t)
                for k in range(len(x)):
                    x[k] = values[t, k] - values[first, k] - sums[CENTRE, k]
                    step = values[after, k] - values[t, k]
                    sums[XX, k] += weight * x[k] * x[k]
                    sums[XY, k] += weight * x[k] * y
                    sums[STEPS, k] += weight * step * step
                if seen % stride == 0:
                    _add_products(products, x, weight)
                seen += 1
        totals[YY] += weight * squares
        totals[MASS] += weight * count
        totals[REWARD] += weight * reward
        samples = min(count, SAMPLES_AN_EPISODE)
        totals[SAMPLES] += samples
        for k in range(len(x)):
            self.lasting[slot, k] += (self.correlation(slot, k) - self.lasting[slot, k]) * samples / totals[SAMPLES]

    def successor(self, trajectory: Trajectory, t: int) -> int:
        """The next step in the slot, for measuring a step's change; at an edge, the one before."""
        if t + 1 < trajectory.length and self.inside[t + 1]:
            return t + 1
        return t - 1 if t > 0 and self.inside[t - 1] else t

    def forget(self, slot: int, keep: float) -> None:
        for k in range(len(self.origin)):
            for row in (XX, XY, STEPS):
                self.sums[slot, row, k] *= keep
            for j in range(k + 1):
                self.products[slot, k, j] *= keep
        for row in (YY, MASS, REWARD):
            self.totals[slot, row] *= keep

    def restart(self) -> None:
        for slot in range(len(self.totals)):
            self.forget(slot, 0.0)
            fill(self.totals[slot], 0.0)
            fill(self.lasting[slot], 0.0)

    def correlation(self, slot: int, k: int) -> float:
        return _ratio(self.sums[slot, XY, k], self.sums[slot, XX, k], self.totals[slot, YY])

    def likeness(self, slot: int, k: int, j: int) -> float:
        """The correlation of two experts."""
        products = self.products[slot]
        return 1.0 if j == k else _ratio(products[max(k, j), min(k, j)], products[k, k], products[j, j])

    def smoothness(self, slot: int, k: int) -> float:
        """The prior for an expert: near 1 if it changes slowly along an episode, as values do; 0 if constant."""
        if not 0 < self.sums[slot, XX, k] < math.inf:
            return 0.0
        persistence = max(0.0, 1.0 - self.sums[slot, STEPS, k] / (2.0 * self.sums[slot, XX, k]))
        return 0.01 + 0.99 * (persistence * persistence) * (persistence * persistence)

    def weigh(self, slot: int, weights: Array, trust: Array) -> bool:
        """Fill each expert's weight and trust. Returns whether they predict returns well enough to be followed.

        Recent episodes decide what is followed. Trust is from all of them: advice that is outgrown has still helped.
        """
        samples = min(self.totals[slot, SAMPLES], MOST_SAMPLES)
        priors = 0.0
        odds = 0.0
        for k in range(len(weights)):
            prior = self.smoothness(slot, k)
            correlation = self.correlation(slot, k)
            own_odds = prior * bayes_factor(correlation, samples)
            priors = priors + prior
            odds = odds + own_odds
            lasting_odds = prior * bayes_factor(self.lasting[slot, k], samples)
            trust[k] = lasting_odds / (1.0 + lasting_odds)
            self.correlations[k] = correlation if own_odds > LEAST_ODDS else 0.0
        self.thin_the_crowd()
        for k in range(len(weights)):
            if self.correlations[k] > self.least:
                self.measure_overlap(slot, k)
        share_out(self.correlations, self.overlap, self.least, self.slopes)
        normalise(self.slopes, weights)
        return self.explained() > 0 and odds >= ODDS_TO_FOLLOW * max(priors, 1.0)

    def thin_the_crowd(self) -> None:
        """Only the best CROWD experts take part."""
        if len(self.correlations) <= CROWD:
            return
        best = self.slopes
        fill(best, 0.0)
        for _ in range(CROWD):
            k = argmax(self.correlations)
            best[k] = self.correlations[k]
            self.correlations[k] = -math.inf
        copy(best, self.correlations)

    def measure_overlap(self, slot: int, k: int) -> None:
        for j in range(len(self.correlations)):
            if self.correlations[j] > self.least:
                self.overlap[k, j] = 1.0 if j == k else OVERLAP * self.likeness(slot, k, j)

    def explained(self) -> float:
        return dot(self.slopes, self.correlations)

    def scale(self, slot: int, spread: float, step: float, out: Array) -> float:
        """Just after `weigh`, fill `out` with each expert's coefficient, and return the highest value of their sum.

        The sum varies `spread` times as much as the returns, unless it would then change by more than
        `step` typical rewards in a step. It is then shrunk if the fit is poor.
        """
        sums = self.sums[slot]
        totals = self.totals[slot]
        slopes = self.slopes
        variance = 0.0
        steps = 0.0
        highest = 0.0
        for k in range(len(out)):
            if slopes[k] == 0:
                continue
            for j in range(len(out)):
                if slopes[j] > 0:
                    shared = slopes[k] * slopes[j] * self.likeness(slot, k, j)
                    variance += shared
                    steps += shared * math.sqrt(sums[STEPS, k] / sums[XX, k] * sums[STEPS, j] / sums[XX, j])
        factor = spread / math.sqrt(variance)
        roughness = math.sqrt(max(steps, 0.0) * totals[YY] / totals[MASS])
        if roughness > 0:
            factor = min(factor, step * self.typical_reward() / roughness)
        factor *= min(1.0, self.explained() / FULL_FIT) ** 2
        for k in range(len(out)):
            out[k] = factor * slopes[k] * math.sqrt(totals[YY] / sums[XX, k]) if slopes[k] > 0 else 0.0
            highest += out[k] * sums[HIGHEST, k] if slopes[k] > 0 else 0.0
        return highest

    def lowest(self, slot: int, trajectory: Trajectory, slopes: Array, highest: float) -> float:
        """The lowest value of the experts' sum: in this episode, or lower if earlier ones spread further."""
        deviation = 0.0
        for k in range(len(slopes)):
            if slopes[k] > 0:
                deviation += slopes[k] * math.sqrt(self.sums[slot, XX, k] / self.totals[slot, MASS])
        lowest = highest - EVEN_RANGE * deviation
        for t in range(trajectory.length):
            if self.inside[t]:
                value = 0.0
                for k in range(len(slopes)):
                    value += slopes[k] * (trajectory.values[t, k] - self.origin[k])
                lowest = min(lowest, value)
        return lowest

    def typical_reward(self) -> float:
        return self.totals[EVERYWHERE, REWARD] / self.totals[EVERYWHERE, MASS]


@kernel
def _add_products(products: Array, x: Array, weight: float) -> None:
    for k in range(len(x)):
        weighted = weight * x[k]
        for j in range(k + 1):
            products[k, j] += weighted * x[j]


@kernel
def _ratio(product: float, squares: float, other_squares: float) -> float:
    spread = math.sqrt(squares) * math.sqrt(other_squares)
    return product / spread if 0 < spread < math.inf else 0.0


def make_regression(slots: int, experts: int, window: int, least: float, memory: float) -> Regression:
    limits.check_size("The regression", slots * experts * experts, "Use fewer experts, or lower posterior.stripes.")
    sums = np.zeros((slots, 5, experts))
    (origin, correlations, slopes) = np.zeros((3, experts))
    sums[:, HIGHEST] = -1e300
    return Regression(
        sums=sums,
        totals=np.zeros((slots, 4)),
        products=np.zeros((slots, experts, experts)),
        lasting=np.zeros((slots, experts)),
        inside=np.ones(window, bool),
        origin=origin,
        correlations=correlations,
        overlap=np.eye(experts),
        slopes=slopes,
        least=least,
        memory=memory,
    )
