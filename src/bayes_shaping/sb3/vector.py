"""Feeds the shaper with what each copy of the task gives, before any wrapper has changed it."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from bayes_shaping.errors import InputError, caution
from bayes_shaping.experts.kinds import Experts
from bayes_shaping.experts.python import ANSWERS
from bayes_shaping.sb3.patching import replaced
from bayes_shaping.sb3.resets import CountedReset, count_resets
from bayes_shaping.sb3.wrappers import VecWrappers
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.vector import VectorShaper
from bayes_shaping.shaping.wrappers import AskInside
from bayes_shaping.tasks.boundary import read_reward
from bayes_shaping.tasks.normalisers import Statistics, running_moments
from bayes_shaping.tasks.spaces import row_of

OWN_REWARD = "reward_before_normalising"  # the key of `info` under which a job's copies pass it out
OnEpisode = Callable[[float, float, int], None]  # given its return, its shaped return and its length


class VecShaping(VecEnvWrapper):
    """Only the collection of rollouts steps this wrapper. It passes every step on unchanged, and notes its shaping."""

    def __init__(
        self, env: VecEnv, shaper: Shaper, experts: Experts, on_episode: OnEpisode, on_step: Callable[[], None]
    ) -> None:
        with warnings.catch_warnings(action="ignore"):  # that an adapter has no render_mode
            super().__init__(env)
        self.layers = VecWrappers(env)
        self.shaper = shaper
        self.on_episode = on_episode
        self.on_step = on_step
        self.take_env = [expert.name for expert in shaper.potentials.python if "env" in expert.wants]
        base = self.layers.base
        self.live: list[Any] = base.envs if self.take_env and isinstance(base, DummyVecEnv) else []
        # A step that ends an episode also resets the copy, so experts that take `env` are asked from inside.
        self.asking = {"envs": [AskInside(each, experts) for each in self.live]} if self.live else {}
        shaper.streams.clear()
        self.vector_shaper = VectorShaper(shaper, self.live or [None] * self.num_envs)
        # Of each copy's episode so far. `returns` are in the task's own reward.
        self.returns = [0.0] * self.num_envs
        self.shaped_returns = [0.0] * self.num_envs
        self.lengths = [0] * self.num_envs
        # Of the last step. `shaping` is by the weights that each copy holds, and `terms` has that of each feature.
        self.rewards: list[float] = []
        self.terminated: list[bool] = []
        self.ended: list[bool] = []
        self.shaping: list[float] = []
        self.terms = self.vector_shaper.terms
        self.bootstraps_at_limits = True
        self.last_states: dict[int, Any] = {}  # of the copies whose episodes the last step ended
        # An episode is reported only if all of it, and nothing else, was seen.
        self.is_whole = np.ones(self.num_envs, bool)
        self.resets: list[CountedReset] = []
        self.known_resets: list[int] = []
        self.meters: dict[int, Any] = {}

    def meter_rewards(self) -> None:
        """Beneath a wrapper such as NormalizeReward, where the copies are in reach and nothing else changes rewards."""
        source = self.layers.source
        for i, env in enumerate(source.envs if isinstance(source, DummyVecEnv) else []):
            if (link := Statistics(running_moments(env), env).link(env)) and link.meter:
                self.meters[i] = link.meter

    def watch_for_resets(self) -> None:
        self.resets = count_resets(self.layers.base)
        self.known_resets = self._resets_so_far()

    def _resets_so_far(self) -> list[int]:
        return [reset.calls for reset in self.resets]

    def begin(self, given_to_model: Any) -> None:
        """Start an episode in every copy. Stable-Baselines3 resets them before it calls any callback."""
        observations = self.layers.undo(given_to_model)
        answers = self.layers.reset_info(0).get(ANSWERS, {})
        if not self.live and (missing := [name for name in self.take_env if name not in answers]):
            raise InputError(
                f"Expert {missing[0]!r} takes env, so it must be asked where each copy lives. Make the copies with "
                "make_vec_env(..., wrapper_class=lambda env: bayes_shaping.AskInside(env, experts))."
            )
        copies = range(self.num_envs)
        infos = [self.layers.reset_info(i) for i in copies]
        self.vector_shaper.begin(observations, [row_of(observations, i) for i in copies], infos, copies)
        for i in copies:
            self._start_counting(i)

    def _start_counting(self, i: int) -> None:
        self.returns[i] = self.shaped_returns[i] = 0.0
        self.lengths[i] = 0
        self.is_whole[i] = True

    def reset(self) -> Any:
        observations = self.venv.reset()
        self.begin(observations)
        return observations

    def step_async(self, actions: Any) -> None:
        # The model knows nothing of such a reset and plays on, so the shaping goes on too, and still telescopes.
        if (resets := self._resets_so_far()) != self.known_resets:
            self.is_whole &= np.equal(resets, self.known_resets)
            caution(
                "Something else reset the copies that the model trains on, so the episodes in play are left out of "
                "the results. Give an evaluation an environment of its own."
            )
        self.venv.step_async(actions)

    def step_wait(self) -> Any:
        source, wait = self.layers.source, self.layers.source.step_wait
        with contextlib.ExitStack() as step:
            step.enter_context(replaced(self.layers.base, **self.asking))
            step.enter_context(replaced(source, step_wait=lambda: self._follow(*wait())))
            for meter in self.meters.values():
                step.enter_context(meter)
            return self.venv.step_wait()

    def _follow(self, observations: Any, rewards: Any, dones: Any, infos: Any) -> Any:
        self.known_resets = self._resets_so_far()
        self.last_states = {i: infos[i].get("terminal_observation") for i in dones.nonzero()[0].tolist()}
        finals = {i: (last, infos[i]) for i, last in self.last_states.items()}
        truncated = [
            self.last_states.get(i) is not None and bool(info.get("TimeLimit.truncated"))
            for i, info in enumerate(infos)
        ]
        self.rewards = list(map(read_reward, rewards.tolist()))
        self.ended = dones.tolist()
        self.terminated = [ended and not cut for ended, cut in zip(self.ended, truncated, strict=True)]

        rows = [row_of(observations, i) for i in range(self.num_envs)]
        new_infos = [self.layers.reset_info(i) if i in finals else info for i, info in enumerate(infos)]
        outcomes = zip(self.rewards, self.terminated, truncated, strict=True)
        shaped = self.vector_shaper.step(observations, rows, new_infos, outcomes, finals)
        self.shaping = [after - before for after, before in zip(shaped, self.rewards, strict=True)]

        ended = []
        for i, reward in enumerate(self.rewards):
            if truncated[i] and not self.bootstraps_at_limits:  # to the learner this state is terminal, so Φ is 0 there
                self.terms[i] = -self.vector_shaper.copies[i].stream.rewards.levels[1:]
            self.returns[i] += self.meters[i].paid if i in self.meters else infos[i].get(OWN_REWARD, reward)
            self.shaped_returns[i] += shaped[i]
            self.lengths[i] += 1
            if i in finals:
                if self.is_whole[i]:
                    ended.append((self.returns[i], self.shaped_returns[i], self.lengths[i]))
                self._start_counting(i)
        self.on_step()
        for episode in ended:  # once the step has been counted
            self.on_episode(*episode)
        return observations, rewards, dones, infos
