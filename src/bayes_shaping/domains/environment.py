"""A built-in domain as a Gymnasium environment, driven by the same environment as training."""

import functools
import math
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import is_ours, part
from bayes_shaping.domains.base import Domain
from bayes_shaping.domains.finite import outcomes_by_stepping
from bayes_shaping.errors import InputError
from bayes_shaping.settings.base import Count
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.spaces import first_fault
from bayes_shaping.tasks.task import Task, Transitions


class BuiltIn(Domain):
    """A domain whose environment is compiled. Subclasses give its spaces, its environment and its picture."""

    max_steps: Count
    frames_per_second: ClassVar[int] = 30

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """The observation space and the action space."""
        raise NotImplementedError

    def environment(self, rng: np.random.Generator, protocol: Protocol) -> Environment:
        raise NotImplementedError

    def states(self) -> Array | None:
        """Every observation, for a deterministic task whose observation is its whole state."""
        return None

    def draw(self, environment: Any, progress: float = 1.0) -> Array:
        """The environment as an RGB image. A domain may show it `progress` of the way through its last step."""
        raise NotImplementedError(f"The domain {self.name} has no picture.")

    def open(self, protocol: Protocol, visible: bool = False, watched: bool = False, live: bool = False) -> Task:
        return BuiltInTask(self, protocol)


@part
class CheckedEnvironment(Environment):
    """A user's compiled environment. The package's own are known to keep to their spaces."""

    inner: Environment
    ranges: Array

    def reset(self) -> None:
        self.inner.reset()
        self.check(0.0)

    def step(self, action: int) -> tuple[float, bool, bool]:
        reward, terminated, truncated = self.inner.step(action)
        self.check(reward)
        return reward, terminated, truncated

    def check(self, reward: float) -> None:
        if first_fault(self.observation, self.ranges) >= 0:
            raise InputError("The domain gave an observation that is NaN, or outside its space.")
        if not math.isfinite(reward):
            raise InputError("The domain paid a reward that is not a finite number.")


class BuiltInTask(Task):
    def __init__(self, domain: BuiltIn, protocol: Protocol) -> None:
        super().__init__(domain.name, *domain.spaces(), domain.gamma, domain.max_steps)
        self.domain = domain
        self.protocol = protocol
        self.states = domain.states()
        self.steps_per_second = domain.frames_per_second

    def make_environment(self, seed: int) -> Environment:
        environment = self.domain.environment(np.random.default_rng(seed), self.protocol)
        if is_ours(environment):
            return environment
        if np.shape(environment.observation) != (self.coordinates.size,):
            raise self.coordinates.misfit(environment.observation, "it has another shape")
        return CheckedEnvironment(environment.observation, environment, self.coordinates.ranges)

    def picture(self, environment: Any, progress: float) -> Array:
        return self.domain.draw(
            environment.inner if isinstance(environment, CheckedEnvironment) else environment, progress
        )

    @functools.cached_property
    def transitions(self) -> Transitions | None:
        return (
            None
            if self.states is None
            else outcomes_by_stepping(self.make_environment(0), self.states, len(self.actions))
        )


class BuiltInEnv(gym.Env[Any, Any]):
    """For render_mode="human", gymnasium.make adds the window."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, domain: BuiltIn | str, render_mode: str | None = None) -> None:
        self.domain = BuiltIn.named("domain", domain) if isinstance(domain, str) else domain
        self.protocol = Protocol.named("protocol", "safe")
        self.observation_space, self.action_space = self.domain.spaces()
        self.coordinates = self.domain.open(self.protocol).coordinates
        self.metadata = {**self.metadata, "render_fps": self.domain.frames_per_second}
        self.render_mode = render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.environment = self.domain.environment(self.np_random, self.protocol)
        self.environment.reset()
        return self.coordinates.decode(self.environment.observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is not in {self.action_space}.")
        reward, terminated, truncated = self.environment.step(int(action))
        return (
            self.coordinates.decode(self.environment.observation),
            float(reward),
            bool(terminated),
            bool(truncated),
            {},
        )

    def render(self) -> Any:
        return self.domain.draw(self.environment) if self.render_mode else None
