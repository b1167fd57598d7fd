"""One Hydra job: train, write the results, draw them and log them."""

import contextlib
import os
import shlex
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from bayes_shaping.commands.launchers import Outcome, threads_for_each_job
from bayes_shaping.commands.overrides import job_of
from bayes_shaping.commands.reporting import EXPECTED, explain, short_errors, short_warnings
from bayes_shaping.errors import caution
from bayes_shaping.results import console
from bayes_shaping.results.folder import UNCHECKED, Folder, claim
from bayes_shaping.results.result import Result
from bayes_shaping.results.tracking import Logger, Tracker
from bayes_shaping.settings.config import section
from bayes_shaping.training.interruptions import every

LIVE_SECONDS = 5  # between updates of W&B


def run_job(config: DictConfig, command: str) -> Outcome:
    hydra = HydraConfig.get()
    directory = Path(hydra.runtime.output_dir)
    with contextlib.chdir(hydra.runtime.cwd):  # the user's paths start there, even under hydra.job.chdir
        if hydra.mode != RunMode.MULTIRUN:
            with short_errors():  # before Hydra adds its own lines
                result, outcome = _run(config, command, directory, None, None)
            if outcome.reused:
                print(f"This job was already finished. {UNCHECKED}\n")
            announce(result, directory, outcome.logged)
            return outcome
        try:
            group = config.experiment.name if "experiment" in config else Path(hydra.sweep.dir).name
            with short_warnings():
                result, outcome = _run(config, command, directory, group, threads_for_each_job(hydra.launcher))
        except Exception as error:  # the other jobs go on
            if not (isinstance(error, EXPECTED) or type(error).__module__.startswith("submitit")):
                traceback.print_exc()
            print(f"{directory.name}: failed: {explain(error)}", flush=True)
            return Outcome(error=explain(error))
    print(f"{directory.name}: mean {result.summary['score']} {console.estimate(result.curves().mean(1))}", flush=True)
    return outcome


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else str(path)


def _run(
    config: DictConfig, command: str, directory: Path, sweep: str | None, threads: int | None
) -> tuple[Result, Outcome]:
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(_remove_if_empty, directory)
        job = job_of(config)
        logger = Logger.read(section(config, "logger"), "logger")
        job = job.model_copy(update={"threads": job.threads or threads})
        folder = cleanup.enter_context(claim(directory, job))
        tracker = cleanup.enter_context(logger.track(directory, sweep))
        result = folder.run(command, watch=lambda folder: in_view(folder, tracker, keep_bar=sweep is None))
        for note in result.summary["notes"]:
            caution(note)
        return result, Outcome(logged=tracker.finish(result), reused=folder.is_finished)


@contextlib.contextmanager
def in_view(folder: Folder, tracker: Tracker, keep_bar: bool) -> Iterator[None]:
    """Shows training as a progress bar, and as live curves in W&B."""
    job, trainer = folder.job, folder.trainer
    title = f"{job.learner.name} on {trainer.task.name}"
    total = job.runs * (job.episodes or job.steps or 0)
    unit = "episodes" if job.episodes else "steps"

    def show_in_wandb() -> None:
        if trainer.run_results:
            tracker.update(folder.result_so_far)

    try:
        with console.progress_bar(title, total, trainer.budget_spent, keep_bar, unit):  # noqa: SIM117
            with every(LIVE_SECONDS, show_in_wandb):
                yield
    except BaseException as error:
        if trainer.run_results:
            print(_what_is_kept(folder), file=sys.stderr)
        if trainer.run_results and keep_bar and isinstance(error, KeyboardInterrupt):
            print(
                f"To go on, repeat the command with hydra.run.dir={shlex.quote(shown(folder.directory))}",
                file=sys.stderr,
            )
        raise


def _what_is_kept(folder: Folder) -> str:
    if folder.kept_in == folder.directory:
        return f"The episodes and agents so far are in {shown(folder.directory)}."
    if folder.kept_in:
        return f"The episodes and agents so far are only in the checkpoint of {shown(folder.directory)}."
    earlier = f" {shown(folder.directory)} holds an earlier checkpoint." if folder.checkpoints.holds_work() else ""
    return f"The episodes and agents so far were not saved.{earlier}"


def announce(result: Result, directory: Path, logged: str | None) -> None:
    console.print_result(result)
    events = "events.csv, " if result.event_rows else ""
    print(f"Results: {shown(directory)} (episodes.csv, {events}summary.json, curves.png, agents)")
    if logged:
        print(logged)


def _remove_if_empty(directory: Path) -> None:
    """Hydra makes the folder before the settings are checked."""
    with contextlib.suppress(OSError):
        directory.rmdir()
