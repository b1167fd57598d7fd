"""The race with one part taken out. Each entry makes the patch that does so."""

from unittest.mock import patch

import numpy as np

from bayes_shaping.learners import ppo
from bayes_shaping.shaping import expert_critic, race
from bayes_shaping.shaping.race import ADVISED, Race, standardised
from bayes_shaping.training.ppo.racing import Racing


def with_settings(**changes):
    start = Race.__init__

    def changed(self, names, settings, rng):
        start(self, names, settings._replace(**changes), rng)

    return patch.object(Race, "__init__", changed)


def followed_by(owner, name, then):
    method = getattr(owner, name)

    def changed(self, *arguments):
        method(self, *arguments)
        then(self)

    return patch.object(owner, name, changed)


def without_control():
    """The advised policy plays every step, and is never judged."""
    return patch.multiple(
        Race, note_episodes=lambda *_: None, leader=ADVISED, share=lambda self: float(not self.is_over)
    )


def forget_the_others_steps(racing):
    if not racing.race.is_over:
        for player, actor in enumerate(racing.agent.actors):
            own = racing.notes.players == player
            actor.advantages[~own] = 0.0
            actor.advantages[own] = standardised(actor.advantages[own]) if own.any() else 0.0


PARTS = {
    "the control": without_control,
    "the weights": lambda: with_settings(weighs=False),
    "learning from the other's steps": lambda: followed_by(Racing, "update", forget_the_others_steps),
    "the weight min(1, π/μ)": lambda: followed_by(Racing, "update", lambda r: r.agent.log_probs.fill(-np.inf)),
    "more steps for the leader": lambda: patch.object(race, "FEWEST", 0.5),
    "the experts' critic": lambda: patch.object(expert_critic, "EPOCHS", 0),
    "copying the winner": lambda: patch.object(race, "SURE", 2.0),
    "new mixes while nothing pays": lambda: patch.object(race, "PATIENCE", 1.0),
    "`least`": lambda: with_settings(least=0.0),
    "the critic's start at 0": lambda: patch.object(ppo, "CRITIC_GAIN", 1.0),
}
