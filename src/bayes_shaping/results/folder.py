"""Trains a job in its folder of results: for the command line, Python and `advise` alike."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bayes_shaping.errors import InputError, caution
from bayes_shaping.results.collecting import collect, header_of
from bayes_shaping.results.kinds import refuse_other_kinds
from bayes_shaping.results.result import CURVES, EPISODES, SUMMARY, Result, load, locked, read_summary
from bayes_shaping.training.checkpoints import Checkpoints
from bayes_shaping.training.job import Job
from bayes_shaping.training.trainer import Trainer

UNCHECKED = "Its settings and code are unchanged. Data that your code loads or changes was not checked."


def result_so_far(trainer: Trainer, header: dict[str, Any]) -> Result:
    return Result(*collect(header, dict(trainer.run_results), trainer.seconds))


class Folder:
    """A locked folder that holds nothing but this job."""

    def __init__(self, directory: Path, fingerprint: str) -> None:
        refuse_other_kinds(directory, "job")
        self.directory = directory
        self.fingerprint = fingerprint
        self.checkpoints = Checkpoints(directory)
        has_work = self.checkpoints.holds_work() or (directory / EPISODES).exists()
        header = self.checkpoints.header() if has_work else None
        summary = read_summary(directory) if (directory / SUMMARY).exists() else None
        known = summary or (header and header["summary"])
        if known["fingerprint"] != self.fingerprint if known else (directory / EPISODES).exists():
            raise InputError(
                f"{directory} holds results of other settings or other code, which are never overwritten. "
                "Choose another folder."
            )
        self.is_finished, self.is_resumed = bool(summary and summary["complete"]), header is not None
        self.header: dict[str, Any] = {}
        self.kept_in: Path | None = None  # once training has ended: where all of it was written, if anywhere
        self.draws = True  # whether training ends with curves.png

    def finished_result(self) -> Result:
        self.checkpoints.remove()  # in case the job was killed as it ended
        result = load(self.directory)
        if not (self.directory / CURVES).exists():
            result.plot(self.directory / CURVES)
        return result

    def train(self, trainer: Trainer, command: str) -> Result:
        """However it ends, the episodes and agents so far are written."""
        self.header, results = header_of(trainer, command, self.fingerprint), []
        trainer.resume_from(self.checkpoints)
        if self.checkpoints.holds_work() and trainer.job.has_users_code():
            caution(f"The job in {self.directory} goes on from its checkpoint. {UNCHECKED}")
        self.checkpoints.begin(self.header)
        try:
            trainer.train(keep=lambda: results.append(self._keep(trainer)))
        finally:
            if not trainer.run_results:
                self.checkpoints.remove()
        assert results[0]
        return results[0]

    def _keep(self, trainer: Trainer) -> Result | None:
        if not trainer.run_results:
            return None
        result = result_so_far(trainer, self.header)
        complete = result.summary["complete"]
        try:
            if not complete:
                self._keep_checkpoint(trainer)
            (self.directory / CURVES).unlink(missing_ok=True)
            result.write(self.directory)
            self.kept_in = self.directory
        except BaseException:
            with contextlib.suppress(OSError):
                self._keep_checkpoint(trainer)
            raise
        if complete:
            self.checkpoints.remove()
        if self.draws:
            result.plot(self.directory / CURVES)
        return result

    def _keep_checkpoint(self, trainer: Trainer) -> None:
        self.checkpoints.keep_run_results(trainer.run_results, trainer.seconds)
        self.kept_in = self.checkpoints.folder


@contextlib.contextmanager
def claim(directory: Path, job: Job, fingerprint: str | None = None) -> Iterator[Folder]:
    with locked(directory):
        yield Folder(directory, fingerprint or job.fingerprint())
