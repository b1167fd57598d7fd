"""Puts the shaping between a model's steps and its updates: for the callback and for learner=sb3 alike."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.experts.kinds import Experts
from bayes_shaping.posteriors.agreement import Agreement
from bayes_shaping.sb3 import private
from bayes_shaping.sb3.export import Visited, export
from bayes_shaping.sb3.patching import replaced
from bayes_shaping.sb3.replay import ShapedReplay
from bayes_shaping.sb3.tilting import Tilter
from bayes_shaping.sb3.vector import VecShaping
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.training.episode_log import EpisodeLog

NO_ADVISERS = np.zeros((2, 0))
LONGEST_PRINTED_NAME = 30  # Stable-Baselines3 cuts longer ones short in its table, and fails if two then agree


def follows_gradients(algorithm: type) -> bool:
    return issubclass(algorithm, OnPolicyAlgorithm)


def check_algorithm(algorithm: Any) -> None:
    if not (isinstance(algorithm, type) and issubclass(algorithm, OnPolicyAlgorithm | OffPolicyAlgorithm)):
        name = getattr(algorithm, "__name__", algorithm)
        raise InputError(f"{name} learns from neither rollouts nor a replay buffer, so it has no rewards to shape.")


def _check_policy(model: Any) -> None:
    """SBX's policies are torch modules in name only: JAX holds their weights."""
    if not (isinstance(model.policy, torch.nn.Module) and list(model.policy.parameters())):
        raise InputError(
            f"This {type(model).__name__} keeps its weights outside torch, so they can be neither put back nor saved. "
            "Wrap the task in bayes_shaping.ShapedReward, or use Stable-Baselines3's own algorithm."
        )


class Shaping:
    """`hooks` replace methods of the model. The task's rewards pass unchanged to its monitors and callbacks."""

    def __init__(self, model: Any, shaper: Shaper, experts: Experts, episode_log: EpisodeLog) -> None:
        _check_policy(model)
        self.model = model
        self.shaper = shaper
        self.episode_log = episode_log
        self.copies = VecShaping(model.env, shaper, experts, self._end_episode, self._end_step)
        self.visited = Visited(shaper)
        self.after_episode: Callable[[], None] = lambda: None
        self.replay = ShapedReplay(model, shaper, self.copies.layers) if isinstance(model, OffPolicyAlgorithm) else None
        self.tilter = Tilter(model, shaper, self.copies) if isinstance(shaper.posterior_state, Agreement) else None
        self.spent: Callable[[], float] = episode_log.spent  # the share of the budget
        if self.replay:
            self.copies.bootstraps_at_limits = self.replay.buffer.handle_timeout_termination
        self.mends_last_states = False  # the callback leaves the buffer as it would be without advice
        self._rollout: list[list[float]] = []  # the shaping of its steps

    def join(self) -> None:
        """Follow a model from wherever its copies are. Of an episode in play, the beginning was not seen."""
        model, copies = self.model, self.copies
        copies.begin(private.last_observations(model))
        copies.watch_for_resets()
        copies.meter_rewards()
        if not self.replay:
            copies.is_whole &= private.episode_starts(model).astype(bool)
        elif model.num_timesteps:
            stored = private.last_stored_observations(model)
            copies.is_whole &= ~self.replay.goes_on_from(stored)

    def hooks(self) -> dict[str, Callable[..., Any]]:
        """Each is given the method that it replaces."""
        hooks: dict[str, Callable[..., Any]] = {"collect_rollouts": self._collect, "train": self._train}
        if self.replay:
            hooks[private.STORE_TRANSITION] = self._store
        return {name: functools.partial(hook, getattr(self.model, name)) for name, hook in hooks.items()}

    def _end_step(self) -> None:
        self.episode_log.steps += self.copies.num_envs
        self.episode_log.note_length(max(self.copies.lengths))
        self.visited.note(self.copies.vector_shaper.copies)
        if not self.replay:
            self._rollout.append(self.copies.shaping)
        if self.tilter:
            self.tilter.note_step()

    def _collect(self, collect: Callable[..., Any], env: Any, *arguments: Any, **options: Any) -> Any:
        with contextlib.nullcontext() if self.replay else self._shaping_the_rollout():
            return collect(self.copies, *arguments, **options)

    @contextlib.contextmanager
    def _shaping_the_rollout(self) -> Iterator[None]:
        buffer = self.model.rollout_buffer
        self._rollout = []
        estimate = buffer.compute_returns_and_advantage
        if self.tilter:
            self.tilter.begin_rollout(self.spent())

        def shape_and_estimate(*arguments: Any, **options: Any) -> None:
            # With one scale for the whole rollout, and no clipping, the shaping still telescopes.
            buffer.rewards += np.array(self._rollout) / self.copies.layers.reward_scale()
            estimate(*arguments, **options)
            if self.tilter:
                self.tilter.apply(self.spent())
            self._log()

        with replaced(buffer, compute_returns_and_advantage=shape_and_estimate):
            yield

    def _store(self, store: Callable[..., None], buffer: Any, *arguments: Any, **options: Any) -> None:
        assert self.replay
        row = buffer.pos
        self.replay.terms[row] = self.copies.terms
        store(buffer, *arguments, **options)
        if self.mends_last_states and not buffer.optimize_memory_usage:
            # `store` recovers them from normalised ones, which it has clipped, and cut to the task's own type.
            for i, last in self.copies.last_states.items():
                buffer.next_observations[row, i] = last

    def _train(self, train: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not self.replay:
            trained = train(*arguments, **options)
            if self.tilter:
                self.tilter.end_update()
            return trained
        buffer = self.replay.buffer  # which a callback may pickle at any other time
        with replaced(buffer, sample=functools.partial(self.replay.sample, buffer.sample)):
            return train(*arguments, **options)

    def _end_episode(self, total: float, shaped: float, steps: int) -> None:
        self.episode_log.end_episode(total, shaped, steps, 0)
        self.after_episode()
        if self.replay:  # such a model writes its log as episodes end
            self._log()

    def _log(self) -> None:
        for kind, row in zip(self.shaper.posterior.reports, self.shaper.posterior_state.report.tolist(), strict=True):
            for name, value in zip(self.shaper.names, row, strict=True):
                hidden = ("stdout", "log") if len(name) > LONGEST_PRINTED_NAME else None
                self.model.logger.record(f"{kind}/{name}", value, exclude=hidden)

    def gradient_steps(self) -> int:
        """The model counts PPO's epochs, so its optimiser is asked."""
        optimiser = getattr(self.model.policy, "optimizer", None)
        counts = [int(each.get("step", 0)) for each in optimiser.state.values()] if optimiser else []
        return max([getattr(self.model, private.UPDATES), *counts])

    def export(self) -> dict[str, Array]:
        """The arrays of a saved agent."""
        return export(self.model, self.shaper.task, self.copies.layers, self.visited)
