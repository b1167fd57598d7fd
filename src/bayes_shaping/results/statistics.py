"""Summaries over runs."""

import numpy as np

from bayes_shaping.arrays import Array


def last_tenth(curves: Array) -> Array:
    """Of [run, point]."""
    return curves[:, -max(curves.shape[1] // 10, 1) :]


def final_scores(curves: Array) -> Array:
    return last_tenth(curves).mean(1)


def mean_and_error(values: Array) -> tuple[Array, Array]:
    """The mean over the first axis and its standard error, which is 0 for one run."""
    runs = len(values)
    return values.mean(axis=0), values.std(axis=0, ddof=min(1, runs - 1)) / np.sqrt(runs)
