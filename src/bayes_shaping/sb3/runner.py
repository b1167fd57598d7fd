"""Puts the runs of learner=sb3 together. Its YAML names `Sb3` through this file, which registers them."""

import contextlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.domains.environment import BuiltInEnv, BuiltInTask
from bayes_shaping.domains.gym import GymTask
from bayes_shaping.domains.snapshots import copy_of
from bayes_shaping.errors import InputError
from bayes_shaping.sb3.checked import DIVERGED, CheckedEnv
from bayes_shaping.sb3.checkpoint import ModelState
from bayes_shaping.sb3.learner import Sb3
from bayes_shaping.sb3.patching import replaced
from bayes_shaping.sb3.shaping import NO_ADVISERS, Shaping, follows_gradients
from bayes_shaping.sb3.vector import OWN_REWARD
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.episode_log import EpisodeLog
from bayes_shaping.training.job import Job
from bayes_shaping.training.runner import Runner, generators

ENDLESS = 10**15  # steps; the episode log ends a run


class _Stop(Exception):
    pass


class Session(BaseCallback):
    """Trains one model, tests it, and stops between updates when the episode log says so."""

    def __init__(self, shaping: Shaping, tester: CheckedEnv, seed: int) -> None:
        super().__init__()
        self.shaping, self.episode_log, self.tester, self.seed = shaping, shaping.episode_log, tester, seed
        self.must_reset, self.test_seed = True, None
        shaping.after_episode = self._test_if_due

    def train(self) -> None:
        model, episode_log, hooks = self.shaping.model, self.episode_log, self.shaping.hooks()

        def collect(*arguments: Any, **options: Any) -> Any:
            if episode_log.pause or episode_log.is_over():  # only here, so that a pause changes nothing
                raise _Stop
            return hooks["collect_rollouts"](*arguments, **options)

        def follow_the_budget(*_: Any) -> None:
            model._current_progress_remaining = 1.0 - episode_log.spent()

        own = {"collect_rollouts": collect, "_update_current_progress_remaining": follow_the_budget}
        with contextlib.suppress(_Stop), replaced(model, **hooks | own):
            try:
                model.learn(ENDLESS, self, reset_num_timesteps=False)
            except ValueError as error:
                if "to satisfy the constraint" in str(error):  # torch's word for a distribution of NaN
                    raise InputError(DIVERGED) from error
                raise
        if episode_log.is_over() and not episode_log.cancelled:
            episode_log.ensure_a_row(self.shaping.shaper.posterior_state.report, NO_ADVISERS)
            if episode_log.lacks_last_test():
                self._test()  # the last row scores the agent that is saved
        episode_log.finished = episode_log.is_over() and not episode_log.cancelled

    def seed_copies(self) -> None:
        """For a new run, and for one that goes on from a checkpoint with new episodes."""
        first, second = np.random.SeedSequence([self.seed, int(self.episode_log.steps)]).generate_state(2).tolist()
        self.shaping.model.env.seed(first)
        self.must_reset, self.test_seed = True, second

    def _on_training_start(self) -> None:
        if self.must_reset:
            self.shaping.copies.begin(self.model._last_obs)
            self.must_reset = False

    def _on_step(self) -> bool:
        if self.episode_log.test_is_due_midway():
            self._test()
        return not (self.episode_log.cancelled or (self.episode_log.episode_budget and self.episode_log.is_over()))

    def _test_if_due(self) -> None:
        if self.episode_log.test_is_due():
            self._test()

    def _test(self) -> None:
        observation, self.test_seed = self.tester.reset(seed=self.test_seed)[0], None
        total, steps, ended, memory, normaliser = 0.0, 0, False, None, self.model.get_vec_normalize_env()
        while not (ended or self.episode_log.cancelled):
            masks = {"action_masks": self.tester.action_masks()} if self.tester.obeys_masks else {}
            seen = normaliser.normalize_obs(observation) if normaliser else observation
            action, memory = self.model.predict(seen, memory, deterministic=True, **masks)
            observation, _, terminated, truncated, info = self.tester.step(action)
            total, steps, ended = total + info[OWN_REWARD], steps + 1, terminated or truncated
        self.episode_log.add_test(total, steps)

    def gradient_steps(self) -> int:
        return self.shaping.gradient_steps()


class Sb3Run(NamedTuple):
    """A checkpoint keeps all but the first."""

    learner: Session
    episode_log: EpisodeLog
    streams: tuple[Stream, ...]
    visited: tuple[Any, ...]
    tilts: tuple[Any, ...]
    model: PythonCall


