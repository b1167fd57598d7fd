"""Turns the results of runs into the columns and the summary of a job."""

import functools
import importlib.metadata
import itertools
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.experts.saved import SavedAgent
from bayes_shaping.persistence.state import from_array
from bayes_shaping.results.events import EventRow
from bayes_shaping.results.summary import Summary
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.checkpoints import RunResult
from bayes_shaping.training.episode_log import SCORES, TEST_COLUMNS
from bayes_shaping.training.job import Job
from bayes_shaping.training.trainer import Trainer

WHOLE = ("seed", "episode", "step", "advised", "train_steps", "test_steps")


def header_of(trainer: Trainer, command: str, fingerprint: str = "") -> dict[str, Any]:
    """All that `collect` needs to know of a job, as JSON."""
    runner = trainer.runner
    names = runner.potentials.names, runner.advisers.names
    return header_for(trainer.job, trainer.task, *names, runner.about_agents, command, fingerprint)


def header_for(
    job: Job,
    task: Task,
    potentials: list[str],
    advisers: list[str],
    agent: dict[str, Any],
    command: str,
    fingerprint: str,
) -> dict[str, Any]:
    return {
        "summary": {
            "command": command,
            "versions": _versions(),
            "condition": {**job.describe(), "domain": task.name},
            "episodes": job.episodes,
            "steps": job.steps,
            "score": job.domain.score,
            "experts": list(job.expert),
            "fingerprint": fingerprint,
            "settings": job.settings(),
        },
        "reports": job.posterior.reports,
        "potentials": potentials,
        "advisers": advisers,
        "agent": agent,
        "cap": task.max_steps if task.is_capped else None,
    }


def collect(
    header: dict[str, Any], run_results: Mapping[int, RunResult], seconds: float
) -> tuple[dict[str, Array], dict[str, Any], dict[int, SavedAgent], dict[str, Array], list[EventRow]]:
    """The fields of a `Result`."""
    runs = [run_result for _, run_result in sorted(run_results.items())]
    lengths = [len(run.rows) for run in runs]
    table = np.concatenate([run.rows.T for run in runs], axis=1)
    columns = {
        "seed": np.repeat([run.seed for run in runs], lengths),
        "episode": np.concatenate([np.arange(1, length + 1) for length in lengths]),
        **dict(zip(SCORES, table, strict=False)),
    }
    reported = len(SCORES) + len(header["reports"]) * len(header["potentials"]) + 2 * len(header["advisers"])
    if len(table) > reported + 1:
        columns["advised"] = table[-2]
    if len(table) > reported:  # an unfinished job of format 2 has no such column
        columns["step"] = table[-1]
    columns = with_whole_numbers(columns | _expert_columns(header, table[len(SCORES) : reported]))
    tests = _tests(runs)
    events = _events(runs)
    finished = [run.finished for run in runs]
    lasts = (np.cumsum(lengths) - 1)[finished if any(finished) else slice(None)]
    spans = np.mean([run.arrays["spans"] for run in runs], axis=0)
    summary = {
        "format_version": Summary.version,
        "complete": sum(finished) == header["summary"]["settings"]["runs"],
        "runs": len(runs),
        "unfinished": [run.seed for run in runs if not run.finished],
        "rows": sum(lengths),
        "tests": len(tests["seed"]),
        "events": len(events),
        "env_steps": sum(run.env_steps for run in runs),
        "gradient_steps": sum(run.gradient_steps for run in runs),
        "train_seconds": seconds,
        "final": {name: _finite(columns[name][lasts].mean()) for name in list(columns)[2:]},
        "spans": dict(zip(header["potentials"], np.nan_to_num(spans).tolist(), strict=True)),
        "notes": _notes(header, columns, runs),
        **header["summary"],
        "episodes": header["summary"]["episodes"] or max(lengths),
    }
    if runs[0].regions:
        summary["regions"] = [run.regions for run in runs]
    agents = {run.seed: SavedAgent({**header["agent"], "seed": run.seed}, run.agent) for run in runs}
    return columns, summary, agents, tests, events


def _events(runs: list[RunResult]) -> list[EventRow]:
    logged = [run for run in runs if "events" in run.arrays]
    return [EventRow(run.seed, *event) for run in logged for event in from_array(run.arrays["events"])]


def _tests(runs: list[RunResult]) -> dict[str, Array]:
    logs = [run.arrays.get("tests", np.zeros((0, len(TEST_COLUMNS)))) for run in runs]
    seeds = np.repeat([run.seed for run in runs], [len(log) for log in logs])
    return with_whole_numbers({"seed": seeds, **dict(zip(TEST_COLUMNS, np.concatenate(logs).T, strict=True))})


def with_whole_numbers(columns: dict[str, Array]) -> dict[str, Array]:
    """A column with empty cells stays real."""
    whole = [name for name in WHOLE if name in columns and not np.isnan(columns[name]).any()]
    return columns | {name: columns[name].astype(np.int64) for name in whole}


def _notes(header: dict[str, Any], columns: dict[str, Array], runs: list[RunResult]) -> list[str]:
    notes = []
    cap = header["cap"]
    if cap and (cut := np.sum([columns["train_steps"] == cap, columns["test_steps"] == cap])):
        notes.append(f"The task has no time limit, so {cut:,} episodes were cut at {cap:,} steps. max_steps sets this.")
    if np.isnan(columns["train_return"]).any():
        notes.append("The budget ran out before a training episode ended. Raise steps, or lower learner.copies.")
    if any(run.finished and not run.gradient_steps and "q" not in run.agent for run in runs):
        notes.append("The network was never trained: there were too few steps. Raise episodes, or lower learner.batch.")
    return notes


def _expert_columns(header: dict[str, Any], reported: Array) -> dict[str, Array]:
    """The columns for each expert. Potentials and advice on actions share the weight by their highest trust."""
    kinds = header["reports"]
    potentials = header["potentials"]
    advisers = header["advisers"]
    of_potentials, weights, trust = np.split(reported, len(kinds) * len(potentials) + np.array([0, len(advisers)]))
    states = dict(zip(kinds, np.split(of_potentials, len(kinds)), strict=True))
    if potentials and advisers:
        both = trust.max(0) + (states["trust"].max(0) if "trust" in states else 1.0)
        share = trust.max(0) / np.where(both > 0, both, 1.0)
        apart = states["weight"].sum(0) + weights.sum(0) > 1 + 1e-9  # a tilt has weighed them together already
        states["weight"] = states["weight"] * np.where(apart, 1 - share, 1)
        weights = weights * np.where(apart, share, 1)
    found = {(kind, name): row for kind in kinds for name, row in zip(potentials, states[kind], strict=True)}
    for kind, rows in {"weight": weights, "trust": trust}.items():
        found |= {(kind, name): row for name, row in zip(advisers, rows, strict=True)}
    wanted = itertools.product(dict.fromkeys([*kinds, "trust"]), header["summary"]["experts"])
    return {f"{kind}_{name}": found[kind, name] for kind, name in wanted if (kind, name) in found}


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


@functools.cache
def _versions() -> dict[str, str]:
    names = ("bayes-shaping", "numpy", "numba", "gymnasium", "torch", "hydra-core")
    return {"python": platform.python_version(), **{name: importlib.metadata.version(name) for name in names}}
