"""Sets up a coach for each run of a job."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from bayes_shaping import limits
from bayes_shaping.advice.base import Advice, Form
from bayes_shaping.advice.coach import Coach
from bayes_shaping.advice.memory import make_memory
from bayes_shaping.advice.weighing import make_weighing
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import fetch, links
from bayes_shaping.compiler.parts import Array, variables
from bayes_shaping.domains.base import Task, World
from bayes_shaping.errors import ExpertError, InputError
from bayes_shaping.experts.base import Expert
from bayes_shaping.learners.base import Learner
from bayes_shaping.settings import Count, Positive, Settings

_ADVISER = np.dtype(
    [("form", np.int64)]
    + [(name, float) for name in ("scale", "offset", "lr", "gamma", "fade", "advice", "earlier", "spread", "pressed")]
)


class Steering(Settings):
    strength: Positive | None = 1.5
    episodes: Count | None = None


def _rate(pointer: Any, observation: Array, action: int) -> float:
    return float(fetch(pointer).rate(observation, action))


class Coaching:
    """The work on a job's action experts that all its runs share."""

    def __init__(
        self, task: Task, learner: Learner, experts: Mapping[str, Expert], built: Mapping[str, Advice]
    ) -> None:
        self.task, self.built, self.names = task, built, list(built)
        self.calls_python = any(advice.calls_python for advice in built.values())
        self.advisers = np.zeros(len(built), _ADVISER)
        for adviser, (name, advice) in zip(self.advisers, built.items(), strict=True):
            _check_pair(name, advice.form, learner, task)
            adviser["form"] = get_args(Form).index(advice.form)
            adviser["scale"], adviser["offset"], adviser["lr"] = (experts[name].scale, experts[name].offset, advice.lr)
            adviser["gamma"] = (
                advice.gamma if advice.gamma is not None else min(task.gamma, 1 if advice.form == "dpba" else 0.9)
            )
            adviser["fade"] = 0.5 ** (1 / advice.half_life) if advice.form == "feedback" else 1.0
        self.remembers = [advice.form in ("blend", "pies", "dpba", "feedback") for advice in built.values()]
        self.bins = learner.bins_for(task) if any(self.remembers) else None
        if self.bins:
            size = sum(self.remembers) * int(self.bins.starts[-1]) * len(task.actions)
            limits.check_size("The tables of learned advice", size, "Use form=steer, or fewer learner.bins.")

    def coach(
        self, explorer: Any, world: World, rng: np.random.Generator, steering: Steering, episodes: int, weighs: bool
    ) -> Coach:
        raters = [advice.make(world, rng) for advice in self.built.values()]

        def complain(j: int) -> None:
            raise ExpertError(f"Expert {self.names[j]!r} gave a rating that, with its scale and offset, is too large.")

        shape = len(raters), len(self.task.actions)
        return Coach(
            **explorer._asdict(),
            raters=links(_rate, raters, np.zeros(0), 0),
            complain=PythonCall(complain),
            advisers=self.advisers.copy(),
            ratings=np.zeros(shape),
            preferences=np.zeros(shape[1]),
            memory=make_memory(self.bins, self.remembers, shape[1]),
            weighing=make_weighing(len(raters), rng, weighs, self.task.gamma),
            scores=np.zeros(shape[1]),
            strength=steering.strength or 0.0,
            fade_episodes=float(steering.episodes or episodes / 2),
            gamma=self.task.gamma,
            state=variables(xi=1.0, spread=0.0),
        )


def _check_pair(name: str, form: str, learner: Learner, task: Task) -> None:
    on_policy = getattr(learner, "on_policy", None)  # only tables say
    if form in ("look_ahead", "look_back") and not on_policy:
        why = "its shaping depends on the actions taken, so it needs an on-policy table"
    elif form == "initial" and on_policy is None:
        why = "a network cannot be started from given values"
    elif form == "look_back" and task.gamma == 0:
        why = "it divides by the discount, which is 0"
    elif form in ("look_ahead", "look_back") and learner.discount(task) != task.gamma:
        why = "with a shorter horizon its terms no longer cancel"
    else:
        return
    raise InputError(
        f"Expert {name!r} has form={form}, which learner={learner.name} cannot use: {why}. Use form=steer."
    )
