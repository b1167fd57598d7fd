"""The folder and the W&B run of one call of `learn`."""

import contextlib
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping.errors import InputError, caution
from bayes_shaping.results.collecting import collect
from bayes_shaping.results.kinds import refuse_other_kinds
from bayes_shaping.results.result import AGENTS, CURVES, EPISODES, SUMMARY, Result, fingerprint_of, load, locked
from bayes_shaping.results.tracking import Logger, WandbTracker
from bayes_shaping.training.checkpoints import FOLDER, Checkpoints, RunResult, Throttle
from bayes_shaping.training.episode_log import TRAIN_RETURN, EpisodeLog
from bayes_shaping.training.interruptions import every

LIVE_SECONDS = 5  # between updates of W&B
Snapshot = tuple[RunResult, float]  # and the seconds of training


def result_of(header: dict[str, Any], run_result: RunResult, seconds: float) -> Result:
    return Result(*collect(header, {run_result.seed: run_result}, seconds))


def _make_room(directory: Path, fingerprint: str, episode_log: EpisodeLog) -> None:
    """Only results that this training goes on from are ever replaced."""
    has_summary = Checkpoints(directory).holds_work() or (directory / SUMMARY).exists()
    if not (has_summary or (directory / EPISODES).exists()):
        return
    if not (has_summary and fingerprint_of(directory) == fingerprint):
        raise InputError(
            f"{directory} already holds results, which are never overwritten. Choose another folder, "
            "or go on from that training with resume=."
        )
    held = load(directory)
    returns = held.columns["train_return"]
    steps = held.summary["env_steps"]
    ours = episode_log.table.rows()[: len(returns), TRAIN_RETURN]
    if steps <= episode_log.steps and np.array_equal(returns, ours):
        return
    if held.summary["complete"]:
        raise InputError(
            f"{directory} holds episodes that came after this checkpoint, and results are never overwritten. "
            "Choose another folder, or resume from the end of that training."
        )
    # A training that was killed has nearly always run past its last checkpoint, and must be able to go on.
    directory = directory.resolve()
    names = (directory.with_name(f"{directory.name}-interrupted-{number}") for number in itertools.count(1))
    aside = next(name for name in names if not name.exists())
    aside.mkdir()
    for name in (SUMMARY, EPISODES, CURVES, AGENTS, FOLDER, "wandb"):
        with contextlib.suppress(FileNotFoundError):
            (directory / name).rename(aside / name)
    caution(f"The interrupted training had run past this checkpoint. Its results are now in {aside}.")


class Output:
    """It holds the folder's lock until `cleanup` is closed."""

    def __init__(
        self,
        directory: Path,
        header: dict[str, Any],
        episode_log: EpisodeLog,
        logger: Logger,
        cleanup: contextlib.ExitStack,
    ) -> None:
        cleanup.enter_context(locked(directory))
        refuse_other_kinds(directory, "job")
        _make_room(directory, header["summary"]["fingerprint"], episode_log)
        self.directory = directory
        self.header = header
        self.checkpoints = Checkpoints(directory)
        self.throttle = Throttle()
        self.checkpoints.begin(header)
        self.latest: Snapshot | None = None
        self.tracker = cleanup.enter_context(logger.track(directory, None))
        if isinstance(self.tracker, WandbTracker):
            self.tracker.marker.unlink(missing_ok=True)  # an earlier call's run goes on
        cleanup.enter_context(every(LIVE_SECONDS, self._show_in_wandb))

    def _show_in_wandb(self) -> None:
        if latest := self.latest:
            self.tracker.update(lambda: result_of(self.header, *latest))

    def keep(self, snapshot: Callable[[], Snapshot]) -> None:
        """Now and then, so that `plot` can draw the training so far."""
        if self.throttle.is_due():
            with self.throttle.timed():
                run_result, seconds = self.latest = snapshot()
                self.checkpoints.keep_run_results({run_result.seed: run_result}, seconds)
                (self.directory / SUMMARY).unlink(missing_ok=True)  # an earlier call's would hide these

    def finish(self, result: Result | None) -> None:
        if result is None:
            self.checkpoints.remove()
            caution(f"No episode has ended, so nothing was written to {self.directory}.")
            return
        result.write(self.directory)
        self.checkpoints.remove()
        result.plot(self.directory / CURVES)
        if result.summary["complete"] and (line := self.tracker.finish(result)):
            print(line, file=sys.stderr)
