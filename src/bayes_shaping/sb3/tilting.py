"""Tilts the advantages in an on-policy model's rollout buffer."""

import copy
import functools
from typing import Any

import numpy as np

from bayes_shaping.compiler.links import bind
from bayes_shaping.learners.ppo import INPUT_LIMIT, Ppo
from bayes_shaping.learners.rollout_states import make_rollout_states
from bayes_shaping.networks.inputs import make_inputs
from bayes_shaping.sb3.vector import VecShaping
from bayes_shaping.shaping.guard import GO_BACK, GO_ON, KEEP
from bayes_shaping.shaping.race import fading
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.tilt import make_tilt


class Tilter:
    """The experts' critic is this package's own, and sees the task's own observations."""

    def __init__(self, model: Any, shaper: Shaper, env: VecShaping) -> None:
        task = shaper.task
        shape = (model.rollout_buffer.buffer_size, model.n_envs)
        inputs: Any = make_inputs(task, rescale=False)
        states = make_rollout_states(task, inputs if task.image else inputs._replace(limit=INPUT_LIMIT), *shape, True)
        networks = Ppo.named("learner", {"name": "ppo", "device": str(model.device) if task.image else "cpu"})
        self.model = model
        self.env = env
        self.tilt: Any = make_tilt(shaper, networks, states)
        self.vectors = np.zeros((model.n_envs, task.coordinates.size))
        self.kept = copy.deepcopy(model.policy.state_dict())
        self.step = 0
        self.order = GO_ON
        self.is_on = True
        self.is_biased = False

    @functools.cached_property
    def _calls(self) -> tuple[Any, Any]:
        return bind(self.tilt.critic.states, "observe_all", 0, self.vectors), bind(self.tilt, "apply", 0.0)

    def begin_rollout(self, spent: float) -> None:
        if self.tilt.critic.rollouts == 0:  # training may be resumed, with part of its budget spent
            self.tilt.guard.start_batch(spent)
        self.step = 0
        self.is_on = not self.tilt.is_over(spent)
        self.is_biased = self.is_biased and fading(spent) > 0
        if self.is_on:
            self._observe()

    def note_step(self) -> None:
        if self.is_on:
            tilt, t = self.tilt, self.step
            tilt.rewards[t] = self.env.rewards
            tilt.terminated[t] = self.env.terminated
            tilt.ended[t] = self.env.ended
            for i, each in enumerate(self.env.vector_shaper.copies):
                tilt.critic.changes[t, i] = each.stream.changes
                tilt.levels[t, i] = each.stream.levels
            self.step += 1
            self._observe()

    def _observe(self) -> None:
        for vector, each in zip(self.vectors, self.env.vector_shaper.copies, strict=True):
            vector[:] = each.vector
        self._calls[0]((self.step, self.vectors))

    def apply(self, spent: float) -> None:
        """The critic's targets have been worked out by now, and stay the task's own."""
        if not self.is_on:
            return
        advantages = self.model.rollout_buffer.advantages
        self.tilt.advantages[:] = advantages
        self.tilt.task_values[:] = self.model.rollout_buffer.values
        self.order = int(self._calls[1]((spent,)))
        self.is_biased = self.is_biased or not np.array_equal(advantages, self.tilt.advantages)
        advantages[:] = self.tilt.advantages
        if self.order == KEEP:
            self.kept = copy.deepcopy(self.model.policy.state_dict())

    def end_update(self) -> None:
        if self.order == GO_BACK:
            self.model.policy.load_state_dict(self.kept)
        self.order = GO_ON
