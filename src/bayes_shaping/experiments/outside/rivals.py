"""Other ways to use the same mixed advice. All but the bonus shape exactly, with settings chosen by a search."""

import functools
import itertools
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from bayes_shaping.api import make_job
from bayes_shaping.arrays import Array
from bayes_shaping.experiments.base import override, with_experts
from bayes_shaping.experiments.baselines.bonus import BEST_SCALE, Bonus, standardised_scales
from bayes_shaping.experiments.outside.rows import BEST, ROWS
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import build_experts
from bayes_shaping.experts.potentials import Potentials

AVERAGE, ONE_SCALE, BANDIT, HURL = RIVALS = "standardised average", "best single scale", "bandit", "HuRL"
BONUS = "fixed bonus"
RANDOM_STEPS = 5000
CRASH = -120  # the bare lander's return


class Tuning(NamedTuple):
    scale: float  # the potential's standard deviation under random play, in units of reward
    level: float = 0.0  # its mean, in those deviations
    gamma: float | None = None  # from which HuRL's discount rises


# The best of `grid`, as `experiment.search=true` finds them.
CHOSEN: dict[str, dict[str, Tuning]] = {
    "tabular DoorKey": {
        AVERAGE: Tuning(0.003, 5),
        ONE_SCALE: Tuning(0.003, 5),
        BANDIT: Tuning(0.03, 5),
        HURL: Tuning(0.03, 2, 0.8),
    },
    "Maze": {AVERAGE: Tuning(0.03), ONE_SCALE: Tuning(0.3), BANDIT: Tuning(0.03), HURL: Tuning(0.03, 0, 0.95)},
    "Reacher": {AVERAGE: Tuning(0.3), ONE_SCALE: Tuning(0.03), BANDIT: Tuning(0.3), HURL: Tuning(0.03, 0, 0.95)},
}


def grid(task: str, rival: str) -> Iterator[Tuning]:
    """A level is a table's first guess at Q, and a critic soon cancels it."""
    is_table = "learner=q" in ROWS[task].learner
    scales, levels = ((0.003, 0.03, 0.3), (0.0, 2.0, 5.0)) if is_table else ((0.03, 0.3, 3.0), (0.0,))
    gammas = (0.8, 0.95) if rival == HURL else (None,)
    return itertools.starmap(Tuning, itertools.product(scales, levels, gammas))


@functools.cache
def _random_answers(name: str) -> Array:
    """[state, expert], under random play."""
    job = make_job({"name": "gym", **ROWS[name].task}, ROWS[name].mixed())
    with closing(job.open()) as task:
        potentials = Potentials(
            task, job.expert, build_experts(job.expert, Problem(job.domain, task, job.protocol)), True
        )
        answers = np.zeros((RANDOM_STEPS, len(job.expert)))
        for row, moment in zip(answers, task.roll(task.at_random()), strict=False):
            potentials.ask_python(task.context(moment.environment), row)
    return answers


def bonus_overrides(task: str) -> list[str]:
    """An untrained agent scores about 0, but on the lander."""
    size = BEST_SCALE * (BEST[task] - (CRASH if task.startswith("lander") else 0))
    scales = [float(f"{scale:.4g}") for scale in standardised_scales(_random_answers(task), size)]
    posterior = {"_target_": f"{Bonus.__module__}.Bonus", "name": "bonus", "scales": scales}
    return [
        "posterior=uniform",
        "~posterior.prior",
        override("posterior", posterior),
        *with_experts(ROWS[task].mixed()),
    ]


def overrides(task: str, rival: str, tuning: Tuning) -> list[str]:
    answers = _random_answers(task)
    experts = ROWS[task].mixed()
    factors = np.ones(len(experts)) if rival == ONE_SCALE else 1 / answers.std(0)
    if rival != BANDIT:  # which follows one expert at a time
        factors /= (answers * factors).mean(1).std()
    factors *= tuning.scale
    offsets = tuning.scale * tuning.level - factors * answers.mean(0)
    scaled = {
        name: {**expert, "scale": float(f"{factor * expert.get('scale', 1.0):.4g}"), "offset": float(f"{offset:.4g}")}
        for (name, expert), factor, offset in zip(experts.items(), factors, offsets, strict=True)
    }
    horizon = [f"learner.gamma={tuning.gamma}", "learner.gamma_rises=true"] if tuning.gamma else []
    return [f"posterior={'bandit' if rival == BANDIT else 'uniform'}", *horizon, *with_experts(scaled)]
