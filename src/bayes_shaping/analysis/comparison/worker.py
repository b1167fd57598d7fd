"""Trains a comparison's jobs in this process."""

import contextlib
import functools
from pathlib import Path

from bayes_shaping.analysis.comparison.design import Batch
from bayes_shaping.core.task import Task
from bayes_shaping.results.collecting import header_of
from bayes_shaping.results.folder import claim, result_so_far
from bayes_shaping.results.result import Result, load
from bayes_shaping.training.cores import cores
from bayes_shaping.training.job import Job
from bayes_shaping.training.trainer import Trainer


class Worker:
    """Takes the jobs one after another, each on every core. With no `directory`, nothing is written."""

    def __init__(self, job: Job, directory: Path | None, command: str) -> None:
        self.job, self.directory, self.command = job, directory, command
        self.width = job.threads or cores()  # the runs that a job trains at once
        self._trainer: Trainer | None = None
        self._cleanup = contextlib.ExitStack()

    @functools.cached_property
    def task(self) -> Task:
        """Opened once, because that can take longer than a job of tables."""
        return self._cleanup.enter_context(contextlib.closing(self.job.open()))

    def start(self, batches: list[Batch]) -> None:
        """Called before the results of a round are asked for. A launcher trains them all here."""

    def result(self, batch: Batch) -> Result:
        job = batch.job(self.job)
        try:
            if self.directory is None:
                self._trainer = Trainer(job, self.task)
                self._trainer.train()
                return result_so_far(self._trainer, header_of(self._trainer, self.command))
            with claim(self.directory / batch.folder(), job) as folder:
                if folder.is_finished:
                    folder.checkpoints.remove()  # in case the job was killed as it ended
                    return load(folder.directory)
                self._trainer = Trainer(job, self.task)
                folder.draws = False  # a picture takes longer than most jobs
                return folder.train(self._trainer, self.command)
        finally:
            self._trainer = None

    def runs_done(self) -> float:
        """Of those whose results have not been handed over yet, counting parts of runs."""
        trainer = self._trainer
        return trainer.budget_spent() / (self.job.episodes or self.job.steps or 1) if trainer else 0

    def close(self) -> None:
        self._cleanup.close()
