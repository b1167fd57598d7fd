"""Trains a comparison's jobs in this process."""

import contextlib
import functools
from pathlib import Path

from bayes_shaping.comparison.design import Batch
from bayes_shaping.errors import InputError
from bayes_shaping.results.folder import Folder, claim
from bayes_shaping.results.result import Result
from bayes_shaping.settings.base import Settings
from bayes_shaping.settings.digests import digest
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.cores import cores
from bayes_shaping.training.job import Job


class Worker:
    """Takes the jobs one after another, each on every core. With no `directory`, nothing is written."""

    def __init__(self, job: Job, directory: Path | None, command: str) -> None:
        self.job = job
        self.directory = directory
        self.command = command
        self.width = job.threads or cores()  # the runs that a job trains at once
        self._folder: Folder | None = None
        self._seconds = 0.0  # of this round's earlier jobs
        self._cleanup = contextlib.ExitStack()
        # Training may change the user's objects, and every job must be known by what they were at the start.
        self._digests = {id(group): digest(group) for group in job.groups() if directory}
        self._stamps = {path: path.stat().st_mtime_ns for group in job.groups() for path in group.files()}

    @functools.cached_property
    def task(self) -> Task:
        """Opened once, because that can take longer than a job of tables."""
        return self._cleanup.enter_context(contextlib.closing(self.job.open()))

    def start(self, batches: list[Batch]) -> None:
        """Called before the results of a round are asked for. A launcher trains them all here."""
        self._seconds = 0.0

    def result(self, batch: Batch) -> Result:
        job = batch.job(self.job)
        for path, stamp in self._stamps.items():
            if path.stat().st_mtime_ns != stamp:
                raise InputError(f"{path} was changed during the comparison, whose runs must all have the same advice.")
        directory = self.directory and self.directory / batch.folder()
        try:
            with claim(directory, job, lambda: job.fingerprint(self._digest)) as self._folder:
                task = None if self._folder.is_finished else self.task
                return self._folder.run(self.command, task, draws=False)  # a picture takes longer than most jobs
        finally:
            self._seconds = self.seconds_trained() or 0.0
            self._folder = None

    def _digest(self, group: Settings) -> str:
        return self._digests.get(id(group)) or digest(group)

    def runs_done(self) -> float:
        """Of those whose results have not been handed over yet, counting parts of runs."""
        trainer = (folder := self._folder) and folder.trainer
        return trainer.budget_spent() / (self.job.episodes or self.job.steps or 1) if trainer else 0

    def seconds_trained(self) -> float | None:
        """In this round, without compilation. None if that is not known."""
        trainer = (folder := self._folder) and folder.trainer
        return self._seconds + (trainer.seconds if trainer else 0.0)

    def close(self) -> None:
        self._cleanup.close()
