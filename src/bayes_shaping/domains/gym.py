"""Any Gymnasium task."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import Array, part
from bayes_shaping.domains.base import Domain, Task, World
from bayes_shaping.domains.finite import PROBABILITY, SUCCESSOR, Finite, follows_its_table, outcomes_of, reachable
from bayes_shaping.errors import InputError
from bayes_shaping.protocol import Protocol
from bayes_shaping.user_code import import_from_here, source_files

RESET = -1
DEFAULT_MAX_STEPS = 1000


@part
class Hosted(World):
    """A Python environment, which the compiled loop calls back."""

    advance: PythonCall  # takes an action or RESET, and fills `observation` and `outcome`
    outcome: Array

    def reset(self) -> None:
        self.advance.call(RESET)

    def step(self, action: int) -> tuple[float, bool, bool]:
        self.advance.call(action)
        if not math.isfinite(self.outcome[0]):
            raise InputError("The task paid a reward that is not a finite number.")
        for value in self.observation:
            if math.isnan(value):
                raise InputError("The task gave an observation that holds NaN.")
        return self.outcome[0], self.outcome[1] != 0, self.outcome[2] != 0


class _Host:
    """Serves one run at a time from one environment, which is seeded at the start of each run."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env, self.observation = env, None
        self.drawn: Any = None

    def picture(self) -> Array:
        try:
            self.drawn = self.env.render() if self.drawn is None else self.drawn
        except gym.error.DependencyNotInstalled as error:
            raise InputError(f"The task cannot be drawn: {error}. For pygame: pip install '.[window]'") from error
        return self.drawn

    def world(self, task: Task, seed: int) -> Hosted:
        vector, outcome, seeds = np.zeros(task.coordinates.size), np.zeros(3), iter([seed])
        step, actions, encode = self.env.step, task.actions, task.coordinates.encode

        def advance(action: int) -> None:
            if action == RESET:
                self.observation, _ = self.env.reset(seed=next(seeds, None))
            else:
                self.observation, outcome[0], outcome[1], outcome[2], _ = step(actions[action])
            encode(self.observation, vector)
            self.drawn = None

        return Hosted(vector, PythonCall(advance), outcome)


class Gym(Domain):
    id: Any  # an id; from Python, also an environment or a function that makes one
    kwargs: dict[str, Any]

    def title(self) -> str:
        return self.id if isinstance(self.id, str) else self.name

    def files(self) -> list[Path]:
        return source_files(self.id)

    def make_env(self, render_mode: str | None = None) -> gym.Env[Any, Any]:
        if self.id is None:
            raise InputError("domain=gym needs a task, as in domain.id=Taxi-v4.")
        if not isinstance(self.id, str):
            env = self.id() if callable(self.id) else self.id
            if not isinstance(env, gym.Env):
                raise InputError(f"The task must be a Gymnasium id, one environment or a factory, not {env!r}.")
            return env
        options = {**self.kwargs, **({"render_mode": render_mode} if render_mode else {})}
        try:
            if ":" in self.id:
                import_from_here(self.id.partition(":")[0])
            return gym.make(self.id, max_episode_steps=self.max_steps, **options)
        except (gym.error.Error, ImportError, TypeError) as error:
            raise InputError(f"domain.id={self.id}: {error}") from error

    def open(self, protocol: Protocol, visible: bool = False) -> Task:
        env: Any = self.make_env("rgb_array" if visible else None)
        if visible and "rgb_array" not in env.metadata.get("render_modes", []):
            raise InputError(f"{self.title()} cannot be shown: it has no render mode rgb_array.")
        host = _Host(env)
        task: Task = Task(
            env.spec.id if env.spec else type(env.unwrapped).__name__,
            env.observation_space,
            env.action_space,
            self.gamma,
            min([*_time_limits(env), *filter(None, [self.max_steps])], default=DEFAULT_MAX_STEPS),
            make_world=lambda seed: host.world(task, seed),
            make_env=self.make_env,
            picture=lambda world, progress: host.picture(),
            steps_per_second=env.metadata.get("render_fps", 30),
            close=(lambda: None) if env is self.id else env.close,
        )
        task.transitions = lambda: _transitions(env)
        if follows_its_table(env) and not visible and (table := task.transitions()):
            states, outcomes, start = table
            task.make_world = lambda seed: Finite(np.zeros(1), outcomes, start, np.random.default_rng(seed))
            possible = outcomes[live := reachable(outcomes, start)].reshape(-1, 4)
            live[possible[possible[:, PROBABILITY] > 0, SUCCESSOR].astype(int)] = True
            task.states = states[live]
        else:
            task.live_observation = lambda: host.observation
        return task


def _transitions(env: Any) -> tuple[Array, Array, Array] | None:
    core, spaces = env.unwrapped, (env.observation_space, env.action_space)
    if not (
        hasattr(core, "P") and all(isinstance(space, gym.spaces.Discrete) and space.start == 0 for space in spaces)
    ):
        return None
    outcomes = outcomes_of(core.P)
    start = getattr(core, "initial_state_distrib", None)
    if start is None:
        start = np.bincount([env.reset(seed=seed)[0] for seed in range(1000)], minlength=len(outcomes)) / 1000
    return np.arange(len(outcomes), dtype=float)[:, None], outcomes, np.array(start, float)


def _time_limits(env: Any) -> Iterator[int]:
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            yield env._max_episode_steps
        env = env.env
