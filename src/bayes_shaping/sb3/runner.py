"""Puts the runs of learner=sb3 together."""

import contextlib
import inspect
import warnings
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.domains.environment import BuiltInEnv, BuiltInTask
from bayes_shaping.domains.gym import GymTask
from bayes_shaping.domains.snapshots import copy_of
from bayes_shaping.errors import InputError
from bayes_shaping.sb3 import private
from bayes_shaping.sb3.checked import DIVERGED, CheckedEnv
from bayes_shaping.sb3.checkpoint import ModelState
from bayes_shaping.sb3.learner import Sb3
from bayes_shaping.sb3.patching import replaced
from bayes_shaping.sb3.shaping import NO_ADVISERS, Shaping, follows_gradients
from bayes_shaping.sb3.vector import OWN_REWARD
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.job import Job
from bayes_shaping.training.run import Run
from bayes_shaping.training.runner import Runner, generators

ENDLESS = 10**15  # steps; the episode log ends a run


class _Stop(Exception):
    pass


@part
class Sb3Run(Run):
    """It is never compiled. `saved` is what a checkpoint keeps of its Python objects."""

    shaping: Shaping
    tester: CheckedEnv
    saved: tuple[Any, ...]
    seed: int
    must_begin: bool = variable(True)  # the copies are about to be reset
    test_seed: int = variable(-1)  # for the next test, if it is the first of its seed

    def learn(self) -> None:
        """Until the log asks for a pause, which happens only between updates, so that it changes nothing."""
        model, log = self.shaping.model, self.episode_log
        hooks = self.shaping.hooks()

        def collect(*arguments: Any, **options: Any) -> Any:
            if self.must_begin:
                self.shaping.copies.begin(private.last_observations(model))
                self.must_begin = False
            if log.pause or log.is_over():
                raise _Stop
            return hooks["collect_rollouts"](*arguments, **options)

        def follow_the_budget(*_: Any) -> None:
            setattr(model, private.PROGRESS, 1.0 - log.spent())

        def on_step(*_: Any) -> bool:
            log.begin_step()
            self.test_if_owed()
            return not (log.cancelled or log.has_all_episodes())

        own = {"collect_rollouts": collect, private.UPDATE_PROGRESS: follow_the_budget}
        with contextlib.suppress(_Stop), replaced(model, **hooks | own):
            try:
                model.learn(ENDLESS, on_step, reset_num_timesteps=False)
            except ValueError as error:
                if "to satisfy the constraint" in str(error):  # torch's word for a distribution of NaN
                    raise InputError(DIVERGED) from error
                raise

    def seed_copies(self) -> None:
        """For a new run, and for one that goes on from a checkpoint with new episodes."""
        first, second = np.random.SeedSequence([self.seed, int(self.episode_log.steps)]).generate_state(2).tolist()
        self.shaping.model.env.seed(first)
        self.must_begin = True
        self.test_seed = second

    def play_test(self) -> tuple[float, int]:
        model, tester = self.shaping.model, self.tester
        normaliser = model.get_vec_normalize_env()
        observation, _ = tester.reset(seed=int(self.test_seed) if self.test_seed >= 0 else None)
        self.test_seed = -1
        total = 0.0
        steps = 0
        ended = False
        memory = None
        while not (ended or self.episode_log.cancelled):
            masks = {"action_masks": tester.action_masks()} if tester.obeys_masks else {}
            seen = normaliser.normalize_obs(observation) if normaliser else observation
            action, memory = model.predict(seen, memory, deterministic=True, **masks)
            observation, _, terminated, truncated, info = tester.step(action)
            total += info[OWN_REWARD]
            steps += 1
            ended = terminated or truncated
        return total, steps

    def gradient_steps(self) -> int:
        return self.shaping.gradient_steps()


class Sb3Runner(Runner):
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
        shaping = Shaping(
            model, shaper, job.expert, self.new_episode_log(shaper.posterior_state.report, NO_ADVISERS, test_every=0)
        )
        shaping.mends_last_states = settings.normalise
        visited = shaping.visited.states, shaping.visited.features, shaping.visited.count
        saved = tuple(shaper.streams), visited, shaping.tilter and shaping.tilter.tilt, ModelState(shaping)
        run = Sb3Run(shaping.episode_log, shaping, tester, saved, seed)
        run.seed_copies()
        shaping.after_episode = run.test_if_owed
        return run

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

    def resume(self, run: Sb3Run) -> None:
        run.seed_copies()
        if not (replay := run.shaping.replay) or not replay.buffer.size():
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
        return run.shaping.export(), run.shaping.shaper.streams[0]

    def close(self, run: Sb3Run) -> None:
        if not getattr(self.task, "is_single", False):
            run.shaping.model.env.close()
            run.tester.close()


def _prepare_hindsight(model: Any, task: Task, settings: Sb3) -> None:
    if not model.env.has_attr("compute_reward"):
        raise InputError(f"HER needs a task with goals and a method compute_reward, and {task.name} has none.")
    needed = task.max_steps * model.n_envs
    model.learning_starts = settings.kwargs.get("learning_starts", max(needed, model.learning_starts))
    if model.learning_starts < needed:
        raise InputError(f"HER can sample only whole episodes. Set learner.kwargs.learning_starts={needed} or more.")
