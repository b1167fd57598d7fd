"""Gymnasium's toy-text tasks on the compiled loop, from their transition tables."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from bayes_shaping.compiler.parts import Array, kernel, part
from bayes_shaping.domains.base import World

PROBABILITY, SUCCESSOR, REWARD, TERMINATED = range(4)
_TRANSPARENT = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def follows_its_table(env: Any) -> bool:
    """Whether `unwrapped.P` is known to be the whole of the task. A subclass or wrapper may add to it."""
    while type(env) in _TRANSPARENT:
        env = env.env
    return (
        type(env) in (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv)
        and not getattr(env, "fickle_passenger", False)
        and env.render_mode != "human"
    )


def outcomes_of(table: Any) -> Array:
    """`P` as an array [state, action, outcome, field], padded with impossible outcomes."""
    states, actions = range(len(table)), range(len(table[0]))
    most = max(len(table[s][a]) for s in states for a in actions)
    outcomes = np.zeros((len(states), len(actions), most, 4))
    for s in states:
        for a in actions:
            outcomes[s, a, : len(table[s][a])] = table[s][a]
    return outcomes


def reachable(outcomes: Array, start: Array) -> Array:
    """The states in which an episode can be, or end."""
    live = seen = frontier = start > 0
    while frontier.any():
        possible = outcomes[frontier].reshape(-1, 4)
        possible = possible[possible[:, PROBABILITY] > 0]
        states = np.arange(len(start))
        seen = seen | np.isin(states, possible[:, SUCCESSOR])
        frontier = np.isin(states, possible[possible[:, TERMINATED] == 0, SUCCESSOR]) & ~live
        live = live | frontier
    return np.flatnonzero(seen)


@kernel
def sample(probabilities: Array, rng: np.random.Generator) -> int:
    """The same choice as Gymnasium's `categorical_sample`, from the same single draw."""
    threshold, total = rng.random(), 0.0
    for i in range(len(probabilities)):
        total += probabilities[i]
        if total > threshold:
            return i
    return 0


@part
class Finite(World):
    outcomes: Array
    start: Array
    rng: np.random.Generator

    def reset(self) -> None:
        self.observation[0] = sample(self.start, self.rng)

    def step(self, action: int) -> tuple[float, bool, bool]:
        possible = self.outcomes[int(self.observation[0]), action]
        outcome = possible[sample(possible[:, PROBABILITY], self.rng)]
        self.observation[0] = outcome[SUCCESSOR]
        return outcome[REWARD], outcome[TERMINATED] != 0, False
