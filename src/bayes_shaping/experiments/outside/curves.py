"""The curves behind the tables. They are kept in one small file, so that a task can be run again without the others."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.experiments.base import Finding
from bayes_shaping.experiments.outside.rows import STOCK
from bayes_shaping.persistence import storage
from bayes_shaping.results.result import Result

MOST_BYTES = 10**8
# A test episode that ends early with more than this has landed.
LANDED_BARE, LANDED_STOCK = -100.0, 100.0

# `test` and, for the lander, `landed` are [run, point]. `steps` is those between points, or 0 if points are episodes.
Measured = dict[str, Array]
Suite = dict[str, dict[str, Measured]]  # by task, then by kind of advice


def gather(findings: list[Finding], earlier: Path | None) -> Suite:
    """The curves of the finished jobs, and those in `earlier` for every other condition."""
    suite: Suite = defaultdict(lambda: defaultdict(dict))
    for key, values in (storage.read_arrays(earlier, MOST_BYTES) if earlier else {}).items():
        if key.count("/") != 2:
            raise storage.damaged(str(earlier), "it does not hold curves of the outside tasks")
        task, kind, name = key.split("/")
        suite[task][kind][name] = values
    for finding in findings:
        task = finding.label("task")
        kind = finding.label("advice")
        result = finding.result
        if result.summary["complete"]:
            axis, unit = result.axis
            suite[task][kind] = {"test": result.curves(), "steps": np.array(unit if axis == "step" else 0)}
            if task.startswith("lander"):
                suite[task][kind]["landed"] = _landed(result, LANDED_STOCK if kind == STOCK else LANDED_BARE)
    return suite


def keep(suite: Suite, path: Path) -> Path:
    arrays = {
        f"{task}/{kind}/{name}": values
        for task, kinds in suite.items()
        for kind, curves in kinds.items()
        for name, values in curves.items()
    }
    with storage.replacing(path) as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
    return path


def _landed(result: Result, least: float) -> Array:
    """The test curve, had each landing scored 1 and all else 0."""
    name = "test_columns" if result.summary["tests"] else "columns"
    columns = getattr(result, name)
    steps = columns["test_steps"]
    returns = columns["test_return"]
    ended = steps < result.summary["settings"]["domain"]["max_steps"]
    landed = np.where(np.isnan(returns), np.nan, ended & (returns > least))
    return replace(result, **{name: columns | {"test_return": landed}}).curves("test_return")
