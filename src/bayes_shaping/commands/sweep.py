"""A Hydra sweep that resumes, outlives its failed jobs, and ends by drawing its figure."""

import itertools
import re
import shlex
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from bayes_shaping.commands.jobs import shown
from bayes_shaping.commands.launchers import failures_of, launch
from bayes_shaping.commands.overrides import job_of
from bayes_shaping.commands.reporting import explain
from bayes_shaping.errors import InputError
from bayes_shaping.experiments.base import Experiment
from bayes_shaping.experiments.manifest import report, write_manifest
from bayes_shaping.results import console
from bayes_shaping.results.kinds import refuse_other_kinds
from bayes_shaping.settings.config import section
from bayes_shaping.training.processes.pool import shared_pool


def run_sweep(sweeper: Any, arguments: list[str]) -> None:
    config, loader = sweeper.config, sweeper.hydra_context.config_loader
    settings = section(config, "experiment") if "experiment" in config else {"name": "comparison"}
    directory = Path(config.hydra.sweep.dir)
    refuse_other_kinds(directory, "sweep")
    conditions = Experiment.read(settings, "experiment").conditions(directory)
    parser = OverridesParser.create(config_loader=loader)
    own = [f"{key}={values}" for key, values in (sweeper.params or {}).items()]
    combinations = _combinations(parser.parse_overrides(own + arguments))
    shared = set.intersection(*map(set, combinations))
    jobs: dict[str, tuple[str, list[str]]] = {}
    entries = []
    failures = []
    planned = list(itertools.product(combinations, conditions))
    for combination, condition in console.tracked(planned, "Checking the jobs"):
        name = " ".join([*condition.labels.values(), *(item for item in combination if item not in shared)])
        overrides = [*condition.overrides, *combination]
        try:
            job = job_of(loader.load_sweep_config(config, overrides))
            fingerprint = job.fingerprint()
        except InputError as error:
            failures.append((name, explain(error)))
            continue
        # The folder is named after the settings, so a changed setting finds nothing to reuse.
        folder = re.sub(r"[^\w+-]+", "_", "-".join(job.describe().values()), flags=re.ASCII)[:80] + f"-{fingerprint}"
        jobs.setdefault(fingerprint, (name, [*overrides, f"hydra.job.name='{folder}'"]))
        entries.append({"fingerprint": fingerprint, "labels": condition.labels})
    if jobs:
        manifest = write_manifest(directory, settings, entries)
        failures += _launch(sweeper, list(jobs.values()), directory)
        try:
            for path in report(manifest):
                print(f"Wrote {shown(path)}")
        except OSError:
            if not failures:  # otherwise they have the same cause, and matter more
                raise
    if failures:
        raise InputError(_list_failures(failures, len(jobs)))


def _combinations(overrides: list[Override]) -> list[tuple[str, ...]]:
    """Of all the swept values. A later override of a key replaces an earlier one."""
    choices = {}
    for override in overrides:
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise InputError(f"A sweep takes a list or a range of values, and not {override.input_line}.")
        key = override.get_key_element()
        is_swept = override.is_sweep_override()
        values = override.sweep_string_iterator() if is_swept else [override.get_value_element_as_str()]
        choices[key] = [f"{key}={value}" for value in values]
    return list(itertools.product(*choices.values()))


def _launch(sweeper: Any, jobs: list[tuple[str, list[str]]], directory: Path) -> list[tuple[str, str]]:
    print(f"{len(jobs)} jobs. To resume them, repeat the command with hydra.sweep.dir={shlex.quote(shown(directory))}")
    with shared_pool():
        outcomes = launch(sweeper.launcher, [overrides for _, overrides in jobs], sweeper.max_batch_size)
    logged = [outcome.logged for outcome in outcomes if outcome.logged]
    if reused := sum(outcome.reused for outcome in outcomes):
        print(
            f"Reused {reused} of {len(jobs)} jobs, whose settings and code are unchanged. "
            "Data files that your code reads were not checked."
        )
    runs = f"wandb sync {shlex.quote(shown(directory))}/*/wandb/offline-run-*"
    for line in dict.fromkeys(
        re.sub(r"/runs/\w+$", "", re.sub("wandb sync .*", lambda _: runs, line)) for line in logged
    ):
        print(line)
    return failures_of([name for name, _ in jobs], outcomes)


def _list_failures(failures: list[tuple[str, str]], launched: int) -> str:
    causes = {cause for _, cause in failures}
    if not launched and len(causes) == 1:
        return causes.pop()
    return f"{len(failures)} of the jobs failed.\n" + "\n".join(f"  {name}: {cause}" for name, cause in failures)
