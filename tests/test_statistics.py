"""The summaries behind every published interval, against answers known without them."""

import numpy as np
import pytest
from scipy import stats

from bayes_shaping.experiments.intervals import across_tasks, interquartile_mean, ratio_of_means, with_interval, written
from bayes_shaping.results.statistics import mean_and_error


def test_the_mean_and_its_standard_error():
    mean, error = mean_and_error(np.array([[1.0, 5.0], [2.0, 5.0], [6.0, 5.0]]))
    assert mean.tolist() == [3, 5] and error == pytest.approx([(7 / 3) ** 0.5, 0])
    assert mean_and_error(np.array([[4.0]]))[1].tolist() == [0]


def test_the_interquartile_mean_drops_a_quarter_at_each_end():
    assert interquartile_mean(np.array([1000.0, 2, 3, -50, 10, 5, 1, 20])) == 5


def test_the_interval_of_a_share_is_the_binomial_one():
    value, *interval = with_interval(np.mean, 1.0 * (np.arange(400) < 120))
    assert value == 0.3
    assert interval == pytest.approx(np.array(stats.binom.interval(0.95, 400, 0.3)) / 400, abs=0.004)
    assert interval != pytest.approx(np.array(stats.binom.interval(0.90, 400, 0.3)) / 400, abs=0.004)


def test_intervals_cover_the_true_mean_and_not_a_false_one():
    samples = np.random.default_rng(0).normal(size=(300, 50))
    _, low, high = np.transpose([with_interval(np.mean, sample) for sample in samples])
    assert 0.91 < ((low < 0) & (high > 0)).mean() < 0.98
    assert ((low < 0.5) & (high > 0.5)).mean() < 0.15


def test_runs_are_resampled_in_pairs():
    bottom = np.arange(1.0, 21.0)
    assert with_interval(ratio_of_means, 3 * bottom, bottom) == pytest.approx((3, 3, 3))
    _, low, high = with_interval(ratio_of_means, 3 * bottom[::-1], bottom)
    assert low < 2.5 and high > 3.5


def test_one_run_has_no_interval():
    assert with_interval(np.mean, np.array([7.0])) == (7, 7, 7)


def test_every_task_counts_equally_whatever_its_runs():
    tasks = [np.full(500, -9.0), np.full(3, 1.0), np.full(40, 2.0), np.full(7, 90.0)]
    assert across_tasks(tasks) == (1.5, 1.5, 1.5)


def test_runs_are_resampled_within_tasks():
    rng = np.random.default_rng(0)
    near, far = rng.normal(0, 1, 200), rng.normal(100, 2, 300)
    value, low, high = across_tasks([near, far], lambda tasks: tasks[0].mean(-1) + tasks[1].mean(-1))
    assert value == pytest.approx(near.mean() + far.mean())
    assert (high - low) / 2 == pytest.approx(1.96 * np.hypot(stats.sem(near), stats.sem(far)), rel=0.08)


def test_an_estimate_is_written_to_three_digits():
    assert written((0.012345, -1.5, 1234.5)) == "0.0123 [-1.5, 1230]"
