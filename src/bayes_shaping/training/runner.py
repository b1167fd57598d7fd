"""Puts a job's parts together into runs, and takes each run's result."""

import math
import typing
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from bayes_shaping import limits
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.pipelines import SHORT_LOOP
from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import ActionAdvice
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import build_experts
from bayes_shaping.experts.potentials import Potentials
from bayes_shaping.experts.saved import describe
from bayes_shaping.learners.base import EpsilonGreedy, Learner
from bayes_shaping.persistence.state import GlobalRandomness, as_array
from bayes_shaping.shaping.advisers import Advisers
from bayes_shaping.shaping.race import Event
from bayes_shaping.shaping.shaper import Shaper, spans
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.task import Context, Task
from bayes_shaping.training.checkpoints import RunResult
from bayes_shaping.training.episode_log import DIVERGED, EpisodeLog, make_episode_log
from bayes_shaping.training.job import Job
from bayes_shaping.training.loop import QRun, train


class Runner:
    """Each kind of learner has a subclass. A run is any part with a `episode_log`, and a `learner` that counts its steps."""

    _by_learner: ClassVar[dict[type, type["Runner"]]] = {}

    def __init_subclass__(cls, learner: type[Learner]) -> None:
        Runner._by_learner[learner] = cls

    @staticmethod
    def of(job: Job, task: Task) -> "Runner":
        kinds = Runner._by_learner
        return next(kinds[kind] for kind in type(job.learner).__mro__ if kind in kinds)(job, task)

    def __init__(self, job: Job, task: Task) -> None:
        self.job, self.task = job, task
        if job.learner.discount(task) > task.gamma:
            raise InputError(f"learner.gamma={job.learner.gamma} must not be above domain.gamma={task.gamma}.")
        job.learner.check_task(task)
        built = build_experts(job.expert, Problem(job.domain, task, job.protocol))
        advice = {name: built.pop(name) for name in job.expert if isinstance(built[name], ActionAdvice)}
        self.potentials = Potentials(task, job.expert, built, job.has_impure_experts())
        self.advisers = Advisers(task, job.learner, job.expert, advice)
        self.reported = len(job.posterior.reports) * len(built) + 2 * len(advice)
        fewest_episodes = job.episodes or math.ceil((job.steps or 1) / task.max_steps)
        budget = "episodes" if job.episodes else "steps"
        limits.check_size("The results", job.runs * fewest_episodes * (7 + self.reported), f"Lower runs or {budget}.")
        self.raced: list[str] = []  # the experts that are judged against a control
        self.calls_python = bool(
            task.calls_python or self.potentials.python or job.learner.calls_python(task) or self.advisers.calls_python
        )
        self.about_agents, self.space_of_agents = describe(task, job.domain.for_agents(job.settings()["domain"], task))

    def make(self, seed: int) -> Any:
        raise NotImplementedError

    def compile(self, run: Any) -> Callable[[Any], None]:
        """A function that trains a run until it is finished, paused or cancelled."""
        raise NotImplementedError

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

    def new_episode_log(self, usual_test_every: int) -> EpisodeLog:
        job = self.job
        budget = job.episodes or 0, job.steps or 0
        test_every, columns = job.test_every or usual_test_every, self.reported + bool(self.raced)
        return make_episode_log(columns, *budget, test_every, job.domain.stop_after, self.task.max_steps)

    def state_of(self, run: Any) -> tuple[Any, ...]:
        """All that a checkpoint must keep."""
        if not self.calls_python:
            return (run,)
        return run, PythonCall(print, GlobalRandomness()), PythonCall(print, self.task.statistics)

    def run_result(self, seed: int, run: Any) -> RunResult:
        progress, (agent, stream) = run.episode_log.now, self.export(run)
        if not all(np.isfinite(array).all() for name, array in agent.items() if name != "potential"):
            raise InputError(DIVERGED)
        agent = agent | self.task.statistics.for_agent()
        size = self.job.runs * sum(array.nbytes for array in agent.values()) // 8
        limits.check_size("The trained agents", size, "Lower runs, or sweep over seed.")
        arrays = run.episode_log.arrays() | {
            "spans": spans(stream, self.job.posterior),
            "events": as_array(self.events(run)),
        }
        # A run that goes on would change the arrays that its agent shares with it.
        keep = np.asarray if progress.finished else np.array
        arrays |= {f"agent/{name}": keep(array) for name, array in (self.space_of_agents | agent).items()}
        steps = int(progress.steps + progress.test_steps), run.learner.gradient_steps()
        return RunResult(seed, bool(progress.finished), *steps, stream.posterior_state.describe(), arrays)


def generators(seed: int) -> tuple[np.random.Generator, np.random.Generator]:
    """For acting, and for advising. Apart, they keep runs paired: a noisy expert leaves the exploration as it was."""
    return np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])


class QRunner(Runner, learner=EpsilonGreedy):
    def __init__(self, job: Job, task: Task) -> None:
        super().__init__(job, task)
        self.learner = typing.cast(EpsilonGreedy, job.learner)
        self.episodes = job.episodes or self.learner.episodes  # over which the schedules run
        self.make_agent = self.learner.prepare(task, self.episodes, job.steps or self.episodes * task.max_steps)

    def make(self, seed: int) -> QRun:
        job, task, episode_log, (acting, advising) = self.job, self.task, self.new_episode_log(1), generators(seed)
        environment, test_environment = task.make_environments(seed, more_follow=seed + 1 < job.seed + job.runs)
        shaper = Shaper(self.potentials, job.posterior, job.protocol, advising)
        learner, contexts = (
            self.make_agent(shaper.channels, acting),
            (task.context(environment), task.context(test_environment)),
        )
        in_play = _InPlay(contexts, episode_log.now) if test_environment is not environment else contexts[0]
        (steerer,) = self.advisers.steerers(
            [(in_play, learner.barred, np.zeros((0, 0)))], advising, job.steering, job.posterior.weighs_actions
        )
        return QRun(
            environment=environment,
            test_environment=test_environment,
            stream=shaper.add_stream(contexts[0], calls_back=True),
            steerer=steerer,
            learner=learner,
            explorer=self.learner.explorer(task, self.episodes, acting),
            episode_log=episode_log,
            scheduled_episodes=self.episodes,
            steering_episodes=float(job.steering.episodes or self.episodes / 2),
        )

    def compile(self, run: QRun) -> Callable[[QRun], None]:
        short = max(len(run.stream.coefficients), self.task.coordinates.size) <= SHORT_LOOP
        return compile_for(train, run, short_loops=short)

    def export(self, run: QRun) -> tuple[dict[str, Any], Stream]:
        return run.learner.export(run.stream.rewards.mix), run.stream

    def close(self, run: QRun) -> None:
        run.environment.close()
        if run.test_environment is not run.environment:
            run.test_environment.close()


class _InPlay:
    """A context of whichever of a run's two environments is being played."""

    def __init__(self, contexts: tuple[Context, Context], progress: Progress) -> None:
        self.contexts, self.progress = contexts, progress

    def __getattr__(self, name: str) -> Any:
        return getattr(self.contexts[1 if self.progress.testing else 0], name)