class Sb3Runner(Runner, learner=Sb3):
    def __init__(self, job: Job, task: Task) -> None:
        super().__init__(job, task)
        if self.advisers.names:
            raise InputError(
                f"Expert {self.advisers.names[0]!r} advises on actions, which learner=sb3 cannot follow. "
                "Give a potential, or use learner=ppo."
            )
        if not (job.protocol.zero_terminal and job.protocol.ask_once and job.protocol.reweight):
            raise InputError("learner=sb3 needs protocol=safe.")
        if isinstance(task, GymTask) and task.domain.vector == "async":
            raise InputError("learner=sb3 steps its copies in one process. Use domain.vector=sync.")

    def make(self, seed: int) -> Sb3Run:
        job, task = self.job, self.task
        settings: Any = job.learner
        obeys_masks = "action_masks" in inspect.signature(settings.kind().predict).parameters
        posterior = job.posterior.for_policy_gradients() if follows_gradients(settings.kind()) else job.posterior
        shaper = Shaper(self.potentials, posterior, job.protocol, generators(seed)[1])
        shaper.keep_terms()
        settings.check_buffer(task, len(shaper.posterior_state.coefficients))
        *envs, tester = (CheckedEnv(env, task, obeys_masks) for env in self._envs(seed, settings.copies))
        model = settings.build(DummyVecEnv([lambda env=env: Monitor(env) for env in envs]), task, seed)  # type: ignore[misc]
        if isinstance(getattr(model, "replay_buffer", None), HerReplayBuffer):
            _prepare_hindsight(model, task, settings)
        shaping = Shaping(model, shaper, job.expert, self.new_episode_log(0))
        shaping.mends_last_states = settings.normalise
        session, visited = Session(shaping, tester, seed), shaping.visited
        session.seed_copies()
        kept = (visited.states, visited.features, visited.count)
        tilts = (shaping.tilter.tilt,) if shaping.tilter else ()
        return Sb3Run(
            session, shaping.episode_log, tuple(shaper.streams), kept, tilts, PythonCall(print, ModelState(shaping))
        )

    def _envs(self, seed: int, count: int) -> list[Any]:
        """For training, and then one for tests."""
        job, task = self.job, self.task
        if isinstance(task, BuiltInTask):
            return [BuiltInEnv(task.domain) for _ in range(count + 1)]
        if not isinstance(task, GymTask):
            raise InputError(f"learner=sb3 needs a Gymnasium task or a built-in domain, and {task.name} is neither.")
        envs, tester = task.make_gym_envs(seed, count, more_follow=seed + 1 < job.seed + job.runs)
        if (tester := tester or copy_of(envs[0])) is None:
            raise InputError(f"learner=sb3 tests on a second {task.name}. Pass a function that makes one.")
        return [*envs, tester]

    def compile(self, run: Sb3Run) -> Callable[[Sb3Run], None]:
        return lambda run: run.learner.train()

    def resume(self, run: Sb3Run) -> None:
        run.learner.seed_copies()
        if not (replay := run.learner.shaping.replay) or not replay.buffer.size():
            return
        # The episodes in play are lost, so no sample may run on from them into the next.
        buffer = replay.buffer
        if isinstance(buffer, HerReplayBuffer):
            with warnings.catch_warnings(action="ignore"):
                buffer.truncate_last_trajectory()
        else:
            cut = buffer.dones[buffer.pos - 1] == 0
            buffer.dones[buffer.pos - 1, cut] = buffer.timeouts[buffer.pos - 1, cut] = 1

    def export(self, run: Sb3Run) -> tuple[dict[str, Any], Stream]:
        return run.learner.shaping.export(), run.streams[0]

    def close(self, run: Sb3Run) -> None:
        if not getattr(self.task, "is_single", False):
            run.learner.shaping.model.env.close()
            run.learner.tester.close()


def _prepare_hindsight(model: Any, task: Task, settings: Sb3) -> None:
    if not model.env.has_attr("compute_reward"):
        raise InputError(f"HER needs a task with goals and a method compute_reward, and {task.name} has none.")
    needed = task.max_steps * model.n_envs
    model.learning_starts = settings.kwargs.get("learning_starts", max(needed, model.learning_starts))
    if model.learning_starts < needed:
        raise InputError(f"HER can sample only whole episodes. Set learner.kwargs.learning_starts={needed} or more.")
