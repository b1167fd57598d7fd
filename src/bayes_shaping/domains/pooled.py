"""EnvPool's tasks."""

import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.errors import InputError
from bayes_shaping.tasks.spaces import row_of

NO_LIMIT = 2**31 - 1
# In these families, as in Gymnasium's originals, the time limit does nothing but cut episodes. In others it may
# set the rewards, as in MiniGrid.
_ONLY_CUT = ("classic_control", "toy_text", "box2d", "mujoco.gym", "mujoco.robotics")


class PooledEnv(gym.Env[Any, Any]):
    """One copy as a Gymnasium environment, for all that plays one episode at a time. It may have no time limit."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, name: str, options: dict[str, Any], render_mode: str | None) -> None:
        self.name = name
        self.options = options
        self.render_mode = render_mode
        envpool = _envpool()
        if name not in envpool.list_all_envs():
            raise InputError(f"EnvPool has no task {name}. envpool.list_all_envs() names them.")
        config = envpool.make_spec(name, **options).config
        if config.max_num_players > 1:
            raise InputError(f"{name} has {config.max_num_players} players, and only tasks for one can be learned.")
        self.own_limit = config.max_episode_steps if config.max_episode_steps < NO_LIMIT else None
        self.lifts_limit = envpool.registration.registry.specs[name][0].removeprefix("envpool.") in _ONLY_CUT
        if self.lifts_limit:  # EnvPool would report an ending on its last step as a cut
            self.options = options | {"max_episode_steps": NO_LIMIT}
        self.pool = self.make_pool(1, 0)
        self.observation_space = self.pool.observation_space
        self.action_space = self.pool.action_space
        self.has_mask = masks_in(*self.pool.reset()) is not None

    def make_pool(self, copies: int, seed: int) -> Any:
        # From one seed, EnvPool would give copy i the seed + i, which is another run's.
        seeds = (np.random.SeedSequence(seed).generate_state(copies) >> 1).tolist()
        drawn = {"render_mode": self.render_mode} if self.render_mode else {}
        with warnings.catch_warnings(action="ignore"):  # of the precision of its own spaces
            pool = _envpool().make_gymnasium(
                self.name, num_envs=copies, num_threads=1, seed=seeds, **self.options, **drawn
            )
            _ = pool.observation_space, pool.action_space
        return pool

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self.pool = self.make_pool(1, seed)  # a pool is seeded only when it is made
        return self._only_row(self.pool.reset())

    def step(self, action: Any) -> Any:
        return self._only_row(self.pool.step(np.asarray(action)[None]))

    def _only_row(self, returned: Any) -> Any:
        if self.has_mask:
            returned[-1]["action_mask"] = masks_in(returned[0], returned[-1])
        return row_of(returned, 0)

    def render(self) -> Any:
        return self.pool.render()[0]


def masks_in(observations: Any, infos: dict[str, Any]) -> Any:
    """Where PGX's tasks keep them, or Jumanji's; otherwise None."""
    in_observations = observations.get("action_mask") if isinstance(observations, dict) else None
    return infos.get("legal_action_mask", in_observations)


def _envpool() -> Any:
    try:
        import envpool
    except ImportError as error:
        raise InputError(
            "domain.vector=envpool needs an extra: pip install '.[envpool]' in the project's folder."
        ) from error
    return envpool
