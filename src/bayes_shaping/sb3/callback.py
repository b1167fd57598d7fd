"""The callback, which hooks a model for one call of `learn`."""

import contextlib
import functools
import inspect
import secrets
import time
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any

import gymnasium as gym
from stable_baselines3.common.callbacks import BaseCallback

from bayes_shaping.api import make_job
from bayes_shaping.errors import InputError, caution
from bayes_shaping.experts.kinds import Experts, read_experts
from bayes_shaping.experts.saved import describe
from bayes_shaping.posteriors.base import WINDOW
from bayes_shaping.results.collecting import header_for
from bayes_shaping.results.result import Result
from bayes_shaping.results.tracking import Logger
from bayes_shaping.sb3 import private
from bayes_shaping.sb3.output import Output, Snapshot, result_of
from bayes_shaping.sb3.patching import replaced
from bayes_shaping.sb3.saved_advice import AdviceState, read_advice, was_tilted, write_advice
from bayes_shaping.sb3.shaping import NO_ADVISERS, Shaping, check_algorithm, follows_gradients
from bayes_shaping.sb3.stopping import may_stop_training, without_tilt
from bayes_shaping.sb3.wrappers import VecWrappers
from bayes_shaping.settings.base import Choice
from bayes_shaping.shaping.shaper import spans
from bayes_shaping.shaping.wrappers import make_shaper
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.checkpoints import RunResult
from bayes_shaping.training.episode_log import make_episode_log

LONGEST = 10**11  # steps; a training that another callback will stop may ask for any number


