"""A task, as experts, posteriors and learners know it."""

import contextlib
import functools
import itertools
import math
import typing
from collections.abc import Callable, Generator, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError, brief
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.normalisers import Statistics
from bayes_shaping.tasks.seeding import seeded
from bayes_shaping.tasks.spaces import Coordinates, has_fixed_size, image_shape

ENORMOUS = 1e9
RANDOM_STEPS = 1000
MOST_JOINT_ACTIONS = 64  # beyond it, a policy network chooses each dimension on its own
Range = tuple[float, float]


class Context(typing.Protocol):
    """What a user's expert may be shown of one copy of a task, exactly as the task gave it."""

    @property
    def observation(self) -> Any: ...
    @property
    def info(self) -> dict[str, Any]: ...
    @property
    def env(self) -> Any: ...


class Decoded:
    """A context of a state that is known only by its coordinates."""

    def __init__(self, vector: Array, coordinates: Coordinates) -> None:
        self.vector = vector
        self.decode = coordinates.decode
        self.info = dict[str, Any]()
        self.env = None

    @property
    def observation(self) -> Any:
        return self.decode(self.vector)


class Heads(NamedTuple):
    """How a policy network gives an action: by one choice from the list, a choice for each dimension, or means."""

    are_listed: bool
    choices: list[int]  # how many options each has; empty for continuous actions
    outputs: int


class Moment(NamedTuple):
    environment: Environment
    episode: int
    step: int
    score: float  # so far
    action: Any  # about to be taken: its place in the list, or else its coordinates; None at the end of an episode
    terminated: bool


class Transitions(NamedTuple):
    states: Array  # rows of coordinates
    outcomes: Array  # as in domains/finite.py
    start: Array  # the chance of starting in each state


