"""Sets up the steering of each run of a job."""

import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import links
from bayes_shaping.errors import ExpertError, InputError
from bayes_shaping.experts.actions import ActionAdvice, RatingFunction
from bayes_shaping.experts.base import Expert
from bayes_shaping.learners.base import EpsilonGreedy, Learner
from bayes_shaping.posteriors.trials import make_trials
from bayes_shaping.settings.base import Count, Positive, Settings
from bayes_shaping.shaping.advice_table import AdviceTable, make_advice_table
from bayes_shaping.shaping.forms import Adviser, Decision, Pies
from bayes_shaping.shaping.steering import AdviserSet, Steerer
from bayes_shaping.tasks.task import Context, Task

REMEMBERED_GAMMA = 0.9  # the most by which a learned Φ looks ahead, unless it is paid


FORMS = {
    "steer": "shaping.forms:Steer",
    "blend": "shaping.forms:Blend",
    "pies": "shaping.forms:Pies",
    "feedback": "shaping.forms:Feedback",
    "initial": "shaping.forms:Initial",
    "look_ahead": "experiments.baselines.forms:LookAhead",
    "look_back": "experiments.baselines.forms:LookBack",
    "dpba": "experiments.baselines.forms:Dpba",
    "reward": "experiments.baselines.forms:Reward",
    "potential": "experiments.baselines.forms:ActionPotential",
}


def _class_of(form: str) -> type[Adviser]:
    return pkgutil.resolve_name(f"bayes_shaping.{FORMS[form]}")


class Steering(Settings):
    strength: Positive | None = 1.5
    share: Annotated[float, Field(gt=0, le=1)] | None = 0.3
    episodes: Count | None = None


class Advisers:
    """The experts that advise on actions, and the work on them that all of a job's runs share."""

    def __init__(self, task: Task, learner: Learner, experts: Mapping[str, Expert], built: Mapping[str, ActionAdvice]):
        if not task.lists_actions:  # nothing can be remembered for each action
            built = {
                name: replace(each, form="steer") if each.form == "blend" else each for name, each in built.items()
            }
        forms = {advice.form for advice in built.values()}
        self.outlasts_xi = bool(forms - {"steer", "blend", "pies"})
        self.acts_in_tests = bool(forms & {"initial", "look_ahead"})
        self.task = task
        self.experts = experts
        self.built = built
        self.names = list(built)
        self.calls_python = any(advice.calls_python for advice in built.values())
        for name, advice in built.items():
            _check_pair(name, advice.form, learner, task)
        self.remembering = [name for name, advice in built.items() if issubclass(_class_of(advice.form), Pies)]
        if self.remembering:
            self.bins = learner.bins_for(task)
            size = len(self.remembering) * int(self.bins.starts[-1]) * len(task.actions)
            limits.check_size("The tables of learned advice", size, "Use form=steer, or fewer learner.bins.")

    def steerers(
        self, streams: list[tuple[Context, Array, Array]], rng: np.random.Generator, steering: Steering, weighs: bool
    ) -> list[Steerer]:
        """One for each stream, given by its context, barred actions and candidates. They share what they learn."""
        shared_trials = make_trials(len(self.names), rng, weighs, self.task.gamma)
        tables = {name: self._table(self.built[name]) for name in self.remembering}
        share = steering.share if steering.share and steering.strength else 0.0
        made = []
        for context, barred, candidates in streams:
            trials = shared_trials.for_another_stream()
            scores, initial, lasting = np.zeros((3, len(candidates) or len(self.task.actions)))
            decision = Decision(barred, scores, initial, lasting)
            advisers = []
            for j, name in enumerate(self.names):
                rating = self.built[name].make(context, candidates, rng)
                advisers.append(self._adviser(name, rating, decision, tables.get(name), trials.followed[j : j + 1]))
            linked = links(advisers, begin=(), see=(scores,), steer=(), act=(scores,), pay=())
            sets = [AdviserSet(linked, trials, decision, steering.strength or 0.0, share)] if advisers else []
            linked = links(
                sets, begin=(0.0,), see=(scores,), steer=(0.0,), consult=(0,), act=(scores,), pay=(0.0,), finish=()
            )
            made.append(Steerer(linked, decision, trials.report, self.outlasts_xi, self.acts_in_tests))
        return made

    def _table(self, advice: ActionAdvice) -> AdviceTable:
        usual = self.task.gamma if advice.form == "dpba" else min(self.task.gamma, REMEMBERED_GAMMA)
        return make_advice_table(
            self.bins, len(self.task.actions), advice.lr, usual if advice.gamma is None else advice.gamma
        )

    def _adviser(
        self, name: str, rating_function: RatingFunction, decision: Decision, table: AdviceTable | None, followed: Array
    ) -> Adviser:
        def complain(_: int) -> None:
            raise ExpertError(f"Expert {name!r} gave a rating that, with its scale and offset, is too large.")

        advice = self.built[name]
        expert = self.experts[name]
        form = _class_of(self.built[name].form)
        offered = {
            "rating_function": links([rating_function], rate=(np.zeros(0), 0)),
            "scale": expert.scale,
            "offset": expert.offset,
            "complain": PythonCall(complain),
            "decision": decision,
            "followed": followed,
            "ratings": np.zeros_like(decision.scores),
            "gamma": self.task.gamma,
            "preferences": np.zeros_like(decision.scores),
            "table": table and table.for_another_stream(),
            "lags": getattr(rating_function, "lags", None),
            "fade": 0.5 ** (1 / advice.half_life),
        }
        return form(**{field: offered[field] for field in form._fields[:-1]})  # type: ignore[attr-defined]


def _check_pair(name: str, form: str, learner: Learner, task: Task) -> None:
    on_policy = getattr(learner, "on_policy", None)  # only tables say
    if not isinstance(learner, EpsilonGreedy) and form not in ("steer", "blend", "pies", "feedback"):
        why = "it can only be steered"
    elif not task.lists_actions and form != "steer":
        why = "that needs a finite set of actions"
    elif form in ("look_ahead", "look_back") and not on_policy:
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
