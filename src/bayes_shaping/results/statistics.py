"""Summaries over runs."""

from collections.abc import Callable

import numpy as np

from bayes_shaping.compiler.parts import Array


def mean_and_error(values: Array) -> tuple[Array, Array]:
    """The mean over the first axis and its standard error, which is 0 for one run."""
    runs = len(values)
    return values.mean(axis=0), values.std(axis=0, ddof=min(1, runs - 1)) / np.sqrt(runs)


def interquartile_mean(values: Array, axis: int = -1) -> Array:
    from scipy.stats import trim_mean

    return trim_mean(values, 0.25, axis=axis)


def with_interval(statistic: Callable[..., Array], *samples: Array) -> tuple[float, float, float]:
    """A statistic of paired samples, which takes `axis`, and its 95% percentile-bootstrap interval."""
    from scipy.stats import bootstrap

    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(*samples, axis=-1))
        if len(samples[0]) < 2:
            return value, value, value
        found = bootstrap(
            samples, statistic, paired=True, vectorized=True, method="percentile", n_resamples=2000, rng=0
        )
    return value, float(found.confidence_interval.low), float(found.confidence_interval.high)


def ratio_of_means(top: Array, bottom: Array, axis: int = -1) -> Array:
    return top.mean(axis) / bottom.mean(axis)


def written(estimate: tuple[float, float, float], digits: int = 3) -> str:
    value, low, high = (np.format_float_positional(x, digits, fractional=False, trim="-") for x in estimate)
    return f"{value} [{low}, {high}]"
