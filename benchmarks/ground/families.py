"""Each family of task as a domain, with its advice, its budget and its fixed scores."""

import functools
import itertools
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.domains.environment import BuiltIn
from bayes_shaping.experts.actions import ActionExpert, Rater
from bayes_shaping.experts.base import Expert, Formula
from ground import worlds


class GroundDomain(BuiltIn):
    def spaces(self):
        family = FAMILIES[self.name]
        return gym.spaces.Box(-np.inf, np.inf, (family.inputs,), np.float64), family.actions

    def world(self, rng, protocol):
        family = FAMILIES[self.name]
        return family.world(np.zeros(family.inputs), np.zeros(16), rng)


@part
class HintFormula(Formula):
    world: worlds.Ground
    index: int

    def value(self, observation):
        return self.world.hint(self.index, observation)


@part
class ListedRater(Rater):
    world: worlds.Ground
    index: int

    def rate(self, observation, action):
        return self.world.rating(self.index, observation, action)


@part
class ContinuousRater(Rater):
    world: worlds.Ground
    index: int
    candidates: Array

    def rate(self, observation, action):
        return self.world.rating(self.index, observation, self.candidates[action])


class Hint(Expert):
    index: int

    def build(self, problem):
        return HintFormula(problem.domain.world(np.random.default_rng(0), problem.protocol), self.index)


class Rating(ActionExpert):
    index: int

    def build(self, problem):
        world = problem.domain.world(np.random.default_rng(0), problem.protocol)
        if problem.task.lists_actions:
            return self.advise(ListedRater(world, self.index), "steer")
        return self.advise(lambda view, candidates, rng: ContinuousRater(world, self.index, candidates), "steer")


class Family(NamedTuple):
    world: type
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
    "maze": Family(worlds.Maze, 6, box(2), 300, 300_000, 0, 1),
    "reach": Family(worlds.Reach, 10, box(2), 50, 300_000, 0, 38),
    "swing": Family(worlds.Swing, 5, box(1), 250, 300_000, 0, 190),
    "door": Family(worlds.Door, 12, choice(7), 640, 300_000, 0, 0.99, hints(0, 3), hints(3, 5)),
    "push": Family(worlds.Push, 6, box(2), 100, 300_000, 0, 1),
    "land": Family(worlds.Land, 6, choice(4), 300, 400_000, -105, -48, hints(0, 3), hints(3, 5)),
    "car": Family(worlds.Car, 2, choice(3), 200, 200_000, -200, -98),
    "upright": Family(worlds.Upright, 3, box(1), 200, 200_000, 0, 181, copies=2),
    "cup": Family(worlds.Cup, 9, box(2), 1000, 300_000, 0, 950),
    "track": Family(worlds.Track, 6, box(2), 100, 150_000, -130, 0),
    "lure": Family(worlds.Lure, 2, choice(4), 150, 100_000, 0, 1, copies=1),
    "room": Family(worlds.Room, 2, choice(4), 100, 200_000, 0, 1),
    "relay": Family(worlds.Relay, 4, choice(4), 100, 200_000, 0, 1.2),
    "crawl": Family(worlds.Crawl, 10, box(4), 200, 200_000, 0, 45),
    "crowd": Family(worlds.Crowd, 6, choice(6), 60, 200_000, 0, 1, hints(0, 3), hints(3, 20)),
    "coach": Family(worlds.Door, 12, choice(7), 640, 200_000, 0, 0.99, RIGHT_RATING, WRONG_RATING + hints(3, 4)),
    "steer": Family(worlds.Reach, 10, box(2), 50, 200_000, 0, 27, RIGHT_RATING, WRONG_RATING + hints(2, 3)),
}


def domain(name):
    return GroundDomain(name=name, gamma=0.99, max_steps=FAMILIES[name].max_steps)


@functools.cache
def random_answers(name):
    """[state, expert], for the mixed advice under random play."""
    family, task = FAMILIES[name], domain(name).open(None)
    world, experts = task.domain.world(None, None), family.plausible + family.wrong
    states = (moment.world.observation for moment in itertools.islice(task.roll(task.at_random()), 5000))
    return np.array([[world.hint(expert.index, state) for expert in experts] for state in states])
