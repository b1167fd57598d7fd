"""Finite MDPs: their optimal actions, and the loops in them that pay."""

from dataclasses import dataclass, replace

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.domains.finite import PROBABILITY, REWARD, SUCCESSOR, TERMINATED

MOST_SWEEPS = 100_000


@dataclass(frozen=True)
class Mdp:
    """Arrays of shape [state, action, outcome]."""

    probability: Array
    successor: Array
    reward: Array
    terminated: Array
    gamma: float

    @classmethod
    def from_outcomes(cls, outcomes: Array, gamma: float) -> "Mdp":
        fields = np.moveaxis(outcomes, -1, 0)
        return cls(fields[PROBABILITY], fields[SUCCESSOR].astype(int), fields[REWARD], fields[TERMINATED] != 0, gamma)

    def paying(self, reward: Array) -> "Mdp":
        return replace(self, reward=reward)

    def solve(self) -> Array | None:
        """Q* by value iteration, or None if it grows without bound."""
        expected = (self.probability * self.reward).sum(-1)
        weight = self.gamma * self.probability * ~self.terminated
        values = np.zeros(len(expected))
        for _ in range(MOST_SWEEPS if self.gamma < 1 else min(MOST_SWEEPS, 2000 + 20 * len(values))):
            q = expected + (weight * values[self.successor]).sum(-1)
            values, before = q.max(1), values
            if np.abs(values - before).max() <= 1e-14 * np.abs(values).max():
                return q
        return q if self.gamma < 1 else None

    def paying_loop(self, live: Array) -> list[tuple[int, int, int]] | None:
        """A cycle of possible steps (state, action, outcome) whose rewards have a positive sum.

        Bellman-Ford: only such a cycle can keep the best path to a state improving for ever.
        """
        steps = np.argwhere((self.probability > 0) & ~self.terminated & live[:, None, None])
        source = steps[:, 0]
        target = self.successor[*steps.T]
        pay = self.reward[*steps.T]
        best = np.zeros(len(live))
        entry = np.full(len(live), -1)
        tolerance = 1e-9 * max(np.abs(pay).max(initial=0), 1e-300)
        for _ in range(len(live) + 1):
            offers = best[source] + pay
            better = np.flatnonzero(offers > best[target] + tolerance)
            if not len(better):
                return None
            better = better[np.argsort(offers[better], kind="stable")]
            best[target[better]] = offers[better]
            entry[target[better]] = better
            path = {}
            state = int(target[better[-1]])
            while state not in path and entry[state] >= 0:
                path[state] = entry[state]
                state = int(source[entry[state]])
            if state in path:
                return [tuple(steps[step].tolist()) for step in list(path.values())[list(path).index(state) :]][::-1]
        return None


def optimal_actions(q: Array, size: float) -> Array:
    """[state, action]: whether it is among the best. Ties are judged against values of about `size`."""
    return q >= q.max(axis=1, keepdims=True) - 1e-10 * size


def changed_states(q: Array, other: Array) -> Array:
    """Where the sets of optimal actions differ.

    An action counts as lost only when it is clearly worse, so that rounding cannot split a tie.
    """
    size = max(np.abs(q).max(), np.abs(other).max())
    lost = optimal_actions(q, size) & ~optimal_actions(other, 10 * size)
    gained = optimal_actions(other, size) & ~optimal_actions(q, 10 * size)
    return np.asarray((lost | gained).any(axis=1))