class Task:
    """A domain, opened for training. This base knows only its spaces, as a wrapper does."""

    states: Array | None = None  # a compiled finite task's observations, as rows of coordinates
    calls_python = False
    masked = False  # whether its environments may bar actions
    is_capped = False  # whether `max_steps` is our own cap, on a task that set no limit
    may_be_sent = True
    steps_per_second: float = 30

    def __init__(
        self, name: str, observation_space: gym.Space[Any], action_space: gym.Space[Any], gamma: float, max_steps: int
    ) -> None:
        self.name = name
        self.gamma = gamma
        self.max_steps = max_steps
        self.observation_space = observation_space
        self.action_space = action_space
        self.statistics = Statistics({})  # that its wrappers keep

    def make_environment(self, seed: int) -> Any:
        raise InputError("A wrapper cannot play its task by itself, as this expert or posterior needs.")

    def make_environments(self, seed: int, more_follow: bool) -> tuple[Any, Any]:
        """A run's environments for training and for tests, which may be the same one."""
        environment = self.make_environment(seed)
        return environment, environment

    def context(self, environment: Any) -> Context:
        return Decoded(environment.observation, self.coordinates)

    def translator(self, then: Statistics) -> Callable[[Any], Any] | None:
        """From its observations to those that it gave when its wrappers had other statistics."""
        return None

    def picture(self, environment: Any, progress: float) -> Array:
        """The environment as an RGB image, part of the way through its step."""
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
    def image(self) -> tuple[int, ...] | None:
        return image_shape(self.observation_space)

    @cached_property
    def action_coordinates(self) -> Coordinates:
        if not has_fixed_size(self.action_space):
            raise InputError(f"The actions {brief(self.action_space)} have no fixed size.")
        return Coordinates.of(self.action_space)

    @cached_property
    def action_count(self) -> float:
        space = self.action_coordinates
        return math.prod((space.high - space.low + 1).tolist()) if space.whole.all() else math.inf

    @property
    def lists_actions(self) -> bool:
        return self.action_count <= limits.ACTIONS

    @cached_property
    def listed_vectors(self) -> Array:
        """The coordinates of every action."""
        if not self.lists_actions:
            raise InputError(
                f"This needs a finite set of at most {limits.ACTIONS:,} actions, and the task has {self.action_space}. "
                "Use learner=ppo, or wrap the task in gymnasium.wrappers.DiscretizeAction."
            )
        space = self.action_coordinates
        return np.array(list(itertools.product(*map(np.arange, space.low, space.high + 1))))

    @cached_property
    def actions(self) -> list[Any]:
        """Every action, as the task takes it."""
        return list(map(self.action_coordinates.decode, self.listed_vectors))

    def place_of(self, vectors: Array) -> Array:
        """In the list of actions."""
        space = self.action_coordinates
        return np.asarray(
            np.ravel_multi_index(tuple((vectors - space.low).astype(int).T), (space.high - space.low + 1).astype(int))
        )

    @cached_property
    def heads(self) -> Heads:
        space = self.action_coordinates
        if not space.whole.any():
            return Heads(False, [], space.size)
        options = space.high - space.low + 1
        if not space.whole.all() or options.sum() > limits.ACTIONS:
            raise InputError(
                f"The actions {brief(self.action_space)} must all be real, or have at most {limits.ACTIONS:,} options."
            )
        if space.size == 1 or self.action_count <= MOST_JOINT_ACTIONS or self.masks_whole_actions():
            return Heads(True, [int(self.action_count)], int(self.action_count))
        return Heads(False, options.astype(int).tolist(), int(options.sum()))

    def masks_whole_actions(self) -> bool:
        """Whether its mask has a flag for each listed action, which a choice for each dimension could not obey."""
        return False

    @cached_property
    def range_to_explore(self) -> tuple[Array, Array]:
        """Of real actions: the bounds, where both are finite. Otherwise −1 to 1, moved to lie within the one bound."""
        low, high = self.action_coordinates.low, self.action_coordinates.high
        is_open = (np.maximum(np.abs(low), np.abs(high)) >= ENORMOUS) & (high - low > 2.0)
        start = np.minimum(np.maximum(-1.0, low), high - 2.0)
        return np.where(is_open, start, low), np.where(is_open, start + 2.0, high)

    def no_barred_actions(self) -> Array:
        """An array for `Environment.bar` to fill. It is empty if the task can have no mask."""
        return np.zeros(len(self.actions) if self.masked else 0, bool)

    def legal(self, environment: Environment) -> Array:
        """A flag for each listed action, or else for each option of each dimension."""
        barred = np.zeros(len(self.actions) if self.lists_actions else sum(self.heads.choices), bool)
        environment.bar(barred)
        return ~barred

    def legal_actions(self, environment: Environment) -> Array:
        return np.flatnonzero(self.legal(environment))

    def random_action(self, environment: Environment, rng: np.random.Generator) -> Any:
        space = self.action_coordinates
        if self.lists_actions:
            legal = self.legal_actions(environment) if self.masked else range(len(self.actions))
            return int(legal[int(rng.random() * len(legal))])
        if self.heads.choices:
            options = np.split(self.legal(environment), np.cumsum(self.heads.choices)[:-1])
            return space.low + [rng.choice(np.flatnonzero(each)) for each in options]
        return rng.uniform(*self.range_to_explore)

    def roll(
        self,
        policy: Callable[[Environment], Any],
        seed: int = 0,
        episodes: int | None = None,
        environment: Environment | None = None,
    ) -> Generator[Moment, None, None]:
        """Play without learning, and pause in every state: to watch, record or sample the task."""
        if environment is None:
            with seeded(seed), contextlib.closing(self.make_environment(seed)) as environment:
                yield from self.roll(policy, seed, episodes, environment)
            return
        for episode in itertools.islice(itertools.count(), episodes):
            environment.reset()
            score = 0.0
            step = 0
            terminated = False
            truncated = False
            while not (terminated or truncated or step == self.max_steps):
                action = policy(environment)
                yield Moment(environment, episode, step, score, action, False)
                reward, terminated, truncated = environment.step(action)
                score += environment.score(reward)
                step += 1
            yield Moment(environment, episode, step, score, None, terminated)

    def at_random(self) -> Callable[[Environment], Any]:
        return functools.partial(self.random_action, rng=np.random.default_rng(0))

    @cached_property
    def random_observations(self) -> Array:
        """Coordinates seen in random play, the same for every run. An infinite one is given as the largest seen."""
        steps = min(RANDOM_STEPS, limits.ARRAY_BYTES // (64 * self.coordinates.size))
        seen = np.array(
            [moment.environment.observation.copy() for moment in itertools.islice(self.roll(self.at_random()), steps)]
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
            pair = given[axis] if given else None
            declared = high[axis] - low[axis]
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
