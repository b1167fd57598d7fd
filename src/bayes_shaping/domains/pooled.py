"""EnvPool's tasks."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.core.errors import InputError
from bayes_shaping.core.spaces import row_of


class PooledEnv(gym.Env[Any, Any]):
    """One copy as a Gymnasium environment, for all that plays one episode at a time."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, name: str, max_steps: int | None, options: dict[str, Any], render_mode: str | None) -> None:
        self.name, self.render_mode = name, render_mode
        self.options = options | ({"max_episode_steps": max_steps} if max_steps else {})
        self.pool = self.make_pool(1, 0)
        self.observation_space, self.action_space = self.pool.observation_space, self.pool.action_space
        self.max_steps = self.pool.config["max_episode_steps"]

    def make_pool(self, copies: int, seed: int) -> Any:
        try:
            import envpool
        except ImportError as error:
            raise InputError(
                "domain.vector=envpool needs an extra: pip install '.[envpool]' in the project's folder."
            ) from error
        if self.name not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no task {self.name}. envpool.list_all_envs() names them.")
        drawn = {"render_mode": self.render_mode} if self.render_mode else {}
        with warnings.catch_warnings(action="ignore"):  # of the precision of its own spaces
            pool = envpool.make_gymnasium(
                self.name, num_envs=copies, num_threads=1, seed=seed % 2**30, **self.options, **drawn
            )
            _ = pool.observation_space, pool.action_space
        return pool

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.pool = self.make_pool(1, seed)  # a pool is seeded only when it is made
        return row_of(self.pool.reset(), 0)

    def step(self, action: Any) -> Any:
        return row_of(self.pool.step(np.asarray(action)[None]), 0)

    def render(self) -> Any:
        return self.pool.render()[0]
