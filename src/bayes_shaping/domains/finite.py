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


def outcomes_by_stepping(world: World, states: Array, actions: int) -> tuple[Array, Array, Array]:
    """The transitions of a deterministic world whose observation is its whole state."""
    index = {tuple(state): i for i, state in enumerate(states)}
    outcomes, start = np.zeros((len(states), actions, 1, 4)), np.zeros(len(states))
    for state, action in np.ndindex(len(states), actions):
        world.observation[:] = states[state]
        reward, terminated, _ = world.step(action)
        outcomes[state, action] = 1.0, index[tuple(world.observation)], reward, terminated
    world.reset()
    start[index[tuple(world.observation)]] = 1.0
    return states, outcomes, start


def reachable(outcomes: Array, start: Array) -> Array:
    """For each state, whether an episode can act in it."""
    live = frontier = start > 0
    while frontier.any():
        possible = outcomes[frontier].reshape(-1, 4)
        going_on = possible[(possible[:, PROBABILITY] > 0) & (possible[:, TERMINATED] == 0), SUCCESSOR]
        frontier = (np.bincount(going_on.astype(int), minlength=len(start)) > 0) & ~live
        live = live | frontier
    return live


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
