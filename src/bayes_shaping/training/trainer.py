"""Trains a job's runs, on every core, and keeps what they have done so far."""

import collections
import contextlib
import pkgutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

from bayes_shaping.compiler.cache import compiles, compiling
from bayes_shaping.tasks.seeding import seeded
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.checkpoints import Checkpoints, RunResult, Throttle
from bayes_shaping.training.cores import cores, one_thread
from bayes_shaping.training.interruptions import TICK, Interruptions, every
from bayes_shaping.training.job import Job
from bayes_shaping.training.processes.workers import Workers
from bayes_shaping.training.runner import Runner


class Trainer:
    """`run_results` keeps every run's episodes and agent, even after an error or an interruption."""

    def __init__(self, job: Job, task: Task) -> None:
        self.job = job
        self.task = task
        with compiling(job.compiled), one_thread():
            self.runner: Runner = pkgutil.resolve_name(job.learner.runner)(job, task)
        self.run_results: dict[int, RunResult] = {}
        self.running: dict[int, tuple[Any, Throttle]] = {}
        self.checkpoints: Checkpoints | None = None
        self.interruptions = Interruptions()
        self._stopping = False
        self._earlier_seconds = 0.0
        self._throttle = Throttle()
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
        finished = sum(run_result.finished for run_result in list(self.run_results.values()))
        elsewhere = sum(self._workers.spent.copy().values()) if self._workers else 0.0
        share = min(finished + self.spent_of_running() + elsewhere, self.job.runs)
        return round(share * (self.job.episodes or self.job.steps or 0))

    def spent_of_running(self) -> float:
        return sum(run.episode_log.spent() for run, _ in list(self.running.values()))

    def resume_from(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints
        self.run_results, self._earlier_seconds = checkpoints.run_results()

    def train(self, keep: Callable[[], object] = lambda: None) -> None:
        """However training ends, `keep` is called before any signal takes effect."""
        job = self.job
        finished = {seed for seed, run_result in self.run_results.items() if run_result.finished}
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
            self.runner.run_result(seed, run)  # which refuses agents that are too large
            self._loop = self.runner.compile(run)
            if keep_open:
                self._opened[seed] = run, closing
                cleanup.pop_all()
        return closing

    def _open(self, seed: int) -> tuple[Any, contextlib.ExitStack]:
        with contextlib.ExitStack() as cleanup:
            if self.runner.calls_python:
                cleanup.enter_context(one_thread())
                cleanup.enter_context(seeded(seed))
            run = self.runner.make(seed)
            cleanup.callback(self.runner.close, run)
            return run, cleanup.pop_all()

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        self._started = time.perf_counter()
        self._throttle = Throttle()
        try:
            yield
        finally:
            self._earlier_seconds = self.seconds
            self._started = None

    def _train_all(self, seeds: collections.deque[int]) -> None:
        count = min(self.job.threads or cores(), len(seeds)) if len(seeds) > 1 else 1
        first = [seeds.popleft()] if seeds and self.job.threads is None and self.runner.calls_python else []

        def work(in_main_thread: bool) -> None:
            while not self.is_stopping():
                try:
                    seed = first.pop() if first else seeds.popleft()
                except IndexError:
                    return
                self.train_one(seed, in_main_thread)

        if compiles() and not self.runner.calls_python:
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
                    self._take_result(seed, run)
                raise
            finally:
                self.running.pop(seed, None)
            self._take_result(seed, run)

    def _advance(self, seed: int, run: Any, in_main_thread: bool) -> None:
        log = run.episode_log
        throttle = Throttle()
        state = self.runner.state_of(run)
        self.interruptions.may_break = in_main_thread
        if self.checkpoints and self.checkpoints.restore_state(seed, state):
            self.runner.resume(run)
        self.running[seed] = run, throttle
        while not (log.finished or self._stopping):
            log.pause = False
            self.interruptions.may_break = in_main_thread
            self._loop(run)
            self.interruptions.may_break = False
            if self.checkpoints and not (log.finished or log.cancelled):
                with throttle.timed():
                    self._take_result(seed, run)
                    self.checkpoints.keep_state(seed, state)
        self.interruptions.may_break = False

    def _take_result(self, seed: int, run: Any) -> None:
        if run.episode_log.episodes:
            self.keep_run_result(self.runner.run_result(seed, run))

    def keep_run_result(self, run_result: RunResult) -> None:
        """A run that goes on from a checkpoint may not yet be as far as its last result."""
        known = self.run_results.get(run_result.seed)
        if known is None or run_result.finished or len(run_result.rows) >= len(known.rows):
            self.run_results[run_result.seed] = run_result

    def _supervise(self) -> None:
        self.supervise_runs()
        if self.checkpoints and self._throttle.is_due() and self.run_results and not self._stopping:
            with self._throttle.timed():
                self.checkpoints.keep_run_results(dict(self.run_results), self.seconds)

    def stop(self) -> None:
        """Each run pauses at its next chance of a checkpoint."""
        self._stopping = True

    def is_stopping(self) -> bool:
        return self._stopping or self.interruptions.received is not None

    def supervise_runs(self) -> None:
        if self.interruptions.received is not None:
            self.stop()
        for run, throttle in list(self.running.values()):
            if self._stopping or (self.checkpoints and throttle.is_due()):
                run.episode_log.pause = True
        if self.interruptions.is_overdue():
            self._cancel()
            self.interruptions.break_in()

    def _cancel(self) -> None:
        self._stopping = True
        for run, _ in list(self.running.values()):
            run.episode_log.cancelled = True
