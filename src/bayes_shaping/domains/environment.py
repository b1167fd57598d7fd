"""A built-in domain as a Gymnasium environment, driven by the same world as training."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from bayes_shaping.compiler.parts import Array
from bayes_shaping.domains.base import Domain, Task, World
from bayes_shaping.domains.finite import outcomes_by_stepping
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import Count
from bayes_shaping.spaces import list_actions


class BuiltIn(Domain):
    """A domain whose world is compiled. Subclasses give its spaces, its world and its picture."""

    max_steps: Count
    frames_per_second: ClassVar[int] = 30

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        """The observation space and the action space."""
        raise NotImplementedError

    def world(self, rng: np.random.Generator, protocol: Protocol) -> World:
        raise NotImplementedError

    def states(self) -> Array | None:
        """Every observation, for a deterministic task whose observation is its whole state."""
        return None

    def draw(self, world: Any, progress: float = 1.0) -> Array:
        """The world as an RGB image. A domain may show it `progress` of the way through its last step."""
        raise NotImplementedError(f"The domain {self.name} has no picture.")

    def open(self, protocol: Protocol, visible: bool = False) -> Task:
        states, (observations, actions) = self.states(), self.spaces()

        def make_world(seed: int) -> World:
            return self.world(np.random.default_rng(seed), protocol)

        return Task(
            self.name,
            observations,
            actions,
            self.gamma,
            self.max_steps,
            make_world=make_world,
            make_env=lambda render_mode=None: gym.wrappers.TimeLimit(BuiltInEnv(self, render_mode), self.max_steps),
            states=states,
            transitions=lambda: (
                None if states is None else outcomes_by_stepping(make_world(0), states, len(list_actions(actions)))
            ),
            picture=self.draw,
            steps_per_second=self.frames_per_second,
        )


class BuiltInEnv(gym.Env[Any, Any]):
    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 30}  # noqa: RUF012

    def __init__(self, domain: BuiltIn | str, render_mode: str | None = None) -> None:
        self.domain = BuiltIn.named("domain", domain) if isinstance(domain, str) else domain
        self.protocol = Protocol.named("protocol", "safe")
        self.observation_space, self.action_space = self.domain.spaces()
        self.coordinates = self.domain.open(self.protocol).coordinates
        self.metadata = {**self.metadata, "render_fps": self.domain.frames_per_second}
        self.render_mode = render_mode
        self.window: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.world = self.domain.world(self.np_random, self.protocol)
        self.world.reset()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise ValueError(f"{action!r} is not in {self.action_space}.")
        reward, terminated, truncated = self.world.step(int(action))
        return self._observe(), float(reward), bool(terminated), bool(truncated), {}

    def _observe(self) -> Any:
        if self.render_mode == "human":
            self.render()
        return self.coordinates.decode(self.world.observation)

    def render(self) -> Any:
        if self.render_mode != "human":
            return self.domain.draw(self.world) if self.render_mode else None
        from bayes_shaping.live.window import Window

        self.window = self.window or Window(self.domain.name)
        self.window.show_alone(self.domain.draw(self.world), self.metadata["render_fps"])
        return None

    def close(self) -> None:
        if self.window:
            self.window.close()
            self.window = None
