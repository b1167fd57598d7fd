"""Bootstrap intervals over runs."""

from collections.abc import Callable

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.results.statistics import final_scores

Estimate = tuple[float, float, float]  # a value and its interval
RESAMPLES = 2000


def interquartile_mean(values: Array, axis: int = -1) -> Array:
    from scipy.stats import trim_mean

    return trim_mean(values, 0.25, axis=axis)


def with_interval(statistic: Callable[..., Array], *samples: Array) -> Estimate:
    """A statistic of paired samples, which takes `axis`, and its 95% percentile-bootstrap interval."""
    from scipy.stats import bootstrap

    with np.errstate(divide="ignore", invalid="ignore"):
        value = float(statistic(*samples, axis=-1))
        if len(samples[0]) < 2:
            return value, value, value
        found = bootstrap(
            samples, statistic, paired=True, vectorized=True, method="percentile", n_resamples=RESAMPLES, rng=0
        )
    return value, float(found.confidence_interval.low), float(found.confidence_interval.high)


def across_tasks(samples: list[Array], statistic: Callable[[list[Array]], Array] | None = None) -> Estimate:
    """A statistic of each task's runs, with an interval from resampling within tasks (Agarwal and others 2021).

    The default is the interquartile mean of all runs, in which every task counts equally.
    """
    rng = np.random.default_rng(0)
    statistic = statistic or _pooled_interquartile_mean
    resampled = statistic([rng.choice(sample, (RESAMPLES, len(sample))) for sample in samples])
    low, high = np.percentile(resampled, [2.5, 97.5])
    return float(statistic(samples)), float(low), float(high)


def _pooled_interquartile_mean(samples: list[Array]) -> Array:
    # Each task is represented by the same number of its quantiles.
    levels = (np.arange(40) + 0.5) / 40
    quantiles = [np.sort(sample)[..., (levels * sample.shape[-1]).astype(int)] for sample in samples]
    return interquartile_mean(np.concatenate(quantiles, axis=-1))


def regret_ratio(ours: list[Array], theirs: list[Array]) -> Estimate:
    """The geometric mean over tasks, from each task's regrets in paired runs."""

    def geometric_mean(chosen: list[Array]) -> Array:
        means = [(a[runs].mean(-1), b[runs].mean(-1)) for a, b, runs in zip(ours, theirs, chosen, strict=True)]
        top, bottom = np.log(np.maximum(means, 1e-9)).mean(0)
        return np.exp(top - bottom)

    return across_tasks([np.arange(len(runs)) for runs in ours], geometric_mean)


def change_in_final(ours: Array, theirs: Array, scale: float) -> str:
    """From the curves of paired runs, as a share of `scale`."""
    change = with_interval(np.mean, (final_scores(ours) - final_scores(theirs)) / scale)
    return "{:+.0%} [{:+.0%}, {:+.0%}]".format(*change)


def ratio_of_means(top: Array, bottom: Array, axis: int = -1) -> Array:
    return top.mean(axis) / bottom.mean(axis)


def written(estimate: Estimate, digits: int = 3) -> str:
    value, low, high = (np.format_float_positional(x, digits, fractional=False, trim="-") for x in estimate)
    return f"{value} [{low}, {high}]"
