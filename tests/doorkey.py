"""MiniGrid's DoorKey, compiled: a sparse task in which most actions do nothing."""

import itertools

import gymnasium as gym
import numpy as np

from bayes_shaping.api import make_job
from bayes_shaping.arrays import draw
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.domains.environment import BuiltIn
from bayes_shaping.results.folder import Folder
from bayes_shaping.tasks.environment import Environment

X, Y, FACING, HELD, OPEN, KEY_X, KEY_Y, DOOR_X, DOOR_Y = range(9)  # a held key's cell is (0, 0)
LEFT, RIGHT, FORWARD, PICK_UP, DROP, TOGGLE, DONE = range(7)
AHEAD = ((1, 0), (0, 1), (-1, 0), (0, -1))


class Door(Variables):
    steps: int = 0
    locked: bool = True


@part
class Rooms(Environment):
    rng: np.random.Generator
    side: int
    step_reward: float
    goal_reward: float
    lateness: float
    now: Door

    def reset(self):
        o, rng = self.observation, self.rng
        wall = 1 + draw(rng, self.side - 2)
        o[DOOR_X], o[DOOR_Y] = wall, draw(rng, self.side - 1)
        o[X], o[Y], o[FACING], o[HELD], o[OPEN] = draw(rng, wall), draw(rng, self.side), draw(rng, 4), 0, 0
        o[KEY_X], o[KEY_Y] = o[X], o[Y]
        while o[KEY_X] == o[X] and o[KEY_Y] == o[Y]:
            o[KEY_X], o[KEY_Y] = draw(rng, wall), draw(rng, self.side)
        self.now.steps, self.now.locked = 0, True

    def step(self, action):
        o, last = self.observation, self.side - 1
        x, y = o[X] + AHEAD[int(o[FACING])][0], o[Y] + AHEAD[int(o[FACING])][1]
        door = x == o[DOOR_X] and y == o[DOOR_Y]
        key = not o[HELD] and x == o[KEY_X] and y == o[KEY_Y]
        floor = 0 <= x <= last and 0 <= y <= last and x != o[DOOR_X] and not key
        if action in (LEFT, RIGHT):
            o[FACING] = (o[FACING] + (1 if action == RIGHT else 3)) % 4
        elif action == FORWARD and (floor or (door and o[OPEN])):
            o[X], o[Y] = x, y
        elif action == PICK_UP and key:
            o[HELD], o[KEY_X], o[KEY_Y] = 1, 0, 0
        elif action == DROP and o[HELD] and floor and x + y < 2 * last:
            o[HELD], o[KEY_X], o[KEY_Y] = 0, x, y
        elif action == TOGGLE and door and (o[HELD] or not self.now.locked):
            o[OPEN], self.now.locked = 1 - o[OPEN], False
        self.now.steps += 1
        if o[X] == last and o[Y] == last:
            return self.goal_reward * (1 - self.lateness * self.now.steps), True, False
        return self.step_reward, False, False


class DoorKey(BuiltIn):
    name: str = "doorkey"
    gamma: float = 0.99
    max_steps: int = 250
    side: int = 3  # inside the outer walls, so this is MiniGrid's 5x5
    step_reward: float = 0.0
    goal_reward: float = 1.0

    def counts(self):
        n = self.side
        return [n, n, 4, 2, 2, n, n, n - 1, n - 1]

    def spaces(self):
        return gym.spaces.MultiDiscrete(self.counts()), gym.spaces.Discrete(7)

    def environment(self, rng, protocol):
        now = Door()
        return Rooms(np.zeros(9), rng, self.side, self.step_reward, self.goal_reward, 0.9 / self.max_steps, now)

    def states(self):
        """Listed so that the experts are tabulated."""
        return np.array(list(itertools.product(*map(range, self.counts()))), float)


def train(domain, advice, learner="q", posterior="calibrated", **settings):
    """`bayes_shaping.train` for a domain that has no file under conf/."""
    job = make_job("maze", advice, learner, posterior, threads=1, **settings).model_copy(update={"domain": domain})
    return Folder(job, None).run("", domain.open(job.protocol))


def experts(side=3):
    """Three plausible experts and two wrong ones."""

    def distance(o, x, y):
        return abs(o[X] - x) + abs(o[Y] - y)

    def stage(o):
        return o[HELD] + o[OPEN]

    def subgoal(o):
        target = (side - 1, side - 1) if o[OPEN] else (o[DOOR_X], o[DOOR_Y]) if o[HELD] else (o[KEY_X], o[KEY_Y])
        return 10 * stage(o) - distance(o, *target)

    return {
        "stage": stage,
        "subgoal": subgoal,
        "goal": lambda o: -100 * distance(o, side - 1, side - 1),
        "no_key": lambda o: -5 * o[HELD],
        "corner": lambda o: -10 * (o[X] + o[Y]),
    }
