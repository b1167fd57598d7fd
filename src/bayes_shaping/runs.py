"""Puts a job's parts together into runs, and takes each run's record."""

from typing import Any

import numpy as np

from bayes_shaping import limits
from bayes_shaping.advice.base import Advice
from bayes_shaping.advice.coaching import Coaching
from bayes_shaping.agents import describe
from bayes_shaping.checkpoints import Record
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import variables
from bayes_shaping.domains.base import Task, World
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import build_experts
from bayes_shaping.experts.panel import Potentials
from bayes_shaping.job import Job
from bayes_shaping.posteriors.base import WINDOW
from bayes_shaping.shaping import Shaper, make_shaper, spans
from bayes_shaping.spaces import Coordinates
from bayes_shaping.state import GlobalRandomness
from bayes_shaping.training import DIVERGED, SCORES, Run


class RunMaker:
    def __init__(self, job: Job, task: Task) -> None:
        self.job, self.task = job, task
        if job.learner.discount(task) > task.gamma:
            raise InputError(f"learner.gamma={job.learner.gamma} must not be above domain.gamma={task.gamma}.")
        built = build_experts(job.expert, Problem(job.domain, task, job.protocol))
        advice = {name: built.pop(name) for name in job.expert if isinstance(built[name], Advice)}
        self.potentials = Potentials(task, job.expert, built, job.has_impure_experts())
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
            task.calls_python or self.potentials.python or self.recipe.calls_python or self.coaching.calls_python
        )
        self.about_agents, self.space_of_agents = describe(task, job.settings()["domain"])

    def _shaper(self, rng: np.random.Generator) -> Shaper:
        job, task = self.job, self.task
        dimensions = task.coordinates.size * job.posterior.reads_observations
        belief, window = self.make_belief(rng), min(task.max_steps, WINDOW)
        reweight = job.protocol.reweight and belief.changes()
        return make_shaper(belief, dimensions, task.gamma, window, job.protocol.zero_terminal, reweight)

    def make(self, seed: int) -> Run:
        job, task = self.job, self.task
        # Separate streams keep runs paired: adding a noisy expert leaves the exploration as it was.
        acting, advising = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])
        worlds, shaper = task.make_worlds(seed, more_follow=seed + 1 < job.seed + job.runs), self._shaper(advising)
        progress = variables(
            episodes=0, perfect_tests=0, score=0.0, testing=False, finished=False, pause=False, cancelled=False
        )
        policy: Any = job.learner.explorer(task, job.episodes, acting)
        if self.coaching.names:
            policy = self.coaching.coach(
                policy, _InPlay(worlds, progress), advising, job.steering, job.episodes, job.posterior.weighs_actions
            )
        return Run(
            *worlds,
            self.potentials.panel(worlds[0], advising, 1 if job.protocol.ask_once else 3),
            shaper,
            self.recipe.make(acting),
            policy,
            task.max_steps,
            job.domain.stop_after,
            np.zeros((job.episodes, len(SCORES))),
            np.zeros((job.episodes, *shaper.belief.report.shape)),
            np.zeros((job.episodes, 2, len(self.coaching.names))),
            progress,
        )

    def state_of(self, run: Run) -> tuple[Any, ...]:
        """All that a checkpoint must keep."""
        return (run, PythonCall(print, GlobalRandomness())) if self.calls_python else (run,)

    def record(self, seed: int, run: Run) -> Record:
        done, agent = run.progress.episodes, run.learner.export(run.shaper.signal.mix)
        if not all(np.isfinite(array).all() for name, array in agent.items() if name != "potential"):
            raise InputError(DIVERGED)
        arrays = {
            "scores": run.scores[:done],
            "reports": run.reports[:done],
            "advice_reports": run.advice_reports[:done],
        }
        arrays["spans"] = spans(run.shaper, self.job.posterior.reports)
        # A run that goes on would change the arrays that its agent shares with it.
        keep = np.asarray if run.progress.finished else np.array
        arrays |= {f"agent/{name}": keep(array) for name, array in (self.space_of_agents | agent).items()}
        return Record(
            seed, bool(run.progress.finished), run.learner.gradient_steps(), run.shaper.belief.describe(), arrays
        )


class _InPlay(World):
    """For Python's experts: whichever of a run's two worlds is being played."""

    def __init__(self, worlds: tuple[World, World], progress: Any) -> None:
        vars(self).update(worlds=worlds, progress=progress)

    def native(self, coordinates: Coordinates) -> Any:
        return vars(self)["worlds"][1 if vars(self)["progress"]["testing"] else 0].native(coordinates)
