"""The rows that W&B is sent."""

import math
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.results.result import STRETCHES, Result
from bayes_shaping.results.statistics import mean_and_error

Row = dict[str, float]

# W&B asks for under 100,000 points a metric.
MOST_POINTS = {"offline": 10_000, "online": 1_000}
MOST_METRICS = 1_000
LIVE_SEEDS, POINTS_A_SEED = 10, 50  # half a minute's calls, which leaves the other half for the means


def panel_of(domain: str, learner: str) -> str:
    return f"{domain}-{learner}/"


def history(result: Result, ends: Array, after: int = 0) -> list[Row]:
    """A row for each span of points up to one of `ends`: means over runs, and their errors under `se/`."""
    if not len(ends):
        return []
    (axis, unit) = result.axis
    tests = result.measured("test_return")
    tested: Any = ~np.isnan(tests).all(axis=0)
    points = _shown(np.where(tested, 0.0, np.nan), ends, after)
    metrics = {axis: np.round(unit * points).astype(int)}
    names = [name for name in result.columns if name not in ("seed", "episode", "step")]
    for name in names[:MOST_METRICS]:
        metrics[name], error = mean_and_error(result.curves(name)[:, points - 1])
        if name.startswith("test_"):
            metrics[name], error = np.where(tested[points - 1], [metrics[name], error], np.nan)
        if result.summary["runs"] > 1:
            metrics[f"se/{name}"] = error
    # A workspace's panels cannot filter runs, so the paper's cells repeat their metrics under their own names.
    condition = result.summary["condition"]
    experts = result.summary["experts"]
    if condition["protocol"] == "paper":
        panel = panel_of(condition["domain"], condition["learner"])
        repeated = ["test_steps", *(f"weight_{name}" for name in experts if 1 < len(experts) <= 5)]
        metrics |= {panel + name: metrics[name] for name in repeated}
    rows = zip(*(values.tolist() for values in metrics.values()), strict=True)
    return [{key: cell for key, cell in zip(metrics, row, strict=True) if not math.isnan(cell)} for row in rows]


def live_rows(result: Result, reached: dict[str, int]) -> list[tuple[str, Row]]:
    """The new rows of an unfinished job, each with its step metric. Means must wait until every run has ended."""
    if not len(result.columns["episode"]):
        return []
    name, unit = result.axis
    planned = STRETCHES if name == "step" else result.summary["episodes"]
    if result.summary["settings"]["runs"] == 1:
        ends = spaced(1, planned, MOST_POINTS["online"])
        ends = ends[ends <= result.curves().shape[1]]
        return [(name, row) for row in history(result, ends, round(reached[name] / unit))]
    ends = spaced(1, planned, POINTS_A_SEED)
    rows = []
    for seed, (axis, key) in seed_metrics(result).items():
        scores = result.measured(seed=seed).ravel()
        for point in _shown(scores, ends[ends <= len(scores)], round(reached[axis] / unit)).tolist():
            if not math.isnan(scores[point - 1]):
                rows.append((axis, {axis: round(unit * point), key: float(scores[point - 1])}))
    return rows


def spaced(first: int, last: int, most: int) -> Array:
    """Evenly spaced episodes, which end with the last."""
    count = min(most, max(0, last - first + 1))
    return np.linspace(last, first, count)[::-1].round().astype(int)


def _shown(scores: Array, ends: Array, after: int) -> Array:
    """The episode that stands for each stretch: its last with a score, so that thinning does not miss rare tests."""
    scored = np.maximum.accumulate(np.where(np.isnan(scores), 0, np.arange(1, len(scores) + 1)))[ends - 1]
    starts = np.append(0, ends)[:-1]
    episodes = np.where(scored > starts, scored, ends)
    return episodes[episodes > after]


def seed_metrics(result: Result) -> dict[int, tuple[str, str]]:
    """The step metric and the key of each seed that has a curve of its own."""
    first = result.summary["settings"]["seed"]
    runs = result.summary["settings"]["runs"]
    seeds = range(first, first + min(runs, LIVE_SEEDS)) if runs > 1 else []
    return {seed: (f"seed_{result.axis[0]}/{seed}", f"seed_{result.summary['score']}/{seed}") for seed in seeds}
