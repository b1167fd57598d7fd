"""The folder and the W&B run of one call of `learn`."""

import contextlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bayes_shaping.core.errors import InputError, caution
from bayes_shaping.results.collecting import collect
from bayes_shaping.results.result import CURVES, EPISODES, SUMMARY, Result, fingerprint_of, locked
from bayes_shaping.results.tracking import Logger, WandbTracker
from bayes_shaping.training.checkpoints import Checkpoints, Pace, Record
from bayes_shaping.training.interruptions import every

LIVE_SECONDS = 5  # between updates of W&B
Snapshot = tuple[Record, float]  # and the seconds of training


def result_of(header: dict[str, Any], record: Record, seconds: float) -> Result:
    return Result(*collect(header, {record.seed: record}, seconds))


class Output:
    """It holds the folder's lock until `cleanup` is closed."""

    def __init__(self, directory: Path, header: dict[str, Any], logger: Logger, cleanup: contextlib.ExitStack) -> None:
        cleanup.enter_context(locked(directory))
        self.directory, self.header, self.checkpoints, self.pace = directory, header, Checkpoints(directory), Pace()
        has_summary = self.checkpoints.holds_work() or (directory / SUMMARY).exists()
        is_ours = has_summary and fingerprint_of(directory) == header["summary"]["fingerprint"]
        if not is_ours and (has_summary or (directory / EPISODES).exists()):
            raise InputError(
                f"{directory} already holds results, which are never overwritten. Choose another folder, "
                "or go on from that training with resume=."
            )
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
        if self.pace.is_due():
            with self.pace.turn():
                record, seconds = self.latest = snapshot()
                self.checkpoints.keep_records({record.seed: record}, seconds)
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
