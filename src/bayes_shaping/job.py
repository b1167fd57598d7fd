"""A job: one set of settings, trained from several seeds."""

import contextlib
import functools
import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, SerializeAsAny

from bayes_shaping import limits
from bayes_shaping.advice.base import Advice
from bayes_shaping.advice.coaching import Coaching, Steering
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.parts import Array, variables
from bayes_shaping.domains.base import Domain, Task
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Expert, Problem
from bayes_shaping.experts.kinds import build_experts
from bayes_shaping.experts.panel import Potentials
from bayes_shaping.learners.base import Learner
from bayes_shaping.posteriors.base import WINDOW, Posterior
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import PACKAGE, Count, Settings
from bayes_shaping.shaping import make_shaper
from bayes_shaping.training import SCORES, Run, train

SHORT_LOOP = 32


class Job(Settings):
    domain: SerializeAsAny[Domain]
    learner: SerializeAsAny[Learner]
    expert: dict[str, SerializeAsAny[Expert]]
    posterior: SerializeAsAny[Posterior]
    protocol: Protocol
    steering: Steering = Field(default_factory=Steering)
    seed: Annotated[int, Field(ge=0, le=2**62)] = 0
    runs: Annotated[int, Field(ge=1, le=limits.RUNS)] = 1
    episodes: Count
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    compiled: bool = True

    def settings(self) -> dict[str, Any]:
        """Everything that the results depend on, as JSON. Python objects appear by name."""
        return self.model_dump(mode="json", exclude={"threads", "compiled"}, fallback=_name_of, warnings=False)

    def fingerprint(self) -> str:
        """A hash of the settings, of the user's files that they name, and of this package."""
        digest = hashlib.sha256(json.dumps(self.settings()).encode() + _package_digest())
        for settings in (self.domain, self.learner, *self.expert.values()):
            for path in settings.files():
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:12]

    def describe(self) -> dict[str, str]:
        """Short names for the condition."""
        names = list(self.expert)
        return {
            "domain": self.domain.title(),
            "learner": self.learner.name,
            "expert": "+".join(names) or "no advice" if len(names) <= 5 else f"{len(names)} experts",
            "posterior": self.posterior.name,
            "protocol": self.protocol.name,
        }


def _name_of(value: Any) -> str:
    return getattr(value, "__qualname__", type(value).__qualname__)


