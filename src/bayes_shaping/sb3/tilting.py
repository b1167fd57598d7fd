"""Tilts the advantages in an on-policy model's rollout buffer."""

import copy
import functools
from typing import Any

import numpy as np

from bayes_shaping.compiler.links import bind, fetch
from bayes_shaping.learners.ppo import INPUT_LIMIT, Ppo
from bayes_shaping.learners.rollout_states import make_rollout_states
from bayes_shaping.networks.inputs import make_inputs
from bayes_shaping.sb3.vector import VecShaping
from bayes_shaping.shaping.guard import GO_BACK, GO_ON, KEEP
from bayes_shaping.shaping.race import fading
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.tilt import apply_tilt, make_tilt


def _observe(pointer: Any, t: int) -> float:
    states, vectors = fetch(pointer)
    for i in range(len(vectors)):
        states.observe(t, i, vectors[i])
    if t == len(states.rows) - 1:
        states.normalise()
    return 0.0


class Tilter:
    """The experts' critic is this package's own, and sees the task's own observations."""

    def __init__(self, model: Any, shaper: Shaper, copies: VecShaping) -> None:
        task, shape = shaper.task, (model.rollout_buffer.buffer_size, model.n_envs)
        inputs: Any = make_inputs(task, rescale=False)
        states = make_rollout_states(task, inputs if task.image else inputs._replace(limit=INPUT_LIMIT), *shape, True)
        networks = Ppo.named("learner", {"name": "ppo", "device": str(model.device) if task.image else "cpu"})
        self.model, self.copies = model, copies
        self.tilt: Any = make_tilt(shaper, networks, states)
        self.vectors = np.zeros((model.n_envs, task.coordinates.size))
        self.kept = copy.deepcopy(model.policy.state_dict())
        self.step, self.order, self.is_on, self.is_biased = 0, GO_ON, True, False

    @functools.cached_property
    def _calls(self) -> tuple[Any, Any]:
        return bind(_observe, (self.tilt.critic.states, self.vectors), 0), bind(apply_tilt, self.tilt, 0.0)

    def begin_rollout(self, spent: float) -> None:
        if self.tilt.critic.rollouts == 0:  # training may be resumed, with part of its budget spent
            self.tilt.guard.start_batch(spent)
        self.step, self.is_on = 0, not self.tilt.is_over(spent)
        self.is_biased = self.is_biased and fading(spent) > 0
        if self.is_on:
            self._observe()

    def note_step(self) -> None:
        if self.is_on:
            self.tilt.steps[self.step] = self.copies.steps
            self.step += 1
            self._observe()

    def _observe(self) -> None:
        for vector, feed in zip(self.vectors, self.copies.feeds, strict=True):
            vector[:] = feed.vector
        self._calls[0]((self.step,))

    def apply(self, spent: float) -> None:
        """The critic's targets have been worked out by now, and stay the task's own."""
        if not self.is_on:
            return
        advantages = self.model.rollout_buffer.advantages
        self.tilt.advantages[:], self.tilt.task_values[:] = advantages, self.model.rollout_buffer.values
        self.order = int(self._calls[1]((spent,)))
        self.is_biased = self.is_biased or not np.array_equal(advantages, self.tilt.advantages)
        advantages[:] = self.tilt.advantages
        if self.order == KEEP:
            self.kept = copy.deepcopy(self.model.policy.state_dict())

    def end_update(self) -> None:
        if self.order == GO_BACK:
            self.model.policy.load_state_dict(self.kept)
        self.order = GO_ON
