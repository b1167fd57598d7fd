"""Intervals that stay valid when they are watched, and the training stops on what they show.

The results are looked at only after 4, 6, 8, 12, 16, 24, … seeds. Each look has a t interval, and spends a fifth of
the error rate that is left. By the union bound, the chance that any look's interval misses is under `ERROR`. So it
does not matter which look is the last, or why: a verdict, the clock, or a user who comes back with more time.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit  # the quantiles of t; scipy.stats takes half a second to import

from bayes_shaping.arrays import Array

ERROR = 0.05
SPENT_AT_A_LOOK = 0.2
FEWEST_SEEDS = 4  # on three, a task that is either solved or not gives a clean sweep by chance 3% of the time
UNSEEN = 3  # the rule of three: n seeds may well show no case of what happens on 3 in n


def _schedule() -> Iterator[int]:
    for doublings in itertools.count():
        yield FEWEST_SEEDS * 2**doublings
        yield FEWEST_SEEDS * 2**doublings * 3 // 2


def looks(most: int) -> list[int]:
    """The numbers of seeds after which to look. The last stands in for the next one of the schedule."""
    return [*itertools.takewhile(lambda seeds: seeds < most, _schedule()), most]


def error_at(seeds: int) -> float:
    earlier = len(looks(seeds)) - 1
    return ERROR * SPENT_AT_A_LOOK * (1 - SPENT_AT_A_LOOK) ** earlier


def paired_interval(advised: Array, unadvised: Array) -> tuple[float, float, float]:
    """The mean difference between scores on the same seeds, and the ends of its interval."""
    differences = advised - unadvised
    seeds = len(advised)
    by_t = -stdtrit(seeds - 1, error_at(seeds) / 2) * differences.std(ddof=1) / math.sqrt(seeds)
    # Differences that happen to agree do not rule out a rare seed on which a run collapses, or breaks through.
    by_rare_seeds = UNSEEN / seeds * np.ptp([advised, unadvised])
    mean = float(differences.mean())
    half = float(max(by_t, by_rare_seeds))
    return mean, mean - half, mean + half
