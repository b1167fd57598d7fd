"""Shapes a replay buffer's samples with today's weights. The buffer itself keeps the task's own rewards."""

import functools
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.sb3 import private
from bayes_shaping.sb3.patching import replaced
from bayes_shaping.sb3.wrappers import VecWrappers
from bayes_shaping.shaping.shaper import Shaper

ROWS_AT_ONCE = 1024


class ShapedReplay:
    def __init__(self, model: Any, shaper: Shaper, layers: VecWrappers) -> None:
        self.buffer = model.replay_buffer
        self.shaper = shaper
        self.layers = layers
        buffer = self.buffer
        if isinstance(buffer, NStepReplayBuffer) and buffer.gamma != model.gamma:
            raise InputError(f"The replay buffer's gamma is {buffer.gamma}, and the model's {model.gamma}.")
        if isinstance(buffer, HerReplayBuffer) and (reason := self._why_not_from_observations()):
            raise InputError(f"HER's samples cannot be shaped for their new goals: {reason}.")
        self.terms = np.zeros((*buffer.rewards.shape, len(shaper.posterior_state.coefficients)))  # [row, copy, feature]

    def _why_not_from_observations(self) -> str | None:
        for expert in self.shaper.potentials.python:
            if expert.wants:
                return f"expert {expert.name!r} takes {expert.wants[0]}, and only observations are stored"
        return "the stored observations are stacked or transposed" if self.layers.rearranges else None

    def state(self) -> dict[str, Array]:
        return {"terms": self.terms[: self.buffer.size()], "checksum": np.array(self._checksum())}

    def _checksum(self) -> int:
        """Tells whether a buffer is the one that some terms belong to."""
        buffer = self.buffer
        size = self.buffer.size()
        return zlib.crc32(buffer.rewards[:size].tobytes() + buffer.actions[:size].tobytes(), buffer.pos)

    def catch_up(self, state: dict[str, Array]) -> None:
        """Find the terms of the steps that the buffer already holds: in `state`, or else by asking the experts."""
        buffer = self.buffer
        size = self.buffer.size()
        if state and state["checksum"] == self._checksum() and state["terms"].shape == self.terms[:size].shape:
            self.terms[:size] = state["terms"]
            return
        if size and (reason := self._why_not_from_observations()):
            raise InputError(
                f"The replay buffer holds steps that this advice did not see, and cannot shape: {reason}. Give "
                "resume= the file that was saved with this buffer, or call model.replay_buffer.reset()."
            )
        for start in range(0, size, ROWS_AT_ONCE):
            rows = np.arange(start, min(start + ROWS_AT_ONCE, size))
            terminal = buffer.dones[rows] * (1 - buffer.timeouts[rows])
            terms = self._terms(_taken(buffer.observations, rows), self._reached(rows), terminal)
            self.terms[rows] = terms.reshape(self.terms[rows].shape)

    def _reached(self, rows: Array) -> Any:
        buffer = self.buffer
        if buffer.optimize_memory_usage:
            return _taken(buffer.observations, (rows + 1) % buffer.buffer_size)
        return _taken(buffer.next_observations, rows)

    def goes_on_from(self, observations: Any) -> Array:
        """For each copy, whether the newest step led to this observation and did not end its episode."""
        buffer = self.buffer
        newest = np.array([buffer.pos - 1])
        reached = self._reached(newest)
        goes_on = (buffer.dones[newest[0]] == 0) & (buffer.size() > 0)
        for key, stored in reached.items() if isinstance(reached, dict) else [(None, reached)]:
            seen = np.asarray(observations if key is None else observations[key], stored.dtype)
            goes_on &= (stored.reshape(len(seen), -1) == seen.reshape(len(seen), -1)).all(axis=1)
        return goes_on

    def _terms(self, left: Any, reached: Any, terminal: Array) -> Array:
        space = self.shaper.task.observation_space
        return self.shaper.terms_of(_as_batch(left, space), _as_batch(reached, space), terminal.ravel() != 0)

    def sample(self, sample: Callable[..., Any], batch_size: int, env: Any = None) -> Any:
        """The buffer's own `sample`, which draws the same rows as it would have."""
        buffer = self.buffer
        reading = _Reading(buffer.rewards, self.terms, self._weights(), env)
        stand_ins: dict[str, Any] = {"rewards": reading}
        if isinstance(buffer, HerReplayBuffer):
            stand_ins[private.RELABEL] = functools.partial(self._relabelled, getattr(buffer, private.RELABEL))
        with replaced(buffer, **stand_ins):
            samples = sample(batch_size, env=reading)
        if not reading.was_shaped:
            raise InputError(
                f"{type(buffer).__name__} reads its rewards in a way of its own, so they cannot be shaped. "
                "Use one of Stable-Baselines3's buffers, or bayes_shaping.ShapedReward."
            )
        return samples

    def _weights(self) -> Array:
        return self.shaper.posterior_state.coefficients / self.layers.reward_scale()

    def _relabelled(self, relabel: Callable[..., Any], rows: Array, copies: Array, reading: "_Reading") -> Any:
        samples = relabel(rows, copies, None)
        to_torch = self.buffer.to_torch
        left, reached = (
            {key: tensor.numpy(force=True) for key, tensor in each.items()}
            for each in (samples.observations, samples.next_observations)
        )
        shaping = np.zeros(len(rows))
        if len(rows) and reading.weights.any():
            shaping = self._terms(left, reached, samples.dones.numpy(force=True)) @ reading.weights
        return samples._replace(
            observations={key: to_torch(each) for key, each in reading.normalize_obs(left).items()},
            next_observations={key: to_torch(each) for key, each in reading.normalize_obs(reached).items()},
            rewards=to_torch(reading.shape_rewards(samples.rewards.numpy(force=True), shaping)),
        )


class _Reading:
    """Stands in for a buffer's rewards, to learn which are drawn; and for its VecNormalize, to shape them.

    The shaping is added after VecNormalize has clipped the reward, and before n steps are summed.
    """

    def __init__(self, rewards: Array, terms: Array, weights: Array, normaliser: Any) -> None:
        self.rewards = rewards
        self.terms = terms
        self.weights = weights
        self.normaliser = normaliser
        self.drawn: Any = None
        self.was_shaped = False

    def __getitem__(self, drawn: Any) -> Array:
        self.drawn = drawn
        return self.rewards[drawn]

    def normalize_obs(self, observations: Any) -> Any:
        return self.normaliser.normalize_obs(observations) if self.normaliser else observations

    def normalize_reward(self, rewards: Array) -> Array:
        return self.shape_rewards(rewards, self.terms[self.drawn] @ self.weights)

    def shape_rewards(self, rewards: Array, shaping: Array) -> Array:
        self.was_shaped = True
        own = self.normaliser.normalize_reward(rewards) if self.normaliser else rewards
        return (own + shaping.reshape(own.shape)).astype(np.float32)


def _taken(stored: Any, rows: Array) -> Any:
    return {key: each[rows] for key, each in stored.items()} if isinstance(stored, dict) else stored[rows]


def _as_batch(stored: Any, space: Any) -> Any:
    """A buffer keeps a Discrete observation as an array of one."""
    if isinstance(space, spaces.Dict):
        return {key: _as_batch(stored[key], each) for key, each in space.items()}
    return stored.reshape(-1, *space.shape)