class Advice(BaseCallback):
    """Shapes the rewards that a model learns from, by a posterior over the experts that all its copies feed.

    Args:
        experts: Names mapped to functions of the task's own observation, torch modules or saved agents.
        posterior: A name, or a name with changes, as in `{"name": "bmc", "prior": 2}`.
        output: A folder for the files and the W&B run that train.py would write.
        logger: For `output`: "wandb" or "none", or a name with changes.
        steps: The whole budget, if it is not that of the first call of `learn`. Under an on-policy algorithm,
            advice is followed for two thirds of it.
        resume: A path that was given to `save`, or to which the model was saved during `learn`.
    """

    def __init__(
        self,
        experts: Experts,
        posterior: Choice | None = None,
        *,
        output: str | Path | None = None,
        logger: Choice = "wandb",
        steps: int | None = None,
        resume: str | Path | None = None,
    ) -> None:
        super().__init__()
        if steps is not None and not (isinstance(steps, Real) and steps >= 1):
            raise InputError(f"steps={steps!r} must be a number of at least 1.")
        self.steps = steps
        self.experts = read_experts(experts)
        self.posterior = posterior
        self.resume = resume
        self.directory = None if output is None else Path(output)
        self.tracking = None if output is None else Logger.named("logger", logger)
        self._state: AdviceState | None = None
        self._shaping: Any = None
        self._output: Output | None = None
        self._cleanup: contextlib.ExitStack | None = None  # while a model is hooked
        self._last_starts: Any = None
        self._finished = False
        self._since = 0.0

    @property
    def result(self) -> Result:
        """The episodes so far, of all calls of `learn`, and the agent as it is now."""
        if not self._started().episode_log.episodes:
            raise InputError("No episode has ended yet, so there is no result.")
        return result_of(self._header, *self._snapshot())

    @property
    def report(self) -> dict[str, dict[str, float]]:
        """All that the posterior reports, such as `report["trust"]["upright"]`."""
        return self._started().shaper.report()

    def save(self, path: str | Path) -> None:
        """Write NAME.advice.npz, given the model's NAME or NAME.zip. During `learn`, saving the model does this."""
        write_advice(self._remembered(), Path(path))

    def _started(self) -> AdviceState:
        if self._state is None or self._shaping is None:
            raise InputError("This advice has not been used yet. Pass it to model.learn as a callback.")
        return self._state

    def _remembered(self) -> AdviceState:
        state = self._started()
        now = time.perf_counter()
        if self._cleanup:
            state.seconds = state.seconds + now - self._since
            self._since = now
            state.replay = self._shaping.replay.state() if self._shaping.replay else {}
        return state

    def _snapshot(self) -> Snapshot:
        state = self._started()
        shaping = self._shaping
        shaper = state.shaper
        agent = self._agent_arrays | shaping.export()
        arrays = {"rows": state.episode_log.table.rows(), "spans": spans(shaper.streams[0], shaper.posterior)}
        arrays |= {f"agent/{name}": array for name, array in agent.items()}
        steps = int(state.episode_log.steps), shaping.gradient_steps()
        run_result = RunResult(
            self._header["summary"]["settings"]["seed"],
            self._finished,
            *steps,
            shaper.posterior_state.describe(),
            arrays,
        )
        return run_result, state.seconds + (time.perf_counter() - self._since if self._cleanup else 0.0)

    def _on_training_start(self) -> None:
        model: Any = self.model
        if other := getattr(vars(model).get("collect_rollouts"), "advice", None):
            if other._call == model.start_time:
                raise InputError("A model takes one Advice. Give it all the experts.")
            other._stop(finished=False)
        if self.parent is not None:
            raise InputError(
                f"Advice must follow all of training. Give it to learn, not to {type(self.parent).__name__}."
            )
        check_algorithm(type(model))
        layers = VecWrappers(model.env)
        layers.check()
        state = self._state = self._state_for(model, layers)
        self._follow(model, state)
        self._total = self.locals["total_timesteps"]
        remaining = int(min(self._total, LONGEST)) - model.num_timesteps
        log = state.episode_log
        budget = self.steps or max(log.steps + remaining, 1)
        self._shaping.spent = lambda: float(log.steps / budget)
        self._describe(model, state, remaining)
        with contextlib.ExitStack() as cleanup:
            if self.directory and self.tracking:
                self._output = Output(self.directory, self._header, state.episode_log, self.tracking, cleanup)
            hooks = {name: self._guarded(name, hook) for name, hook in self._shaping.hooks().items()}
            cleanup.enter_context(replaced(model, **hooks, save=functools.partial(self._save_both, model.save, hooks)))
            self._cleanup = cleanup.pop_all()
            self._call = model.start_time
        self._finished = False
        self._since = time.perf_counter()

    def _state_for(self, model: Any, layers: VecWrappers) -> AdviceState:
        spaces = (layers.source.observation_space, layers.source.action_space)
        gamma = float(model.gamma)
        if self._state:
            task = self._state.shaper.task
            if (task.observation_space, task.action_space, task.gamma) != (*spaces, gamma):
                raise InputError("This advice has learned on other spaces, or with another gamma. Make a new one.")
            return self._state
        task = Task(layers.name(), *spaces, gamma, WINDOW)
        if follows_gradients(type(model)) and not self._may_tilt():
            self.posterior = without_tilt(self.posterior)
        shaper = make_shaper(task, self.experts, self.posterior, follows_gradients(type(model)))
        episode_log = make_episode_log(shaper.posterior_state.report, NO_ADVISERS, episodes=0, steps=1)
        state = AdviceState(shaper, episode_log, secrets.token_hex(6))
        if self.resume is not None:
            read_advice(state, Path(self.resume))
        elif model.num_timesteps:
            caution(
                f"The model has trained for {model.num_timesteps:,} steps, and this advice starts from its prior. "
                "If the model had advice before, give Advice the saved file as resume=."
            )
        return state

    def _may_tilt(self) -> bool:
        if self.resume is not None:
            return was_tilted(Path(self.resume))
        return bool(self.steps) or not may_stop_training(self.locals.get("callback"))

    def _follow(self, model: Any, state: AdviceState) -> None:
        """Episodes go on from the last call of `learn`, unless the copies have been reset since."""
        old = self._shaping
        goes_on = (
            old
            and old.model is model
            and old.copies.venv is model.env
            and private.episode_starts(model) is self._last_starts
        )
        if not goes_on or (old.replay and old.replay.buffer is not model.replay_buffer):
            shaping = Shaping(model, state.shaper, self.experts, state.episode_log)
            shaping.join()
            self._shaping = shaping
        if self._shaping.replay:
            self._shaping.replay.catch_up(state.replay)

    def _describe(self, model: Any, state: AdviceState, steps: int) -> None:
        """As the job that train.py would call it."""
        task = state.shaper.task
        names = inspect.signature(type(model)).parameters
        options = {name: getattr(model, name, None) for name in names if name not in ("gamma", "seed")}
        learner = {
            "name": "sb3",
            "algorithm": type(model).__name__,
            "policy": type(model.policy).__name__,
            "copies": model.n_envs,
            "kwargs": {name: value for name, value in options.items() if isinstance(value, int | float)},
        }
        domain = {"name": "gym", "id": task.name if task.name in gym.registry else None}
        budget: dict[str, Any] = {"steps": max(int(state.episode_log.steps) + steps, 1), "seed": int(model.seed or 0)}
        job = make_job(domain, self.experts, learner, self.posterior, gamma=task.gamma, **budget)
        about, self._agent_arrays = describe(task, job.settings()["domain"])
        self._header = header_for(job, task, state.shaper.names, [], about, "bayes_shaping.sb3.Advice", state.identity)
        self._header["summary"]["score"] = "train_return"  # it plays no test episodes
        self._header["summary"]["condition"]["learner"] = type(model).__name__

    def _guarded(self, name: str, hook: Callable[..., Any]) -> Callable[..., Any]:
        """No callback hears of an error or of Ctrl-C, so the hooks must take themselves off."""

        def guarded(*arguments: Any, **options: Any) -> Any:
            if self.model.start_time != self._call:  # the last call of `learn` failed outside the hooks
                self._stop(finished=False)
                return getattr(self.model, name)(*arguments, **options)
            try:
                return hook(*arguments, **options)
            except BaseException:
                self._stop(finished=False)
                raise

        guarded.advice = self  # type: ignore[attr-defined]
        return guarded

    def _save_both(self, save: Any, hooks: Any, path: Any, exclude: Any = None, include: Any = None) -> None:
        save(path, exclude=[*(exclude or []), *hooks, "save"], include=include)
        if isinstance(path, str | Path):
            self.save(path)

    def _on_step(self) -> bool:
        if self._output and self._shaping.episode_log.episodes:
            self._output.keep(self._snapshot)
        return True

    def _on_training_end(self) -> None:
        self._stop(finished=True)

    def _stop(self, finished: bool) -> None:
        if self._cleanup is None:
            return
        state = self._remembered()
        cleanup = self._cleanup
        output = self._output
        self._cleanup = None
        self._output = None
        self._finished = finished
        self._last_starts = private.episode_starts(self.model) if finished else None
        if finished:  # perhaps early, at another callback's word
            summary = self._header["summary"]
            summary["steps"] = max(min(summary["steps"], int(state.episode_log.steps)), 1)
        was_cut = finished and self.model.num_timesteps < self._total
        if was_cut and self._shaping.tilter and self._shaping.tilter.is_biased:
            caution("Training was stopped while advice still biased the policy. Give Advice the true budget as steps=.")
        with cleanup:
            if output:
                output.finish(self.result if state.episode_log.episodes else None)
