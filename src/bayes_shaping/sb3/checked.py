"""One copy of a job's task as Stable-Baselines3 steps it: through the boundary, and within the job's time limit."""

from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.domains.adapter import RESET, REWARD, SCORE, GymAdapter
from bayes_shaping.errors import InputError
from bayes_shaping.sb3.vector import OWN_REWARD
from bayes_shaping.tasks.boundary import own_copy
from bayes_shaping.tasks.task import Task

DIVERGED = "The policy diverged. Lower learner.kwargs.learning_rate, or scale the rewards or experts down."


class CheckedEnv(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], task: Task, obeys_masks: bool) -> None:
        super().__init__(env)
        self.adapter = GymAdapter(env, task, None, owned=False)
        self.obeys_masks = obeys_masks
        self.length = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self.adapter.seed = seed
        self.length = 0
        self.adapter.advance(RESET)
        if self.adapter.had_mask and not self.obeys_masks:
            raise InputError(
                "The task has an action mask, which this algorithm would ignore. "
                "Use learner.algorithm=MaskablePPO, or domain.mask=false."
            )
        return own_copy(self.adapter.observation), dict(self.adapter.info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        adapter = self.adapter
        self.length += 1
        if not np.isfinite(action := np.array(action, float).ravel()).all():
            raise InputError(DIVERGED)
        terminated, truncated = adapter.advance(action)
        truncated = truncated or self.length == adapter.task.max_steps
        info = {**adapter.info, OWN_REWARD: float(adapter.outcome[SCORE])}
        return own_copy(adapter.observation), float(adapter.outcome[REWARD]), terminated, truncated, info

    def action_masks(self) -> Any:
        """As sb3-contrib takes it: a flag for each value of each dimension in turn."""
        legal = self.adapter.legal.astype(bool)
        space = self.adapter.task.action_coordinates
        if not self.adapter.actions or space.size == 1:
            return legal
        joint = legal.reshape((space.high - space.low + 1).astype(int))
        axes = set(range(space.size))
        each = [joint.any(axis=tuple(axes - {axis})) for axis in sorted(axes)]
        if joint.sum() < np.prod([flags.sum() for flags in each]):
            raise InputError(
                "MaskablePPO masks each dimension alone, and this mask ties them together. Use learner=ppo."
            )
        return np.concatenate(each)
