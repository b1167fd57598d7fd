"""What a comparison keeps of each run."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.comparison.design import Subset
from bayes_shaping.errors import InputError
from bayes_shaping.results.result import Result
from bayes_shaping.results.statistics import final_scores

MOST_POINTS = 60  # longer curves are averaged in blocks


class Scores(NamedTuple):
    """Each field has a row for each seed."""

    mean: Array  # of the test return, over the whole of training
    final: Array  # over its last tenth
    curve: Array  # [seed, block]: the mean test return in the block
    steps: Array  # [seed, block]: the training steps by the block's end
    points: Array  # [seed, block]: the episodes by the block's end, where the budget is in episodes

    @classmethod
    def of(cls, result: Result) -> Self:
        returns = result.curves("test_return")
        steps = result.steps_at_points()
        if np.isnan(returns).any():
            raise InputError("A run ended before its first test. Train for longer, or lower test_every.")
        count = returns.shape[1]
        edges = np.linspace(0, count, min(count, MOST_POINTS) + 1).round().astype(int)
        curve = np.add.reduceat(returns, edges[:-1], axis=1) / np.diff(edges)
        final = final_scores(returns)
        return cls(returns.mean(1), final, curve, steps[:, edges[1:] - 1], np.broadcast_to(edges[1:], curve.shape))

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def averaged(cls, subsets: Iterable[Self]) -> Self:
        """Seed by seed, so that the rows stay independent."""
        return cls(*(np.mean(field, axis=0) for field in zip(*subsets, strict=True)))

    def first(self, seeds: int) -> Self:
        return type(self)(*(field[:seeds] for field in self))


Sample = dict[Subset, Scores]  # every subset has the same seeds


def seeds_in(sample: Sample) -> int:
    return len(next(iter(sample.values())).mean) if sample else 0
