"""Puts a job's parts together into runs, and takes each run's record."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.core import limits
from bayes_shaping.core.errors import InputError
from bayes_shaping.core.state import GlobalRandomness
from bayes_shaping.core.task import Task
from bayes_shaping.experts.actions import Advice
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import build_experts
from bayes_shaping.experts.panel import Potentials
from bayes_shaping.experts.saved import describe
from bayes_shaping.shaping.advisers import Advisers
from bayes_shaping.shaping.shaper import Shaper, spans
from bayes_shaping.training.checkpoints import Record
from bayes_shaping.training.job import Job
from bayes_shaping.training.loop import DIVERGED, SCORES, Progress, Run, train

SHORT_LOOP = 32


class RunMaker:
    def __init__(self, job: Job, task: Task) -> None:
        self.job, self.task = job, task
        if job.learner.discount(task) > task.gamma:
            raise InputError(f"learner.gamma={job.learner.gamma} must not be above domain.gamma={task.gamma}.")
        built = build_experts(job.expert, Problem(job.domain, task, job.protocol))
        advice = {name: built.pop(name) for name in job.expert if isinstance(built[name], Advice)}
        self.potentials = Potentials(task, job.expert, built, job.has_impure_experts())
        self.advisers = Advisers(task, job.learner, job.expert, advice)
        numbers = job.runs * job.episodes * (7 + len(job.posterior.reports) * len(job.expert))
        limits.check_size("The results", numbers, "Lower runs or episodes.")
        self.make_student = job.learner.prepare(task, job.episodes)
        self.calls_python = bool(
            task.calls_python or self.potentials.python or job.learner.calls_python() or self.advisers.calls_python
        )
        self.about_agents, self.space_of_agents = describe(task, job.settings()["domain"])

    def make(self, seed: int) -> Run:
        job, task, progress = self.job, self.task, Progress()
        # Separate streams keep runs paired: adding a noisy expert leaves the exploration as it was.
        acting, advising = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
        world, test_world = task.make_worlds(seed, more_follow=seed + 1 < job.seed + job.runs)
        shaper = Shaper(self.potentials, job.posterior, job.protocol, advising)
        learner, coordinates = self.make_student(shaper.channels, acting), task.coordinates

        def observe() -> Any:
            return (test_world if progress.testing else world).native(coordinates)

        (steerer,) = self.advisers.steerers(
            [(observe, learner.barred)], advising, job.steering, job.posterior.weighs_actions
        )
        return Run(
            world=world,
            test_world=test_world,
            stream=shaper.add_stream(lambda: world.native(coordinates), calls_back=True),
            steerer=steerer,
            learner=learner,
            explorer=job.learner.explorer(task, job.episodes, acting),
            steering_episodes=float(job.steering.episodes or job.episodes / 2),
            max_steps=task.max_steps,
            stop_after=job.domain.stop_after,
            scores=np.zeros((job.episodes, len(SCORES))),
            reports=np.zeros((job.episodes, *shaper.belief.report.shape)),
            advice_reports=np.zeros((job.episodes, *steerer.report.shape)),
            progress=progress,
        )

    def compile(self, run: Run) -> Callable[[Run], None]:
        short = max(len(run.stream.coefficients), self.task.coordinates.size) <= SHORT_LOOP
        return compile_for(train, run, short_loops=short)

    def state_of(self, run: Run) -> tuple[Any, ...]:
        """All that a checkpoint must keep."""
        return (run, PythonCall(print, GlobalRandomness())) if self.calls_python else (run,)

    def record(self, seed: int, run: Run) -> Record:
        done, finished = run.progress.episodes, bool(run.progress.finished)
        agent = run.learner.export(run.stream.signal.mix)
        if not all(np.isfinite(array).all() for name, array in agent.items() if name != "potential"):
            raise InputError(DIVERGED)
        size = self.job.runs * sum(array.nbytes for array in agent.values()) // 8
        limits.check_size("The trained agents", size, "Lower runs, or sweep over seed.")
        arrays = {name: getattr(run, name)[:done] for name in ("scores", "reports", "advice_reports")}
        arrays["spans"] = spans(run.stream, self.job.posterior)
        # A run that goes on would change the arrays that its agent shares with it.
        keep = np.asarray if finished else np.array
        arrays |= {f"agent/{name}": keep(array) for name, array in (self.space_of_agents | agent).items()}
        return Record(seed, finished, run.learner.gradient_steps(), run.stream.belief.describe(), arrays)

    def close(self, run: Run) -> None:
        run.world.close()
        if run.test_world is not run.world:
            run.test_world.close()
