"""What the loop needs from a domain."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from bayes_shaping.compiler.parts import Array
from bayes_shaping.errors import InputError
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import Count, Settings, Share, Whole
from bayes_shaping.spaces import Coordinates, list_actions

ENORMOUS = 1e9
Range = tuple[float, float]


class World:
    """One run's copy of a task. Subclasses are parts."""

    observation: Array  # the coordinates of the current observation

    def reset(self) -> None:
        raise NotImplementedError

    def step(self, action: int) -> tuple[float, bool, bool]:
        """Act, and return the reward, `terminated` and `truncated`. The loop keeps the time limit."""
        raise NotImplementedError


def _unavailable(*arguments: Any) -> Any:
    raise InputError("A wrapper cannot play its task by itself, as this expert or posterior needs.")


@dataclass
class Task:
    """A domain, opened for training."""

    name: str
    observation_space: gym.Space[Any]
    action_space: gym.Space[Any]
    gamma: float
    max_steps: int
    make_world: Callable[[int], World] = _unavailable  # from a seed
    make_env: Callable[..., gym.Env[Any, Any]] = (
        _unavailable  # the same task in Gymnasium, from a render_mode
    )
    states: Array | None = None  # a finite task's observations, as rows of coordinates
    live_observation: Callable[[], Any] | None = None  # set where the world is a Python environment
    close: Callable[[], None] = lambda: None

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.observation_space)

    @cached_property
    def actions(self) -> list[Any]:
        return list_actions(self.action_space)

    def observation_of(self, world: World) -> Any:
        """The world's current observation, exactly as the task gives it."""
        return (
            self.live_observation() if self.live_observation else self.coordinates.decode(world.observation)
        )

    @cached_property
    def random_observations(self) -> Array:
        """Coordinates seen in 1,000 steps of random play, the same for every run."""
        world, rng = self.make_world(0), np.random.default_rng(0)
        seen: list[Array] = []
        while len(seen) < 1000:
            world.reset()
            seen.append(world.observation.copy())
            for _ in range(min(self.max_steps, 500)):
                ended = any(world.step(int(rng.integers(len(self.actions))))[1:])
                seen.append(world.observation.copy())
                if ended:
                    break
        return np.array(seen)

    def bounds(
        self, given: list[Range | None] | None = None, default: Range | None = None
    ) -> tuple[Array, Array]:
        """A finite range for each coordinate.

        It is the given one, or else the declared one. Where that is so wide that it would leave all
        states in one bin, it is the range seen in random play; `default` is the range around a
        value that never moved.
        """
        low, high, size = self.coordinates.low.copy(), self.coordinates.high.copy(), self.coordinates.size
        if given is not None and len(given) != size:
            raise InputError(f"learner.bounds has {len(given)} entries, for {size} dimensions.")
        for axis, pair in enumerate(given or [None] * size):
            declared = float(high[axis]) - float(low[axis])
            if pair is not None:
                low[axis], high[axis] = pair
            elif not (
                self.coordinates.categorical[axis] or (self.coordinates.whole[axis] and declared < 1000)
            ):
                least, most = self.random_observations[:, axis].min(), self.random_observations[:, axis].max()
                if most > least and declared > 20 * (most - least):
                    low[axis], high[axis] = least, most
                elif declared > ENORMOUS and default:
                    low[axis], high[axis] = least + default[0], most + default[1]
                elif declared > ENORMOUS:
                    raise InputError(
                        f"Dimension {axis} of the observation has no usable range. Set learner.bounds to a "
                        "[low,high] pair, or null, for each dimension, or use learner=dqn."
                    )
        return low, high


class Domain(Settings):
    name: str
    gamma: Share
    max_steps: Count | None
    score: Literal["test_return", "test_steps"] = "test_return"  # what curves show
    stop_after: Whole = 0  # end a run after this many test episodes in a row reach the time limit

    def title(self) -> str:
        return self.name

    def open(self, protocol: Protocol) -> Task:
        raise NotImplementedError
