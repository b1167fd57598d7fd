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
from bayes_shaping.shaping.shaper import Feed, Shaper
from bayes_shaping.shaping.tilt import CHANGES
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
        self.layers, self.shaper, self.on_episode, self.on_step = VecWrappers(env), shaper, on_episode, on_step
        self.take_env = [expert.name for expert in shaper.potentials.python if "env" in expert.wants]
        base = self.layers.base
        self.live: list[Any] = base.envs if self.take_env and isinstance(base, DummyVecEnv) else []
        # A step that ends an episode also resets the copy, so experts that take `env` are asked from inside.
        self.asking = {"envs": [AskInside(each, experts) for each in self.live]} if self.live else {}
        shaper.streams.clear()
        self.feeds = [Feed(shaper, each) for each in self.live or [None] * self.num_envs]
        self.shaped_returns, self.lengths = [0.0] * self.num_envs, [0] * self.num_envs
        # Of the last step: its shaping, by the weights that each copy holds; and that of each feature.
        self.shaping = [0.0] * self.num_envs
        self.terms = np.zeros((self.num_envs, len(shaper.posterior_state.coefficients)))
        self.steps = np.zeros((self.num_envs, CHANGES + 2 * len(self.feeds[0].stream.changes)))  # for a tilt
        self.bootstraps_at_limits = True
        self.last_states: dict[int, Any] = {}  # of the copies whose episodes the last step ended
        # An episode is reported only if all of it, and nothing else, was seen.
        self.is_whole = np.ones(self.num_envs, bool)
        self.resets: list[CountedReset] = []
        self.known_resets: list[int] = []
        self.returns = [0.0] * self.num_envs  # in the task's own reward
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
        for i, batched in enumerate(self.shaper.ask_batched(observations, self.num_envs)):
            self._begin(i, row_of(observations, i), batched)

    def _begin(self, i: int, observation: Any, batched: Any) -> None:
        self.feeds[i].begin(observation, self.layers.reset_info(i), batched)
        self.shaped_returns[i], self.lengths[i] = 0.0, 0
        self.returns[i] = 0.0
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
        batched = self.shaper.ask_batched(observations, self.num_envs)
        self.known_resets = self._resets_so_far()
        self.last_states = {i: infos[i].get("terminal_observation") for i in dones.nonzero()[0]}
        for i, (feed, paid, done) in enumerate(zip(self.feeds, rewards.tolist(), dones.tolist(), strict=True)):
            reward, info = read_reward(paid), infos[i]
            last = self.last_states.get(i)
            truncated = last is not None and info.get("TimeLimit.truncated", False)
            if done:
                shaped = feed.step(last, reward, not truncated, truncated, info)
            else:
                shaped = feed.step(row_of(observations, i), reward, False, False, info, batched[i])
            self.shaping[i], self.terms[i] = shaped - reward, feed.terms
            if self.steps.shape[1] > CHANGES:
                self.steps[i, :CHANGES] = reward, done, done and not truncated
                self.steps[i, CHANGES::2] = feed.stream.changes
                self.steps[i, CHANGES + 1 :: 2] = feed.stream.levels
            if truncated and not self.bootstraps_at_limits:  # to the learner this state is terminal, so Φ is 0 there
                self.terms[i] = -feed.stream.rewards.levels[1:]
            self.returns[i] += self.meters[i].paid if i in self.meters else info.get(OWN_REWARD, reward)
            self.shaped_returns[i] += shaped
            self.lengths[i] += 1
        ended = [
            (self.returns[i], self.shaped_returns[i], self.lengths[i]) for i in dones.nonzero()[0] if self.is_whole[i]
        ]
        for i in dones.nonzero()[0]:
            self._begin(i, row_of(observations, i), batched[i])
        self.on_step()
        for episode in ended:  # once the step has been counted
            self.on_episode(*episode)
        return observations, rewards, dones, infos
