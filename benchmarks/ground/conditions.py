"""Trains a family under a method or a baseline."""

from bayes_shaping.experiments.baselines.bonus import BEST_SCALE, Bonus, standardised_scales
from bayes_shaping.experts.uninformed import Rand
from bayes_shaping.learners.base import Learner
from bayes_shaping.posteriors.base import Posterior
from bayes_shaping.results.folder import Folder
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.training.job import Job
from ground.families import FAMILIES, Rating, domain, random_answers

NONE, TWO, BONUS, PLAUSIBLE, MIXED, WRONG = "none", "two policies", "fixed bonus", "plausible", "mixed", "wrong"
HIDDEN, ROLLOUT_STEPS = [32, 32], 2048


def applies(name, condition):
    """A bonus is paid only for potentials."""
    return condition != BONUS or not isinstance(FAMILIES[name].plausible[0], Rating)


def experts_of(family, condition):
    mixed = family.plausible + family.wrong
    noise = (Rand(limit=1),)  # two policies that learned from the same advantages would stay the same
    advice = {NONE: (), TWO: noise, BONUS: mixed, PLAUSIBLE: family.plausible, MIXED: mixed, WRONG: family.wrong}
    return {f"expert_{k}": expert for k, expert in enumerate(advice[condition])}


def posterior_of(name, condition, bonus_scale):
    if condition != BONUS:
        return Posterior.named("posterior", "calibrated")
    size = bonus_scale * (FAMILIES[name].best - FAMILIES[name].worst)
    return Bonus(name="bonus", scales=standardised_scales(random_answers(name), size))


def train(name, condition, seed, runs, bonus_scale=BEST_SCALE):
    family = FAMILIES[name]
    learner = {"name": "ppo", "hidden": HIDDEN, "copies": family.copies, "rollout": ROLLOUT_STEPS // family.copies}
    job = Job(
        domain=domain(name),
        learner=Learner.named("learner", learner),
        expert=experts_of(family, condition),
        posterior=posterior_of(name, condition, bonus_scale),
        protocol=Protocol.named("protocol", "safe"),
        steps=family.steps,
        seed=seed,
        runs=runs,
    )
    return Folder(job, None).run("ground")
