"""Small tasks with known answers."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from bayes_shaping.checking.mdp import Mdp


class Table(gym.Env):
    """A finite task that starts in state 0. `P[state][action]` lists (probability, successor, reward, end)."""

    def __init__(self, table):
        self.P, self.observation_space, self.action_space = (
            table,
            spaces.Discrete(len(table)),
            spaces.Discrete(len(table[0])),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        threshold = self.np_random.random()
        for outcome in self.P[self.state][action]:
            if (threshold := threshold - outcome[0]) < 0:
                break
        _, self.state, reward, terminated = outcome
        return self.state, reward, terminated, False, {}


def certain(rows):
    """From rows of (successor, reward, end)."""
    return Table([[[(1.0, *outcome)] for outcome in row] for row in rows])


def two_exits():
    return certain([[(1, 1.0, True), (2, 0.0, True)]] * 3)


def for_ever():
    return certain([[(0, 1.0, False)]])


def corridor(length=6, step=0.0):
    """Action 1 goes right, and the last cell pays 1."""
    return certain(
        [
            [(max(s - 1, 0), step, False), (min(s + 1, length - 1), 1.0 if s >= length - 2 else step, s >= length - 2)]
            for s in range(length)
        ]
    )


def random_mdp(rng, states=6, actions=3, gamma=0.8):
    """The last state is terminal."""
    successor = np.broadcast_to(np.arange(states), (states, actions, states))
    probability = rng.dirichlet(np.full(states, 0.4), (states, actions))
    probability[-1] = 0
    reward = np.broadcast_to(rng.normal(size=(states, actions, 1)), successor.shape)
    return Mdp(probability, successor, reward, successor == states - 1, gamma)


def as_task(mdp):
    fields = np.stack([mdp.probability, mdp.successor, mdp.reward, mdp.terminated], -1)
    return Table(
        [[[(p, int(s), r, bool(end)) for p, s, r, end in outcomes] for outcomes in row] for row in fields.tolist()]
    )


class Sampled(gym.Env):
    """Shows samples of any space, and pays for the last action."""

    def __init__(self, space, actions=None, sample=None):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(2)
        self.sample, self.taken = sample or (lambda rng: space.sample()), []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.sample(self.np_random), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.taken.append(action)
        return (self.sample(self.np_random), float(np.ravel(action)[0]), self.np_random.random() < 0.3, False, {})


class Scripted(gym.Env):
    """Gives `start` on reset, and then whatever `outcome(step, action)` returns."""

    def __init__(self, space, start, outcome, actions=2):
        self.observation_space, self.action_space = space, spaces.Discrete(actions)
        self.start, self.outcome = start, outcome

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.start, {}

    def step(self, action):
        self.steps += 1
        return self.outcome(self.steps, action)


def showing(space, start, later, reward=1.0):
    """Episodes of three steps."""
    return Scripted(space, start, lambda step, action: (later, reward, step == 3, False, {}))


class Strict(gym.Env):
    """A chain of four cells. In each, one action is illegal and raises; the others cost 1 and 2."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(3)

    def __init__(self, through="info"):
        self.through = through
        if through == "method":
            self.action_masks = self.mask

    def mask(self):
        return np.arange(3) != self.cell % 3

    def info(self):
        return {"action_mask": self.mask().astype(np.int8)} if self.through == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, self.info()

    def step(self, action):
        assert self.mask()[action], "illegal move"
        cost, self.cell = (action - self.cell) % 3, self.cell + 1
        return self.cell, -float(cost), self.cell == 3, False, self.info()
