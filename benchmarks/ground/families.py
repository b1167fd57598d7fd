"""Each family of task as a domain, with its advice, its budget and its fixed scores."""

import functools
import itertools
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.domains.environment import BuiltIn
from bayes_shaping.experts.actions import ActionExpert, RatingFunction
from bayes_shaping.experts.base import Expert, Potential
from ground import environments


class GroundDomain(BuiltIn):
    def spaces(self):
        family = FAMILIES[self.name]
        return gym.spaces.Box(-np.inf, np.inf, (family.inputs,), np.float64), family.actions

    def environment(self, rng, protocol):
        family = FAMILIES[self.name]
        return family.environment(np.zeros(family.inputs), np.zeros(16), rng)


@part
class HintPotential(Potential):
    environment: environments.Ground
    index: int

    def value(self, observation):
        return self.environment.hint(self.index, observation)


@part
class ListedRating(RatingFunction):
    environment: environments.Ground
    index: int

    def rate(self, observation, action):
        return self.environment.rating(self.index, observation, action)


@part
class ContinuousRating(RatingFunction):
    environment: environments.Ground
    index: int
    candidates: Array

    def rate(self, observation, action):
        return self.environment.rating(self.index, observation, self.candidates[action])


class Hint(Expert):
    index: int

    def build(self, problem):
        return HintPotential(problem.domain.environment(np.random.default_rng(0), problem.protocol), self.index)


class Rating(ActionExpert):
    index: int

    def build(self, problem):
        environment = problem.domain.environment(np.random.default_rng(0), problem.protocol)
        if problem.task.lists_actions:
            return self.advise(ListedRating(environment, self.index), "steer")
        return self.advise(
            lambda context, candidates, rng: ContinuousRating(environment, self.index, candidates), "steer"
        )


class Family(NamedTuple):
    environment: type
    inputs: int
    actions: gym.Space
    max_steps: int
    steps: int
    worst: float  # about what an untrained agent scores
    best: float  # about the best final score of any run
    plausible: tuple = (Hint(index=0), Hint(index=1))
    wrong: tuple = (Hint(index=2), Hint(index=3))
    copies: int = 32


def box(size):
    return gym.spaces.Box(-1, 1, (size,))


def hints(start, stop):
    return tuple(Hint(index=k) for k in range(start, stop))


choice = gym.spaces.Discrete
RIGHT_RATING, WRONG_RATING = (Rating(index=0),), (Rating(index=1),)
FAMILIES = {
    "maze": Family(environments.Maze, 6, box(2), 300, 300_000, 0, 1),
    "reach": Family(environments.Reach, 10, box(2), 50, 300_000, 0, 38),
    "swing": Family(environments.Swing, 5, box(1), 250, 300_000, 0, 190),
    "door": Family(environments.Door, 12, choice(7), 640, 300_000, 0, 0.99, hints(0, 3), hints(3, 5)),
    "push": Family(environments.Push, 6, box(2), 100, 300_000, 0, 1),
    "land": Family(environments.Land, 6, choice(4), 300, 400_000, -105, -48, hints(0, 3), hints(3, 5)),
    "car": Family(environments.Car, 2, choice(3), 200, 200_000, -200, -98),
    "upright": Family(environments.Upright, 3, box(1), 200, 200_000, 0, 181, copies=2),
    "cup": Family(environments.Cup, 9, box(2), 1000, 300_000, 0, 950),
    "track": Family(environments.Track, 6, box(2), 100, 150_000, -130, 0),
    "lure": Family(environments.Lure, 2, choice(4), 150, 100_000, 0, 1, copies=1),
    "room": Family(environments.Room, 2, choice(4), 100, 200_000, 0, 1),
    "relay": Family(environments.Relay, 4, choice(4), 100, 200_000, 0, 1.2),
    "crawl": Family(environments.Crawl, 10, box(4), 200, 200_000, 0, 45),
    "crowd": Family(environments.Crowd, 6, choice(6), 60, 200_000, 0, 1, hints(0, 3), hints(3, 20)),
    "coach": Family(environments.Door, 12, choice(7), 640, 200_000, 0, 0.99, RIGHT_RATING, WRONG_RATING + hints(3, 4)),
    "steer": Family(environments.Reach, 10, box(2), 50, 200_000, 0, 27, RIGHT_RATING, WRONG_RATING + hints(2, 3)),
}


def domain(name):
    return GroundDomain(name=name, gamma=0.99, max_steps=FAMILIES[name].max_steps)


@functools.cache
def random_answers(name):
    """[state, expert], for the mixed advice under random play."""
    family, task = FAMILIES[name], domain(name).open(None)
    environment, experts = task.domain.environment(None, None), family.plausible + family.wrong
    states = (moment.environment.observation for moment in itertools.islice(task.roll(task.at_random()), 5000))
    return np.array([[environment.hint(expert.index, state) for expert in experts] for state in states])
