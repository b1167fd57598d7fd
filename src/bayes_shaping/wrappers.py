"""Gymnasium wrappers that put the experts and a posterior under any learner."""

from pathlib import Path
from typing import Any, SupportsFloat

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

from bayes_shaping.boundary import check_spaces, read_reset, read_reward, read_step
from bayes_shaping.experts.kinds import Experts
from bayes_shaping.pool import Pool
from bayes_shaping.settings import Choice


class _Weighing:
    pool: Pool

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))  # as in Gymnasium's own workers, because experts are often lambdas

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    @property
    def weights(self) -> dict[str, float]:
        """Each expert's weight, by name."""
        return self.pool.report()["weight"]

    @property
    def report(self) -> dict[str, dict[str, float]]:
        """All that the posterior reports, such as `report["trust"]["upright"]`."""
        return self.pool.report()

    @property
    def coefficients(self) -> np.ndarray:
        """Today's shaped reward for any past step is `unshaped_reward + coefficients @ shaping_terms`."""
        return self.pool.belief.coefficients.copy()

    def save_posterior(self, path: str | Path) -> None:
        self.pool.save(Path(path))

    def load_posterior(self, path: str | Path) -> None:
        """Restore a saved posterior. It takes effect at the next reset."""
        self.pool.load(Path(path))


class ShapedReward(_Weighing, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds γΦ(s′) − Φ(s) to each reward, where Φ pools the experts by a posterior that learns from returns.

    Args:
        experts: Names mapped to functions of the observation, torch modules or saved agents.
        gamma: The learner's discount. With any other, shaping can change the optimal policy.
        posterior: A name, or a name with changes, as in `{"name": "bmc", "prior": 2}`.

    `info` gains `unshaped_reward`, `shaping_terms` and, when an episode ends, `unshaped_return`.
    """

    def __init__(self, env: gym.Env[Any, Any], experts: Experts, gamma: float, posterior: Choice | None = None):
        gym.utils.RecordConstructorArgs.__init__(
            self, experts=experts, gamma=gamma, posterior=posterior, _disable_deepcopy=True
        )
        gym.Wrapper.__init__(self, env)
        check_spaces(env)
        self.pool = Pool(env.observation_space, env.action_space, experts, gamma, posterior, copies=1)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = read_reset(self.env.reset(seed=seed, options=options))
        self.pool.streams[0].begin(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = read_step(self.env.step(action))
        stream = self.pool.streams[0]
        shaped = stream.step(observation, reward, terminated, truncated)
        info = {**info, "unshaped_reward": reward, "shaping_terms": stream.terms.copy()}
        if terminated or truncated:
            info["unshaped_return"] = stream.total
        return observation, shaped, terminated, truncated, info


class VectorShapedReward(_Weighing, gym.vector.VectorWrapper):
    """`ShapedReward` for a vector task in any autoreset mode. All the copies feed one posterior."""

    def __init__(self, env: gym.vector.VectorEnv, experts: Experts, gamma: float, posterior: Choice | None = None):
        super().__init__(env)
        self.pool = Pool(env.single_observation_space, env.single_action_space, experts, gamma, posterior, env.num_envs)
        # Vector tasks of one class can share a metadata dictionary, so the attribute is the surer source.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))  # the task removes this key
        observations, infos = self.env.reset(seed=seed, options=options)
        for i, observation in enumerate(self._each(observations)):
            if chosen[i]:
                self.pool.streams[i].begin(observation)
        return observations, infos

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, infos = self.env.step(actions)
        streams, ended = self.pool.streams, np.logical_or(terminated, truncated)
        rewards = np.array([read_reward(reward) for reward in rewards])
        shaped, terms = rewards.copy(), np.zeros((self.num_envs, len(streams[0].terms)))
        totals, starts = np.zeros(self.num_envs), []
        for i, observation in enumerate(self._each(observations)):
            if streams[i].ended:
                starts.append((i, observation))  # this step was a reset, not a transition
                continue
            if ended[i] and self.mode == AutoresetMode.SAME_STEP:
                starts.append((i, observation))
                observation = infos["final_obs"][i]
            shaped[i] = streams[i].step(observation, float(shaped[i]), bool(terminated[i]), bool(truncated[i]))
            terms[i], totals[i] = streams[i].terms, streams[i].total
        for i, observation in starts:
            streams[i].begin(observation)
        every = np.ones(self.num_envs, bool)
        infos = {
            **infos,
            "unshaped_reward": rewards,
            "_unshaped_reward": every,
            "shaping_terms": terms,
            "_shaping_terms": every,
        }
        if ended.any():
            infos |= {"unshaped_return": totals * ended, "_unshaped_return": ended.copy()}
        return observations, shaped, terminated, truncated, infos

    def _each(self, observations: Any) -> Any:
        each = iterate(self.observation_space, observations)
        # A single task gives a Discrete observation as an int.
        return map(int, each) if isinstance(self.single_observation_space, gym.spaces.Discrete) else each
