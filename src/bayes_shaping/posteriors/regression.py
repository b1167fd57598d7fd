"""A Bayesian regression of returns on each expert's values. docs/calibrated.md gives the model."""

import math

import numpy as np

from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.core.arrays import Array, fill, normalise
from bayes_shaping.posteriors.base import Trajectory

SLAB = 0.5  # the prior's standard deviation for a standardised slope
SAMPLES_AN_EPISODE, MOST_SAMPLES = 4.0, 20.0  # the steps of an episode are far from independent
LONG_EPISODE = 64  # a longer one counts for no more
MEMORY = 0.97  # of each episode's sums, because returns change as the policy does
NEGLIGIBLE = 0.02  # of the largest weight
EVEN_RANGE = math.sqrt(12.0)  # of evenly spread values, in standard deviations

EVERYWHERE = 0  # the first slot
# For each expert: sums of squares, of products with the return and of squared steps; its highest value.
XX, XY, STEPS, HIGHEST, CENTRE = range(5)
YY, MASS, REWARD, SAMPLES, COHERENCE, FITS = range(6)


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
    inside: Array
    origin: Array  # each expert's first value, taken off the others so that a large offset costs no precision

    def add(self, slot: int, trajectory: Trajectory) -> None:
        sums, totals, values, returns = (self.sums[slot], self.totals[slot], trajectory.values, trajectory.returns)
        count, first, mean, reward = 0, 0, 0.0, 0.0
        fill(sums[CENTRE], 0.0)
        for t in range(trajectory.now.length):
            if self.inside[t]:
                first, count = first if count else t, count + 1
                mean, reward = mean + (returns[t] - returns[first]), reward + abs(trajectory.rewards[t])
                for k in range(len(self.origin)):
                    sums[CENTRE, k] += values[t, k] - values[first, k]
                    sums[HIGHEST, k] = max(sums[HIGHEST, k], values[t, k] - self.origin[k])
        mean, squares = mean / max(count, 1), 0.0
        for t in range(trajectory.now.length):
            y = returns[t] - returns[first] - mean
            squares += y * y if self.inside[t] else 0.0
        if not max(1e-18 * returns[first] * returns[first], 1e-300) < squares < 1e300:
            return  # returns that do not vary say nothing of slopes
        # Episodes whose returns vary widely count for more, but less than in proportion.
        weight = min(1.0, LONG_EPISODE / count) / math.sqrt(math.sqrt(squares / count))
        self.forget(slot, MEMORY)
        for k in range(len(self.origin)):
            sums[CENTRE, k] /= count
        for t in range(trajectory.now.length):
            if self.inside[t]:
                y, after = returns[t] - returns[first] - mean, self.successor(trajectory, t)
                for k in range(len(self.origin)):
                    x, step = (values[t, k] - values[first, k] - sums[CENTRE, k], values[after, k] - values[t, k])
                    sums[XX, k] += weight * x * x
                    sums[XY, k] += weight * x * y
                    sums[STEPS, k] += weight * step * step
        totals[YY] += weight * squares
        totals[MASS] += weight * count
        totals[REWARD] += weight * reward
        totals[SAMPLES] += min(count, SAMPLES_AN_EPISODE)

    def successor(self, trajectory: Trajectory, t: int) -> int:
        """The next step in the slot, for measuring a step's change; at an edge, the one before."""
        if t + 1 < trajectory.now.length and self.inside[t + 1]:
            return t + 1
        return t - 1 if t > 0 and self.inside[t - 1] else t

    def forget(self, slot: int, keep: float) -> None:
        for row in (XX, XY, STEPS):
            for k in range(len(self.origin)):
                self.sums[slot, row, k] *= keep
        for row in (YY, MASS, REWARD):
            self.totals[slot, row] *= keep

    def restart(self) -> None:
        for slot in range(len(self.totals)):
            self.forget(slot, 0.0)
            fill(self.totals[slot], 0.0)

    def correlation(self, slot: int, k: int) -> float:
        spread = math.sqrt(self.sums[slot, XX, k]) * math.sqrt(self.totals[slot, YY])
        return self.sums[slot, XY, k] / spread if 0 < spread < math.inf else 0.0

    def smoothness(self, slot: int, k: int) -> float:
        """The prior for an expert: near 1 if it changes slowly along an episode, as values do; 0 if constant."""
        if not 0 < self.sums[slot, XX, k] < math.inf:
            return 0.0
        persistence = max(0.0, 1.0 - self.sums[slot, STEPS, k] / (2.0 * self.sums[slot, XX, k]))
        return 0.01 + 0.99 * (persistence * persistence) * (persistence * persistence)

    def weigh(self, slot: int, weights: Array, trust: Array) -> float:
        """Fill each expert's posterior weight and trust. Returns the odds that any of them predicts returns."""
        samples, priors, odds, largest = min(self.totals[slot, SAMPLES], MOST_SAMPLES), 0.0, 0.0, 0.0
        for k in range(len(weights)):
            prior, correlation = self.smoothness(slot, k), self.correlation(slot, k)
            own_odds = prior * bayes_factor(correlation, samples)
            priors, odds, trust[k] = priors + prior, odds + own_odds, own_odds / (1.0 + own_odds)
            weights[k] = own_odds if correlation > 0 else 0.0
            largest = max(largest, weights[k])
        for k in range(len(weights)):
            weights[k] *= weights[k] > NEGLIGIBLE * largest
        normalise(weights, weights)
        return odds / max(priors, 1.0) if largest > 0 else 0.0

    def scale(self, slot: int, trajectory: Trajectory, weights: Array, spread: float, step: float, out: Array) -> float:
        """Fill `out` with each expert's coefficient, and return the highest value of their sum.

        The sum varies `spread` times as much as the returns, unless it would then change by more than
        `step` typical rewards in a step.
        """
        sums, totals, roughness, highest = self.sums[slot], self.totals[slot], 0.0, 0.0
        for k in range(len(out)):
            out[k] = weights[k] * math.sqrt(totals[YY] / sums[XX, k]) if weights[k] > 0 else 0.0
            if weights[k] > 0:
                roughness += out[k] * math.sqrt(sums[STEPS, k] / totals[MASS])
        roughness *= self.coherence(slot, trajectory, out)
        factor = min(spread, step * self.typical_reward() / roughness) if roughness > 0 else spread
        for k in range(len(out)):
            out[k] *= factor
            highest += out[k] * sums[HIGHEST, k] if weights[k] > 0 else 0.0
        return highest

    def lowest(self, slot: int, trajectory: Trajectory, slopes: Array, highest: float) -> float:
        """The lowest value of the experts' sum: in this episode, or lower if earlier ones spread further."""
        deviation = 0.0
        for k in range(len(slopes)):
            if slopes[k] > 0:
                deviation += slopes[k] * math.sqrt(self.sums[slot, XX, k] / self.totals[slot, MASS])
        lowest = highest - EVEN_RANGE * deviation
        for t in range(trajectory.now.length):
            if self.inside[t]:
                value = 0.0
                for k in range(len(slopes)):
                    value += slopes[k] * (trajectory.values[t, k] - self.origin[k])
                lowest = min(lowest, value)
        return lowest

    def coherence(self, slot: int, trajectory: Trajectory, slopes: Array) -> float:
        """The size of the sum's steps, as a share of what it would be if all the experts moved together."""
        values, totals, apart, together = trajectory.values, self.totals[slot], 0.0, 0.0
        squares = self.sums[slot, CENTRE]
        fill(squares, 0.0)
        for t in range(trajectory.now.length - 1):
            if not (self.inside[t] and self.inside[t + 1]):
                continue
            change = 0.0
            for k in range(len(slopes)):
                own = slopes[k] * (values[t + 1, k] - values[t, k])
                change, squares[k] = change + own, squares[k] + own * own
            together += change * change
        for k in range(len(slopes)):
            apart += math.sqrt(squares[k])
        if apart > 0:
            totals[COHERENCE] = 0.8 * totals[COHERENCE] + math.sqrt(together) / apart
            totals[FITS] = 0.8 * totals[FITS] + 1.0
        return max(totals[COHERENCE] / totals[FITS], 0.3) if totals[FITS] > 0 else 1.0

    def typical_reward(self) -> float:
        return self.totals[EVERYWHERE, REWARD] / self.totals[EVERYWHERE, MASS]


def make_regression(slots: int, experts: int, window: int) -> Regression:
    sums = np.zeros((slots, 5, experts))
    sums[:, HIGHEST] = -1e300
    return Regression(sums, np.zeros((slots, 6)), np.ones(window, bool), np.zeros(experts))
