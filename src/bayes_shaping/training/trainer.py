"""Trains a job's runs, on every core, and keeps what they have done so far."""

import collections
import contextlib
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from bayes_shaping.compiler.cache import compiles, compiling
from bayes_shaping.persistence.state import seeded
from bayes_shaping.tasks.task import Task
from bayes_shaping.training import rollout_runs  # noqa: F401, for the runs of PPO
from bayes_shaping.training.checkpoints import Checkpoints, Pace, Record
from bayes_shaping.training.cores import cores, one_thread
from bayes_shaping.training.interruptions import TICK, Interruptions, every
from bayes_shaping.training.job import Job
from bayes_shaping.training.processes.workers import Workers
from bayes_shaping.training.runner import RunMaker


class Trainer:
    """`records` keeps every run's episodes and agent, even after an error or an interruption."""

    def __init__(self, job: Job, task: Task) -> None:
        self.job, self.task = job, task
        with compiling(job.compiled), one_thread():
            self.maker = RunMaker.of(job, task)
        self.records: dict[int, Record] = {}
        self.running: dict[int, tuple[Any, Pace]] = {}
        self.checkpoints: Checkpoints | None = None
        self.interruptions = Interruptions()
        self._stopping, self._earlier_seconds, self._pace = False, 0.0, Pace()
        self._started: float | None = None
        self._workers: Workers | None = None
        self._loop: Callable[[Any], None]
        self._opened: dict[int, tuple[Any, contextlib.ExitStack]] = {}  # the run that the loop was compiled for

    @property
    def seconds(self) -> float:
        """Of training so far, without compilation."""
        return self._earlier_seconds + (time.perf_counter() - self._started if self._started else 0.0)

    def budget_spent(self) -> int:
        """By all the runs: in episodes, or in steps."""
        finished = sum(record.finished for record in list(self.records.values()))
        elsewhere = sum(self._workers.spent.copy().values()) if self._workers else 0.0
        share = min(finished + self.spent_of_running() + elsewhere, self.job.runs)
        return round(share * (self.job.episodes or self.job.steps or 0))

    def spent_of_running(self) -> float:
        return sum(run.ledger.spent() for run, _ in list(self.running.values()))

    def resume_from(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        self.records, self._earlier_seconds = checkpoints.records()

    def train(self, keep: Callable[[], object] = lambda: None) -> None:
        """However training ends, `keep` is called before any signal takes effect."""
        job, finished = self.job, {seed for seed, record in self.records.items() if record.finished}
        seeds = [seed for seed in range(job.seed, job.seed + job.runs) if seed not in finished]
        with compiling(job.compiled), contextlib.ExitStack() as cleanup:
            if seeds:
                cleanup.enter_context(self.prepare(seeds[0], keep_open=True))
            with self.interruptions:
                try:
                    with self._timed(), every(TICK, self._supervise):
                        self._train_all(collections.deque(seeds))
                finally:
                    keep()

    def prepare(self, seed: int, keep_open: bool) -> contextlib.ExitStack:
        """Compile the loop for this seed's run. Returns what closes that run, if it is kept open to be trained."""
        run, closing = self._open(seed)
        with contextlib.ExitStack() as cleanup:
            cleanup.enter_context(closing)
            self.maker.record(seed, run)  # which refuses agents that are too large
            self._loop = self.maker.compile(run)
            if keep_open:
                self._opened[seed] = run, closing
                cleanup.pop_all()
        return closing

    def _open(self, seed: int) -> tuple[Any, contextlib.ExitStack]:
        with contextlib.ExitStack() as cleanup:
            if self.maker.calls_python:
                cleanup.enter_context(one_thread())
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

    def _train_all(self, seeds: collections.deque[int]) -> None:
        count = min(self.job.threads or cores(), len(seeds)) if len(seeds) > 1 else 1
        first = [seeds.popleft()] if seeds and self.job.threads is None and self.maker.calls_python else []

        def work(in_main_thread: bool) -> None:
            while not self.is_stopping():
                try:
                    seed = first.pop() if first else seeds.popleft()
                except IndexError:
                    return
                self.train_one(seed, in_main_thread)

        if compiles() and not self.maker.calls_python:
            return self._on_threads(lambda: work(False), count)
        if count == 1 or not compiles():
            return work(True)
        # Users' code need not be thread-safe, and would hold the GIL anyway.
        # Unless `threads` asks for processes, this one begins, and the others join if the job lasts.
        self._workers = Workers(self, seeds)
        with self._workers.helping(count - len(first), at_once=not first):
            work(True)

    def _on_threads(self, work: Callable[[], None], count: int) -> None:
        with ThreadPoolExecutor(count) as pool:
            working = {pool.submit(work) for _ in range(count)}
            try:
                while working:  # with no timeout, a signal might wait too
                    done, working = wait(working, timeout=TICK, return_when=FIRST_EXCEPTION)
                    for worker in done:
                        worker.result()
            finally:
                self._cancel()

    def train_one(self, seed: int, in_main_thread: bool) -> None:
        run, cleanup = self._opened.pop(seed) if seed in self._opened else self._open(seed)
        with cleanup:
            try:
                self._advance(seed, run, in_main_thread)
            except BaseException:
                self.interruptions.may_break = False
                with contextlib.suppress(ValueError):  # a diverged agent is not kept, and the first error says why
                    self._record(seed, run)
                raise
            finally:
                self.running.pop(seed, None)
            self._record(seed, run)

    def _advance(self, seed: int, run: Any, in_main_thread: bool) -> None:
        progress, pace, state = run.ledger.now, Pace(), self.maker.state_of(run)
        self.interruptions.may_break = in_main_thread
        if self.checkpoints and self.checkpoints.restore_state(seed, state):
            self.maker.resume(run)
        self.running[seed] = run, pace
        while not (progress.finished or self._stopping):
            progress.pause, self.interruptions.may_break = False, in_main_thread
            self._loop(run)
            self.interruptions.may_break = False
            if self.checkpoints and not (progress.finished or progress.cancelled):
                with pace.turn():
                    self._record(seed, run)
                    self.checkpoints.keep_state(seed, state)
        self.interruptions.may_break = False

    def _record(self, seed: int, run: Any) -> None:
        if run.ledger.now.episodes:
            self.keep_record(self.maker.record(seed, run))

    def keep_record(self, record: Record) -> None:
        """A run that goes on from a checkpoint may not yet be as far as its last record."""
        known = self.records.get(record.seed)
        if known is None or record.finished or len(record.rows) >= len(known.rows):
            self.records[record.seed] = record

    def _supervise(self) -> None:
        self.supervise_runs()
        if self.checkpoints and self._pace.is_due() and self.records and not self._stopping:
            with self._pace.turn():
                self.checkpoints.keep_records(dict(self.records), self.seconds)

    def stop(self) -> None:
        """Each run pauses at its next chance of a checkpoint."""
        self._stopping = True

    def is_stopping(self) -> bool:
        return self._stopping or self.interruptions.received is not None

    def supervise_runs(self) -> None:
        if self.interruptions.received is not None:
            self.stop()
        for run, pace in list(self.running.values()):
            if self._stopping or (self.checkpoints and pace.is_due()):
                run.ledger.now.pause = True
        if self.interruptions.is_overdue():
            self._cancel()
            self.interruptions.break_in()

    def _cancel(self) -> None:
        self._stopping = True
        for run, _ in list(self.running.values()):
            run.ledger.now.cancelled = True
