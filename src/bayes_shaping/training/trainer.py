"""Trains a job's runs, on threads where it can, and keeps what they have done so far."""

import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from bayes_shaping.compiler.cache import compiles, compiling
from bayes_shaping.core.state import seeded
from bayes_shaping.core.task import Task
from bayes_shaping.training.checkpoints import Checkpoints, Pace, Record
from bayes_shaping.training.interruptions import Interruptions, every
from bayes_shaping.training.job import Job
from bayes_shaping.training.loop import Run, train
from bayes_shaping.training.runs import RunMaker

TICK = 0.05  # seconds between looks at the runs


class Trainer:
    """`records` keeps every run's episodes and agent, even after an error or an interruption."""

    def __init__(self, job: Job, task: Task) -> None:
        self.job, self.task = job, task
        with compiling(job.compiled):
            self.maker = RunMaker(job, task)
        self.records: dict[int, Record] = {}
        self.running: dict[int, tuple[Run, Pace]] = {}
        self.checkpoints: Checkpoints | None = None
        self.interruptions = Interruptions()
        self._stopping, self._earlier_seconds, self._pace = False, 0.0, Pace()
        self._started: float | None = None

    @property
    def seconds(self) -> float:
        """Of training so far, without compilation."""
        return self._earlier_seconds + (time.perf_counter() - self._started if self._started else 0.0)

    def episodes_done(self) -> int:
        finished = sum(record.finished for record in list(self.records.values()))
        return finished * self.job.episodes + sum(int(run.progress.episodes) for run, _ in list(self.running.values()))

    def resume_from(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        self.records, self._earlier_seconds = checkpoints.records()

    def train(self, keep: Callable[[], object] = lambda: None) -> None:
        """However training ends, `keep` is called before any signal takes effect."""
        job = self.job
        seeds = [
            s for s in range(job.seed, job.seed + job.runs) if s not in self.records or not self.records[s].finished
        ]
        with compiling(job.compiled), contextlib.ExitStack() as cleanup:
            first: Any = None
            loop: Callable[[Run], None] = train
            if seeds:
                first = self._open(seeds[0])
                cleanup.enter_context(first[1])
                self.maker.record(seeds[0], first[0])  # which refuses agents that are too large
                loop = self.maker.compile(first[0])
            with self.interruptions:
                try:
                    with self._timed(), every(TICK, self._supervise):
                        self._train_all(loop, seeds, first)
                finally:
                    keep()

    def _open(self, seed: int) -> tuple[Run, contextlib.ExitStack]:
        with contextlib.ExitStack() as cleanup:
            if self.maker.calls_python:
                cleanup.enter_context(seeded(seed))
            run = self.maker.make(seed)
            cleanup.callback(self.maker.close, run)
            return run, cleanup.pop_all()

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        self._started, self._pace = time.perf_counter(), Pace()
        try:
            yield
        finally:
            self._earlier_seconds, self._started = self.seconds, None

    def _train_all(self, loop: Callable[[Run], None], seeds: list[int], first: Any) -> None:
        pending, on_threads = iter(seeds), compiles() and not self.maker.calls_python

        def work() -> None:
            for seed in pending:
                run, cleanup = first if seed == seeds[0] else self._open(seed)
                with cleanup:
                    self._train_run(loop, seed, run, on_threads)
                if self._stopping or self.interruptions.received:
                    return

        if not on_threads:  # users' code need not be thread-safe, and would hold the GIL anyway
            return work()
        threads = min(self.job.threads or cores(), len(seeds)) or 1
        with ThreadPoolExecutor(threads) as pool:
            working = {pool.submit(work) for _ in range(threads)}
            try:
                while working:  # with no timeout, a signal might wait too
                    done, working = wait(working, timeout=TICK, return_when=FIRST_EXCEPTION)
                    for worker in done:
                        worker.result()
            finally:
                self._cancel()

    def _train_run(self, loop: Callable[[Run], None], seed: int, run: Run, on_thread: bool) -> None:
        progress, pace, state = run.progress, Pace(), self.maker.state_of(run)
        try:
            self.interruptions.may_break = not on_thread
            if self.checkpoints:
                self.checkpoints.restore_state(seed, state)
            self.running[seed] = run, pace
            while not (progress.finished or self._stopping):
                progress.pause, self.interruptions.may_break = False, not on_thread
                loop(run)
                self.interruptions.may_break = False
                if self.checkpoints and not (progress.finished or progress.cancelled):
                    with pace.turn():
                        self._record(seed, run)
                        self.checkpoints.keep_state(seed, state)
        except BaseException:
            self.interruptions.may_break = False
            with contextlib.suppress(ValueError):  # a diverged agent is not kept, and the first error says why
                self._record(seed, run)
            raise
        else:
            self._record(seed, run)
        finally:
            self.running.pop(seed, None)

    def _record(self, seed: int, run: Run) -> None:
        known = len(self.records[seed].scores) if seed in self.records else 1
        if run.progress.episodes >= known or run.progress.finished:
            self.records[seed] = self.maker.record(seed, run)

    def _supervise(self) -> None:
        self._stopping = self._stopping or self.interruptions.received is not None
        for run, pace in list(self.running.values()):
            if self._stopping or (self.checkpoints and pace.is_due()):
                run.progress.pause = True
        if self.interruptions.is_overdue():
            self._cancel()
            self.interruptions.break_in()
        if self.checkpoints and self._pace.is_due() and self.records and not self._stopping:
            with self._pace.turn():
                self.checkpoints.keep_records(dict(self.records), self.seconds)

    def _cancel(self) -> None:
        self._stopping = True
        for run, _ in list(self.running.values()):
            run.progress.cancelled = True


def cores() -> int:
    from joblib import cpu_count  # allows for affinity and container limits

    return cpu_count()