@functools.cache
def _package_digest() -> bytes:
    files = sorted([*PACKAGE.rglob("*.py"), *PACKAGE.glob("data/*.json")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest()


@dataclass(frozen=True)
class FinishedRun:
    seed: int
    scores: Array
    reports: Array
    advice_reports: Array
    gradient_steps: int
    agent: dict[str, Array]
    regions: dict[str, Any] | None


class Trainer:
    """Trains a job's runs. `finished` keeps those that ended, even if another fails."""

    def __init__(self, job: Job, task: Task) -> None:
        self.job, self.task = job, task
        if job.learner.discount(task) > task.gamma:
            raise InputError(f"learner.gamma={job.learner.gamma} must not be above domain.gamma={task.gamma}.")
        built = build_experts(job.expert, Problem(job.domain, task, job.protocol))
        advice = {name: built.pop(name) for name in job.expert if isinstance(built[name], Advice)}
        self.potentials = Potentials(task, job.expert, built)
        self.coaching = Coaching(task, job.learner, job.expert, advice)
        self.make_belief = job.posterior.prepare(self.potentials.names, task)
        limits.check_size(
            "The results",
            job.runs * job.episodes * (7 + len(job.posterior.reports) * len(job.expert)),
            "Lower runs or episodes.",
        )
        channels = len(self._shaper(np.random.default_rng(0)).signal.mix)
        self.recipe = job.learner.prepare(task, channels, job.episodes)
        self.calls_python = bool(
            task.live_observation or self.potentials.python or self.recipe.calls_python or self.coaching.calls_python
        )
        self.finished: dict[int, FinishedRun] = {}
        self.seconds = 0.0
        self._running: dict[int, Any] = {}
        self._cancelled = False

    def _shaper(self, rng: np.random.Generator) -> Any:
        job, task = self.job, self.task
        dimensions = task.coordinates.size * job.posterior.reads_observations
        belief, window = self.make_belief(rng), min(task.max_steps, WINDOW)
        reweight = job.protocol.reweight and belief.changes()
        return make_shaper(belief, dimensions, task.gamma, window, job.protocol.zero_terminal, reweight)

    def make_run(self, seed: int) -> Run:
        job, task = self.job, self.task
        # Separate streams keep runs paired: adding a noisy expert leaves the exploration as it was.
        acting, advising = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
        world, shaper = task.make_world(seed), self._shaper(advising)
        policy: Any = job.learner.explorer(task, job.episodes, acting)
        if self.coaching.names:
            policy = self.coaching.coach(
                policy, world, advising, job.steering, job.episodes, job.posterior.weighs_actions
            )
        return Run(
            world,
            self.potentials.panel(world, advising, 1 if job.protocol.ask_once else 3),
            shaper,
            self.recipe.make(acting),
            policy,
            task.max_steps,
            job.domain.stop_after,
            np.zeros((job.episodes, len(SCORES))),
            np.zeros((job.episodes, *shaper.belief.report.shape)),
            np.zeros((job.episodes, 2, len(self.coaching.names))),
            variables(episodes=0, score=0.0, cancelled=False),
        )

    def train(self, report: Callable[[int], None] | None = None) -> None:
        """`report` is told now and then how many episodes are done."""
        job, seeds = self.job, iter(range(self.job.seed, self.job.seed + self.job.runs))
        self.first_run = self.make_run(job.seed)
        agent = self.first_run.learner.export(self.first_run.shaper.signal.mix)
        size = job.runs * sum(array.nbytes for array in agent.values()) // 8
        limits.check_size("The trained agents", size, "Lower runs, or sweep over seed.")
        short = max(len(self.first_run.shaper.coefficients), self.task.coordinates.size) <= SHORT_LOOP
        loop = compile_for(train, self.first_run, short_loops=short) if job.compiled else train
        started = time.perf_counter()

        def work() -> None:
            while not self._cancelled and (seed := next(seeds, None)) is not None:
                self._train_run(loop, seed, self.first_run if seed == job.seed else self.make_run(seed))

        with self._reporting(report), contextlib.ExitStack() as cleanup:
            cleanup.callback(lambda: setattr(self, "seconds", time.perf_counter() - started))
            # Users' code need not be thread-safe, and would hold the GIL anyway.
            if self.calls_python or not job.compiled:
                return work()
            threads = min(job.threads or cores(), job.runs)
            pool = cleanup.enter_context(ThreadPoolExecutor(threads))
            cleanup.callback(self._cancel)
            working = {pool.submit(work) for _ in range(threads)}
            while working:  # with no timeout, Ctrl-C would wait too: polars makes interrupted waits restart
                done, working = wait(working, timeout=0.1, return_when=FIRST_EXCEPTION)
                for worker in done:
                    worker.result()

    def _train_run(self, loop: Callable[[Run], None], seed: int, run: Run) -> None:
        self._running[seed] = run.progress
        if not self._cancelled:
            loop(run)
        if not self._cancelled:
            done = run.progress.episodes
            agent = run.learner.export(run.shaper.signal.mix)
            reports = run.reports[:done], run.advice_reports[:done]
            self.finished[seed] = FinishedRun(
                seed, run.scores[:done], *reports, run.learner.gradient_steps(), agent, run.shaper.belief.describe()
            )
        del self._running[seed]

    def _cancel(self) -> None:
        self._cancelled = True
        for progress in list(self._running.values()):
            progress.cancelled = True

    @contextlib.contextmanager
    def _reporting(self, report: Callable[[int], None] | None) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while report and not done.wait(0.1):
                running = sum(progress.episodes for progress in list(self._running.values()))
                report(len(self.finished) * self.job.episodes + int(running))

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()


def cores() -> int:
    from joblib import cpu_count  # allows for affinity and container limits

    return cpu_count()
