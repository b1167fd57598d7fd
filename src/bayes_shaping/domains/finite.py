"""Gymnasium's toy-text tasks on the compiled loop, from their transition tables."""

import itertools
import math
from collections import Counter
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.domains.snapshots import layers
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.task import Task, Transitions

PROBABILITY, SUCCESSOR, REWARD, TERMINATED = range(4)
_TOY_TEXT = (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv)
_TRANSPARENT = (gym.wrappers.TimeLimit, gym.wrappers.OrderEnforcing, gym.wrappers.PassiveEnvChecker)


def _has_only_its_own_step(env: Any) -> bool:
    """A wrapper, a subclass or a patch may add to the task what its table does not hold."""
    *wrappers, core = layers(env)
    steps = [kind for kind in type(core).__mro__ if "step" in vars(kind) and kind is not gym.Env]
    patched = any(vars(layer).keys() & {"step", "reset"} for layer in layers(env))
    return all(type(wrapper) in _TRANSPARENT for wrapper in wrappers) and len(steps) == 1 and not patched


def follows_its_table(env: Any) -> bool:
    """Whether `unwrapped.P` is known to be the whole of the task."""
    core = env.unwrapped
    plain = not getattr(core, "fickle_passenger", False) and core.render_mode != "human"
    return type(core) in _TOY_TEXT and plain and _has_only_its_own_step(env)


def declares_a_table(env: Any) -> bool:
    """Whether a task of the user's own has a `P` that could be the whole of it."""
    return isinstance(getattr(env.unwrapped, "P", None), dict | list | tuple) and (
        _has_only_its_own_step(env) and not isinstance(env.unwrapped, _TOY_TEXT)
    )


def same_tables(env: Any, other: Any) -> bool:
    return env.unwrapped.P == other.unwrapped.P


def read_table(env: Any) -> Transitions | None:
    """`P` as an array [state, action, outcome, field], padded with impossible outcomes. None if it is no such table."""
    spaces = (env.observation_space, env.action_space)
    table = env.unwrapped.P
    if not all(isinstance(space, gym.spaces.Discrete) and space.start == 0 for space in spaces):
        return None
    states, actions = (range(space.n) for space in spaces)
    try:
        outcomes = np.zeros((len(states), len(actions), max(len(table[s][a]) for s in states for a in actions), 4))
        for s, a in itertools.product(states, actions):
            outcomes[s, a, : len(table[s][a])] = table[s][a] or 0
        if (start := getattr(env.unwrapped, "initial_state_distrib", None)) is None:
            start = np.bincount([env.reset(seed=seed)[0] for seed in range(1000)], minlength=len(states)) / 1000
        start = np.array(start, float).reshape(len(states))
    except (LookupError, TypeError, ValueError):
        return None
    if not (np.isfinite(outcomes).all() and np.isin(outcomes[..., SUCCESSOR], states).all()):
        return None
    return Transitions(np.arange(len(states), dtype=float)[:, None], outcomes, start)


def agrees_with_play(table: Transitions, task: Task) -> bool:
    """Whether random play meets no mask, and only the table's outcomes, about as often as it says."""
    seen = Counter[tuple[int, int, int, float, bool]]()
    moments = task.roll(task.at_random())
    steps = (
        (int(m.environment.observation[0]), m, len(task.legal_actions(m.environment)))
        for m in itertools.islice(moments, 3000)
    )
    for (state, before, legal), (successor, after, _) in itertools.pairwise(steps):
        if before.action is not None and legal < len(task.actions):
            return False
        if before.action is not None:
            seen[state, before.action, successor, round(after.score - before.score, 6), after.terminated] += 1
    tries = Counter[tuple[int, int]]()
    for (state, action, *_), count in seen.items():
        tries[state, action] += count
    for (state, action, *outcome), count in seen.items():
        listed = table.outcomes[state, action]
        chance = listed[np.isclose(listed[:, SUCCESSOR:], outcome, atol=1e-5).all(axis=1), PROBABILITY].sum()
        expected = chance * tries[state, action]
        if chance == 0 or abs(count - expected) > 5 * math.sqrt(expected * abs(1 - chance)) + 5:
            return False
    return True


def outcomes_by_stepping(environment: Environment, states: Array, actions: int) -> Transitions:
    """The transitions of a deterministic environment whose observation is its whole state."""
    index = {tuple(state): i for i, state in enumerate(states)}
    outcomes = np.zeros((len(states), actions, 1, 4))
    start = np.zeros(len(states))
    for state, action in np.ndindex(len(states), actions):
        environment.observation[:] = states[state]
        reward, terminated, _ = environment.step(action)
        outcomes[state, action] = 1.0, index[tuple(environment.observation)], reward, terminated
    environment.reset()
    start[index[tuple(environment.observation)]] = 1.0
    return Transitions(states, outcomes, start)


def reachable(outcomes: Array, start: Array) -> Array:
    """For each state, whether an episode can act in it."""
    live = frontier = start > 0
    while frontier.any():
        possible = outcomes[frontier].reshape(-1, 4)
        going_on = possible[(possible[:, PROBABILITY] > 0) & (possible[:, TERMINATED] == 0), SUCCESSOR]
        frontier = (np.bincount(going_on.astype(int), minlength=len(start)) > 0) & ~live
        live = live | frontier
    return live


def visited_states(table: Transitions) -> Array:
    """Those in which an episode can act or end."""
    visited = reachable(table.outcomes, table.start)
    possible = table.outcomes[visited].reshape(-1, 4)
    visited[possible[possible[:, PROBABILITY] > 0, SUCCESSOR].astype(int)] = True
    return table.states[visited]


@kernel
def sample(probabilities: Array, rng: np.random.Generator) -> int:
    """The same choice as Gymnasium's `categorical_sample`, from the same single draw."""
    threshold = rng.random()
    total = 0.0
    for i in range(len(probabilities)):
        total += probabilities[i]
        if total > threshold:
            return i
    return 0


@part
class Finite(Environment):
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


def make_finite(table: Transitions, seed: int) -> Finite:
    return Finite(np.zeros(1), table.outcomes, table.start, np.random.default_rng(seed))
