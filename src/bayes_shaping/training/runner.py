"""Puts a job's parts together into runs, and takes each run's result."""

import math
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.pipelines import SHORT_LOOP
from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import ActionAdvice
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import build_experts
from bayes_shaping.experts.potentials import Potentials
from bayes_shaping.experts.saved import describe
from bayes_shaping.learners.base import EpsilonGreedy
from bayes_shaping.persistence.state import as_array
from bayes_shaping.shaping.advisers import Advisers
from bayes_shaping.shaping.race import Event
from bayes_shaping.shaping.shaper import Shaper, spans
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.seeding import GlobalRandomness
from bayes_shaping.tasks.task import Context, Task
from bayes_shaping.training.checkpoints import RunResult
from bayes_shaping.training.episode_log import DIVERGED, EpisodeLog, make_episode_log
from bayes_shaping.training.job import Job
from bayes_shaping.training.loop import QRun
from bayes_shaping.training.run import Run


class Runner:
    """Each kind of learner has a subclass, which its settings name as `runner`."""

    def __init__(self, job: Job, task: Task) -> None:
        self.job = job
        self.task = task
        if job.learner.discount(task) > task.gamma:
            raise InputError(f"learner.gamma={job.learner.gamma} must not be above domain.gamma={task.gamma}.")
        job.learner.check_task(task)
        built = build_experts(job.expert, Problem(job.domain, task, job.protocol))
        advice = {name: built.pop(name) for name in job.expert if isinstance(built[name], ActionAdvice)}
        self.potentials = Potentials(task, job.expert, built, job.has_impure_experts())
        self.advisers = Advisers(task, job.learner, job.expert, advice)
        columns = 7 + len(job.posterior.reports) * len(built) + 2 * len(advice)
        fewest_episodes = job.episodes or math.ceil((job.steps or 1) / task.max_steps)
        budget = "episodes" if job.episodes else "steps"
        limits.check_size("The results", job.runs * fewest_episodes * columns, f"Lower runs or {budget}.")
        self.calls_python = bool(
            task.calls_python or self.potentials.python or job.learner.calls_python(task) or self.advisers.calls_python
        )
        self.about_agents, self.space_of_agents = describe(task, job.domain.for_agents(job.settings()["domain"], task))

    def make(self, seed: int) -> Any:
        raise NotImplementedError

    def compile(self, run: Any) -> Callable[[Any], None]:
        """`Run.train`, for runs like this one."""
        return Run.train

    def export(self, run: Any) -> tuple[dict[str, Any], Stream]:
        """The arrays of its agent, and one of its streams."""
        raise NotImplementedError

    def close(self, run: Any) -> None:
        raise NotImplementedError

    def events(self, run: Any) -> list[Event]:
        return []

    def resume(self, run: Any) -> None:
        """Called once a checkpoint has been put into the run."""

    def may_be_sent(self) -> bool:
        return self.task.may_be_sent and getattr(self.job.learner, "device", "cpu") == "cpu"

    def new_episode_log(
        self, report: Array, advice_report: Array, test_every: int, has_race: bool = False
    ) -> EpisodeLog:
        """`test_every` is the learner's default."""
        job = self.job
        return make_episode_log(
            report,
            advice_report,
            episodes=job.episodes or 0,
            steps=job.steps or 0,
            has_race=has_race,
            test_every=job.test_every or test_every,
            stop_after=job.domain.stop_after,
            max_steps=self.task.max_steps,
        )

    def state_of(self, run: Any) -> tuple[Any, ...]:
        """What `capture` is given: the run, with its agent, posterior, log and generators; and Python's own state."""
        return (run, GlobalRandomness(), self.task.statistics) if self.calls_python else (run,)

    def run_result(self, seed: int, run: Any) -> RunResult:
        log = run.episode_log
        agent, stream = self.export(run)
        if not all(np.isfinite(array).all() for name, array in agent.items() if name != "potential"):
            raise InputError(DIVERGED)
        agent = agent | self.task.statistics.for_agent()
        size = self.job.runs * sum(array.nbytes for array in agent.values()) // 8
        limits.check_size("The trained agents", size, "Lower runs, or sweep over seed.")
        arrays = {
            "rows": log.table.rows(),
            "tests": log.tests.rows(),
            "spans": spans(stream, self.job.posterior),
            "events": as_array(self.events(run)),
        }
        # A run that goes on would change the arrays that its agent shares with it.
        keep = np.asarray if log.finished else np.array
        arrays |= {f"agent/{name}": keep(array) for name, array in (self.space_of_agents | agent).items()}
        steps = int(log.steps + log.test_steps), run.gradient_steps()
        return RunResult(seed, bool(log.finished), *steps, stream.posterior_state.describe(), arrays)


def generators(seed: int) -> tuple[np.random.Generator, np.random.Generator]:
    """For acting, and for advising. Apart, they keep runs paired: a noisy expert leaves the exploration as it was."""
    return np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])


class QRunner(Runner):
    def __init__(self, job: Job, task: Task) -> None:
        super().__init__(job, task)
        self.learner = typing.cast(EpsilonGreedy, job.learner)
        self.episodes = job.episodes or self.learner.episodes  # over which the schedules run
        self.make_agent = self.learner.prepare(task, self.episodes, job.steps or self.episodes * task.max_steps)

    def make(self, seed: int) -> QRun:
        job, task = self.job, self.task
        acting, advising = generators(seed)
        environment, test_environment = task.make_environments(seed, more_follow=seed + 1 < job.seed + job.runs)
        shaper = Shaper(self.potentials, job.posterior, job.protocol, advising)
        agent = self.make_agent(shaper.channels, acting)
        context = task.context(environment)
        in_play = _InPlay(context, task.context(test_environment), lambda: episode_log.testing)
        advised = context if test_environment is environment else in_play, agent.barred, np.zeros((0, 0))
        (steerer,) = self.advisers.steerers([advised], advising, job.steering, job.posterior.weighs_actions)
        episode_log = self.new_episode_log(shaper.posterior_state.report, steerer.report, test_every=1)
        return QRun(
            environment=environment,
            test_environment=test_environment,
            stream=shaper.add_stream(context, calls_back=True),
            steerer=steerer,
            agent=agent,
            explorer=self.learner.explorer(task, self.episodes, acting),
            episode_log=episode_log,
            scheduled_episodes=self.episodes,
            steering_episodes=float(job.steering.episodes or self.episodes / 2),
        )

    def compile(self, run: QRun) -> Callable[[QRun], None]:
        short = max(len(run.stream.coefficients), self.task.coordinates.size) <= SHORT_LOOP
        return compile_for(Run.train, run, short_loops=short)

    def export(self, run: QRun) -> tuple[dict[str, Any], Stream]:
        return run.agent.export(run.stream.rewards.mix), run.stream

    def close(self, run: QRun) -> None:
        run.environment.close()
        if run.test_environment is not run.environment:
            run.test_environment.close()


class _InPlay:
    """The context of whichever of a run's two environments is being played."""

    def __init__(self, training: Context, testing: Context, is_testing: Callable[[], bool]) -> None:
        self.training = training
        self.testing = testing
        self.is_testing = is_testing

    def __getattr__(self, name: str) -> Any:
        return getattr(self.testing if self.is_testing() else self.training, name)
