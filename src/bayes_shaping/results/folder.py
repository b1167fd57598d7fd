"""Trains a job in its folder of results: for the command line, Python, `compare` and `advise` alike."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bayes_shaping.errors import InputError, caution
from bayes_shaping.results.collecting import collect, header_of
from bayes_shaping.results.kinds import refuse_other_kinds
from bayes_shaping.results.result import CURVES, EPISODES, SUMMARY, Result, load, locked, read_summary
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.checkpoints import Checkpoints
from bayes_shaping.training.job import Job
from bayes_shaping.training.trainer import Trainer

UNCHECKED = "Its settings and code are unchanged. Data that your code loads or changes was not checked."


Watch = Callable[["Folder"], contextlib.AbstractContextManager[Any]]


class Folder:
    """A locked folder that holds nothing but this job. With no `directory`, nothing is written."""

    def __init__(self, job: Job, directory: Path | None, fingerprint: str = "") -> None:
        self.job = job
        self.directory: Any = directory
        self.fingerprint = fingerprint
        self.is_finished = self.is_resumed = False
        self.trainer: Any = None  # once training has begun
        self.header: dict[str, Any] = {}
        self.kept_in: Path | None = None  # once training has ended: where all of it was written, if anywhere
        if directory:
            self.checkpoints = Checkpoints(directory)
            self._check_contents(directory)

    def _check_contents(self, directory: Path) -> None:
        refuse_other_kinds(directory, "job")
        has_work = self.checkpoints.holds_work() or (directory / EPISODES).exists()
        header = self.checkpoints.header() if has_work else None
        summary = read_summary(directory) if (directory / SUMMARY).exists() else None
        known = summary or (header and header["summary"])
        if known["fingerprint"] != self.fingerprint if known else (directory / EPISODES).exists():
            raise InputError(
                f"{directory} holds results of other settings or other code, which are never overwritten. "
                "Choose another folder."
            )
        self.is_finished = bool(summary and summary["complete"])
        self.is_resumed = header is not None

    def run(
        self, command: str, task: Task | None = None, watch: Watch = contextlib.nullcontext, draws: bool = True
    ) -> Result:
        """The job's result: read if it is finished, and otherwise trained, from any checkpoint.

        The task is opened unless it is given. Training happens inside `watch(self)`. `draws` asks for curves.png.
        """
        if self.is_finished:
            self.checkpoints.remove()  # in case the job was killed as it ended
            result = load(self.directory)
            if draws and not (self.directory / CURVES).exists():
                result.plot(self.directory / CURVES)
            return result
        with contextlib.nullcontext(task) if task else contextlib.closing(self.job.open()) as opened:
            self.trainer = Trainer(self.job, opened)
            self.header = header_of(self.trainer, command, self.fingerprint)
            with watch(self):
                if self.directory:
                    return self._train_and_keep(self.trainer, draws)
                self.trainer.train()
                return self.result_so_far()

    def result_so_far(self) -> Result:
        return Result(*collect(self.header, dict(self.trainer.run_results), self.trainer.seconds))

    def _train_and_keep(self, trainer: Trainer, draws: bool) -> Result:
        """However it ends, the episodes and agents so far are written."""
        results = []
        trainer.resume_from(self.checkpoints)
        if self.checkpoints.holds_work() and self.job.has_users_code():
            caution(f"The job in {self.directory} goes on from its checkpoint. {UNCHECKED}")
        self.checkpoints.begin(self.header)
        try:
            trainer.train(keep=lambda: results.append(self._keep(trainer, draws)))
        finally:
            if not trainer.run_results:
                self.checkpoints.remove()
        assert results[0]
        return results[0]

    def _keep(self, trainer: Trainer, draws: bool) -> Result | None:
        if not trainer.run_results:
            return None
        result = self.result_so_far()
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
        if draws:
            result.plot(self.directory / CURVES)
        return result

    def _keep_checkpoint(self, trainer: Trainer) -> None:
        self.checkpoints.keep_run_results(trainer.run_results, trainer.seconds)
        self.kept_in = self.checkpoints.folder


@contextlib.contextmanager
def claim(directory: Path | None, job: Job, fingerprint: Callable[[], str] | None = None) -> Iterator[Folder]:
    if directory is None:
        yield Folder(job, None)
        return
    with locked(directory):
        yield Folder(job, directory, (fingerprint or job.fingerprint)())
