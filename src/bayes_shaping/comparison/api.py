"""Comparing advice from Python, without Hydra."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayes_shaping.api import make_job
from bayes_shaping.comparison.design import Subset, with_experts
from bayes_shaping.comparison.rounds import Budget
from bayes_shaping.comparison.running import Comparer, Comparison
from bayes_shaping.comparison.worker import Worker
from bayes_shaping.experts.kinds import Experts
from bayes_shaping.settings.base import Choice
from bayes_shaping.training.job import Job

COMMAND = "bayes_shaping.compare"


def compare(
    task: Any,
    experts: Experts = None,
    learner: Choice | None = None,
    *,
    runs: int = 192,
    minutes: float | None = 5,
    tolerance: float = 0.005,
    output: str | Path | None = None,
    **settings: Any,
) -> Comparison:
    """Train with the advice and without it, and say whether it helps and which of it to keep.

    `task`, `experts`, `learner` and any other `settings` are those of `train`.

    Args:
        runs: The most runs of each subset of the experts.
        minutes: No round of runs begins that is expected to end after this, except the first. None for no limit.
            If a round will overrun, a warning says so as soon as its pace is known.
        tolerance: An effect is not pursued once it is known to be under this share of the learning curves' range.
        output: A folder for the results. Without one, nothing is written. The same call on the same folder
            goes on from where it stopped, also with a larger budget.
    """
    budget = Budget.read({"runs": runs, "minutes": minutes, "tolerance": tolerance})
    job = make_job(task, experts, learner, **settings)
    with Comparer(Worker(job, None if output is None else Path(output), COMMAND), budget) as comparer:
        return comparer.run(lambda keep: _call(job, keep, task, experts, {"learner": learner, **settings}))


def _call(job: Job, keep: Subset, task: Any, experts: Experts, settings: dict[str, Any]) -> str:
    """The call of `train` with these experts. What has no literal is written as the argument's name."""
    kept = with_experts(job, keep)
    if kept.posterior is not job.posterior:
        given = settings.get("posterior")
        changes = given if isinstance(given, Mapping) else {"name": job.posterior.name}
        settings = {**settings, "posterior": {**changes, "prior": kept.settings()["posterior"]["prior"]}}
    if isinstance(experts, Mapping):
        chosen = "{" + ", ".join(f"{name!r}: experts[{name!r}]" for name in kept.expert) + "}"
    else:
        chosen = repr(list(kept.expert))
    rest = [f"{key}={_written(value, key)}" for key, value in settings.items() if value is not None]
    return f"bayes_shaping.train({', '.join([_written(task, 'task'), chosen, *rest])})"


def _written(value: Any, name: str) -> str:
    return repr(value) if _is_literal(value) else name


def _is_literal(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_literal(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return value is None or type(value) in (str, int, float, bool)
