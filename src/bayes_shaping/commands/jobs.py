"""One Hydra job: train, write the results, draw them and log them."""

import contextlib
import os
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from bayes_shaping.commands.config import read_job, section
from bayes_shaping.commands.reporting import EXPECTED, explain, short_errors
from bayes_shaping.errors import InputError
from bayes_shaping.job import Trainer, cores
from bayes_shaping.results import console
from bayes_shaping.results.result import CURVES, SUMMARY, Result, collect, load, read_summary, refuse_to_overwrite
from bayes_shaping.results.tracking import Logger


@dataclass(frozen=True)
class Outcome:
    error: str | None = None
    logged: str | None = None


def run_job(config: DictConfig, command: str) -> Outcome:
    hydra = HydraConfig.get()
    directory = Path(hydra.runtime.output_dir)
    if hydra.mode != RunMode.MULTIRUN:
        with short_errors():  # before Hydra adds its own lines
            result, logged = _run(config, command, directory, None, 1)
        announce(result, directory, logged)
        return Outcome()
    try:
        group = config.experiment.name if "experiment" in config else Path(hydra.sweep.dir).name
        result, logged = _run(config, command, directory, group, *share_of_machine(hydra.launcher))
    except Exception as error:  # the other jobs go on
        if not isinstance(error, EXPECTED):
            traceback.print_exc()
        print(f"{directory.name}: failed: {explain(error)}", flush=True)
        return Outcome(error=explain(error))
    print(f"{directory.name}: mean {result.summary['score']} {console.estimate(result.curves().mean(1))}", flush=True)
    return Outcome(logged=logged)


def share_of_machine(launcher: Any) -> tuple[int, int | None]:
    """How many jobs a launcher runs at once, and the threads that leaves for each."""
    if "n_jobs" in launcher:
        processes = launcher.n_jobs if launcher.n_jobs > 0 else max(1, cores() + 1 + launcher.n_jobs)
        return processes, max(1, cores() // processes)
    if "cpus_per_task" in launcher:
        threads = launcher.cpus_per_task or 1
        return launcher.get("array_parallelism") or max(1, cores() // threads), threads
    return 1, None


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


def _run(
    config: DictConfig, command: str, directory: Path, sweep: str | None, processes: int, threads: int | None = None
) -> tuple[Result, str | None]:
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove_if_empty, directory)
        job, logger = read_job(config), Logger.read(section(config, "logger"), "logger")
        job, fingerprint = job.model_copy(update={"threads": job.threads or threads}), job.fingerprint()
        try:
            cleanup.enter_context(filelock.FileLock(directory / ".lock", blocking=False))
        except filelock.Timeout:
            raise InputError(f"Another command is writing to {directory}.") from None
        if sweep is None:
            refuse_to_overwrite(directory)
        result = _resume(directory, fingerprint)
        if result is None:
            task = cleanup.enter_context(contextlib.closing(job.domain.open(job.protocol)))
            result = train_and_write(Trainer(job, task), command, directory, sweep is None, fingerprint)
        return result, finish(result, directory, logger, sweep, processes)


def finish(result: Result, directory: Path, logger: Logger, sweep: str | None, processes: int) -> str | None:
    if not (directory / CURVES).exists():
        result.plot(directory / CURVES)
    return logger.log(result, directory, sweep, processes)


def announce(result: Result, directory: Path, logged: str | None) -> None:
    console.print_result(result)
    print(f"Results: {shown(directory)} (episodes.csv, summary.json, curves.png, agents)")
    if logged:
        print(logged)


def _resume(directory: Path, fingerprint: str) -> Result | None:
    if not (directory / SUMMARY).exists():
        return None
    summary = read_summary(directory)
    if summary["fingerprint"] != fingerprint:
        raise InputError(f"{directory} holds results of other settings, which are never overwritten.")
    return load(directory) if summary["complete"] else None


def train_and_write(trainer: Trainer, command: str, directory: Path, keep_bar: bool, fingerprint: str = "") -> Result:
    job = trainer.job
    try:
        with console.progress_bar(
            f"{job.learner.name} on {trainer.task.name}", job.runs * job.episodes, keep_bar
        ) as bar:
            trainer.train(bar)
    except BaseException:
        if trainer.finished:
            collect(trainer, command, fingerprint).write(directory)
            print(f"{len(trainer.finished)} finished runs are in {shown(directory)}.", file=sys.stderr)
        raise
    result = collect(trainer, command, fingerprint)
    (directory / CURVES).unlink(missing_ok=True)
    result.write(directory)
    return result


def _remove_if_empty(directory: Path) -> None:
    with contextlib.suppress(OSError):
        directory.rmdir()
