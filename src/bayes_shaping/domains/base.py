"""What the loop needs from a domain."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from bayes_shaping import limits
from bayes_shaping.compiler.parts import Array, Fields
from bayes_shaping.errors import InputError
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import Count, Settings, Share, Whole
from bayes_shaping.spaces import Coordinates, list_actions

ENORMOUS = 1e9
RANDOM_STEPS = 1000
Range = tuple[float, float]


class World(Fields):
    """One run's copy of a task. Subclasses are parts."""

    observation: Array  # the coordinates of the current observation

    def reset(self) -> None:
        raise NotImplementedError

    def step(self, action: int) -> tuple[float, bool, bool]:
        """Act, and return the reward, `terminated` and `truncated`. The loop keeps the time limit."""
        raise NotImplementedError


class Moment(NamedTuple):
    world: World
    episode: int
    step: int
    score: float  # so far
    action: int | None  # about to be taken; None at the end of an episode
    terminated: bool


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
    make_env: Callable[..., gym.Env[Any, Any]] = _unavailable  # the same task in Gymnasium, from a render_mode
    states: Array | None = None  # a finite task's observations, as rows of coordinates
    live_observation: Callable[[], Any] | None = None  # set where the world is a Python environment
    # A finite task's states, its outcomes as in domains/finite.py, and the chance of starting in each state.
    transitions: Callable[[], tuple[Array, Array, Array] | None] = lambda: None
    picture: Callable[[Any, float], Array] = _unavailable  # of a world, part of the way through its step
    steps_per_second: float = 30
    close: Callable[[], None] = lambda: None

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.observation_space)

    @cached_property
    def actions(self) -> list[Any]:
        return list_actions(self.action_space)

    def observation_of(self, world: World) -> Any:
        """The world's current observation, exactly as the task gives it."""
        return self.live_observation() if self.live_observation else self.coordinates.decode(world.observation)

    def roll(
        self, policy: Callable[[World], int], seed: int = 0, episodes: int | None = None, world: World | None = None
    ) -> Iterator[Moment]:
        """Play without learning, and pause in every state: to watch, record or sample the task."""
        world = world or self.make_world(seed)
        for episode in itertools.islice(itertools.count(), episodes):
            world.reset()
            score, step, terminated, truncated = 0.0, 0, False, False
            while not (terminated or truncated or step == self.max_steps):
                action = policy(world)
                yield Moment(world, episode, step, score, action, False)
                reward, terminated, truncated = world.step(action)
                score, step = score + reward, step + 1
            yield Moment(world, episode, step, score, None, terminated)

    def at_random(self) -> Callable[[World], int]:
        rng, actions = np.random.default_rng(0), len(self.actions)
        return lambda world: int(rng.random() * actions)

    @cached_property
    def random_observations(self) -> Array:
        """Coordinates seen in random play, the same for every run."""
        steps = min(RANDOM_STEPS, limits.ARRAY_BYTES // (64 * self.coordinates.size))
        return np.array(
            [moment.world.observation.copy() for moment in itertools.islice(self.roll(self.at_random()), steps)]
        )

    def bounds(
        self, given: list[Range | None] | None = None, key: str | None = None, axes: Iterable[int] | None = None
    ) -> tuple[Array, Array]:
        """A finite range for each coordinate, or for each of `axes`.

        It is the given one, or else the declared one. Where that is so wide that it would leave all states
        in one bin, it is the range seen in random play. If that shows none, the error names the setting
        `key`; with no key, the range is ±1 around the one value seen.
        """
        space = self.coordinates
        if given is not None and len(given) != space.size:
            raise InputError(f"{key} has {len(given)} entries, for {space.size} dimensions.")
        low, high = np.clip([space.low, space.high], -ENORMOUS, ENORMOUS)
        for axis in range(space.size) if axes is None else axes:
            pair, declared = given[axis] if given else None, high[axis] - low[axis]
            if pair is not None and pair[0] >= pair[1]:
                raise InputError(f"{key}: each pair must be [low,high], with low below high.")
            if pair is None and not (space.categorical[axis] or (space.whole[axis] and declared < 1000)):
                seen = self.random_observations[:, axis] if self.make_world is not _unavailable else np.zeros(1)
                if np.ptp(seen) > 0 and (20 * np.ptp(seen) < declared or declared >= ENORMOUS):
                    pair = seen.min(), seen.max()
                elif declared >= ENORMOUS and key:
                    raise InputError(
                        f"Dimension {axis} of the observation has no usable range. "
                        f"Set {key} to a [low,high] pair, or null, for each dimension."
                    )
                elif declared >= ENORMOUS:
                    pair = seen[0] - 1, seen[0] + 1
            low[axis], high[axis] = pair or (low[axis], high[axis])
        return low, high


class Domain(Settings):
    name: str
    gamma: Share
    max_steps: Count | None
    score: Literal["test_return", "test_steps"] = "test_return"  # what curves show
    stop_after: Whole = 0  # end a run after this many test episodes in a row reach the time limit
    # For playing by hand: each key's number and meaning. With a key "", which is always held, the action is
    # the sum over the keys held; without one, each key is an action.
    keys: ClassVar[dict[str, tuple[int, str]]] = {}

    def title(self) -> str:
        return self.name

    def open(self, protocol: Protocol, visible: bool = False) -> Task:
        """`visible` asks for a task whose `picture` works."""
        raise NotImplementedError
