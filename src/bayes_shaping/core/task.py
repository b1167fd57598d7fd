"""A task, as experts, posteriors and learners know it."""

import contextlib
import itertools
import typing
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from bayes_shaping.core import limits
from bayes_shaping.core.arrays import Array
from bayes_shaping.core.errors import InputError
from bayes_shaping.core.spaces import Coordinates, list_actions
from bayes_shaping.core.state import seeded

ENORMOUS = 1e9
RANDOM_STEPS = 1000
Range = tuple[float, float]


class Playable(typing.Protocol):
    """What a task needs of its worlds. domains/base.py describes each method."""

    @property
    def observation(self) -> Array: ...
    def reset(self) -> None: ...
    def step(self, action: int) -> tuple[float, bool, bool]: ...
    def bar(self, barred: Array) -> None: ...
    def close(self) -> None: ...


class Moment(NamedTuple):
    world: Playable
    episode: int
    step: int
    score: float  # so far
    action: int | None  # about to be taken; None at the end of an episode
    terminated: bool


class Transitions(NamedTuple):
    states: Array  # rows of coordinates
    outcomes: Array  # as in domains/finite.py
    start: Array  # the chance of starting in each state


class Task:
    """A domain, opened for training. This base knows only its spaces, as a wrapper does."""

    states: Array | None = None  # a compiled finite task's observations, as rows of coordinates
    calls_python = False
    masked = False  # whether its worlds may bar actions
    is_capped = False  # whether `max_steps` is our own cap, on a task that set no limit
    steps_per_second: float = 30

    def __init__(
        self, name: str, observation_space: gym.Space[Any], action_space: gym.Space[Any], gamma: float, max_steps: int
    ) -> None:
        self.name, self.gamma, self.max_steps = name, gamma, max_steps
        self.observation_space, self.action_space = observation_space, action_space

    def make_world(self, seed: int) -> Any:
        raise InputError("A wrapper cannot play its task by itself, as this expert or posterior needs.")

    def make_worlds(self, seed: int, more_follow: bool) -> tuple[Any, Any]:
        """A run's worlds for training and for tests, which may be the same one."""
        world = self.make_world(seed)
        return world, world

    def picture(self, world: Any, progress: float) -> Array:
        """The world as an RGB image, part of the way through its step."""
        raise NotImplementedError

    def close(self) -> None:
        pass

    @cached_property
    def transitions(self) -> Transitions | None:
        """The whole of a finite task, if it is known."""
        return None

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates.of(self.observation_space)

    @cached_property
    def actions(self) -> list[Any]:
        return list_actions(self.action_space)

    def no_barred_actions(self) -> Array:
        """An array for `World.bar` to fill. It is empty if the task can have no mask."""
        return np.zeros(len(self.actions) if self.masked else 0, bool)

    def legal_actions(self, world: Playable) -> Array:
        barred = np.zeros(len(self.actions), bool)
        world.bar(barred)
        return np.flatnonzero(~barred)

    def roll(
        self,
        policy: Callable[[Playable], int],
        seed: int = 0,
        episodes: int | None = None,
        world: Playable | None = None,
    ) -> Iterator[Moment]:
        """Play without learning, and pause in every state: to watch, record or sample the task."""
        if world is None:
            with seeded(seed), contextlib.closing(self.make_world(seed)) as world:
                yield from self.roll(policy, seed, episodes, world)
            return
        for episode in itertools.islice(itertools.count(), episodes):
            world.reset()
            score, step, terminated, truncated = 0.0, 0, False, False
            while not (terminated or truncated or step == self.max_steps):
                action = policy(world)
                yield Moment(world, episode, step, score, action, False)
                reward, terminated, truncated = world.step(action)
                score, step = score + reward, step + 1
            yield Moment(world, episode, step, score, None, terminated)

    def at_random(self) -> Callable[[Playable], int]:
        rng = np.random.default_rng(0)

        def choose(world: Playable) -> int:
            legal = self.legal_actions(world) if self.masked else range(len(self.actions))
            return int(legal[int(rng.random() * len(legal))])

        return choose

    @cached_property
    def random_observations(self) -> Array:
        """Coordinates seen in random play, the same for every run. An infinite one is given as the largest seen."""
        steps = min(RANDOM_STEPS, limits.ARRAY_BYTES // (64 * self.coordinates.size))
        seen = np.array(
            [moment.world.observation.copy() for moment in itertools.islice(self.roll(self.at_random()), steps)]
        )
        finite = np.ma.masked_invalid(seen)
        return np.clip(seen, finite.min(axis=0).filled(0), finite.max(axis=0).filled(0))

    def bounds(
        self, given: list[Range | None] | None = None, key: str | None = None, axes: Iterable[int] | None = None
    ) -> tuple[Array, Array]:
        """A finite range for each coordinate, or for each of `axes`.

        It is the given one, or else the declared one. Where that would leave most states in one bin,
        it is the range seen in random play. If that shows none, the error names the setting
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
                seen = self.random_observations[:, axis] if type(self) is not Task else np.zeros(1)
                strays = np.mean((seen < low[axis]) | (seen > high[axis])) > 0.5
                if np.ptp(seen) > 0 and (20 * np.ptp(seen) < declared or declared >= ENORMOUS or strays):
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
