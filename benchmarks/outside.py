"""Users' own tasks, learners and advice, beside their peers."""

import runpy
import time
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import peers
import plain
from measure import gradient_steps_of, print_table, seconds, steps_of, trained, trainer_for

from bayes_shaping import ShapedReward
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.experiments.dpba import talk
from bayes_shaping.experts.datasets import Steps
from bayes_shaping.experts.demonstrations import similarity


class Idle(gym.Env):
    """Costs almost nothing, so that the wrapper's time stands out. Its episodes last `length` steps."""

    observation_space, action_space = gym.spaces.Box(0, 1, (5,)), gym.spaces.Discrete(2)

    def __init__(self, length):
        self.length, self.observations = length, list(np.random.default_rng(0).random((97, 5), np.float32))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observations[0], {}

    def step(self, action):
        self.steps += 1
        return self.observations[self.steps % 97], self.steps % 3, self.steps == self.length, False, {}


def _play(env, steps, experts=()):
    env.reset()
    for _ in range(steps):
        observation, _, terminated, _, _ = env.step(0)
        for expert in experts:
            expert(observation)
        if terminated:
            env.reset()


def wrapper():
    experts, rows, steps = {f"e{i}": lambda obs, i=i: -abs(obs[i]) for i in range(5)}, [], 50_000
    bare = seconds(lambda: _play(Idle(100), steps, experts.values()))
    for posterior in ("calibrated", "bmc", "regional"):
        env, endless = (ShapedReward(Idle(length), experts, 0.99, posterior) for length in (100, None))
        added, peaks = seconds(lambda env=env: _play(env, steps)) - bare, []
        endless.reset()
        for count in (10_000, 100_000):
            tracemalloc.start()
            _play(endless, count)
            peaks.append(f"{tracemalloc.get_traced_memory()[1]:,}")
            tracemalloc.stop()
        rows.append([posterior, f"{1e6 * added / steps:.1f}", *peaks])
    print_table(["five experts", "µs added a step", "peak bytes, 10,000 endless steps", "100,000"], rows)


def gymnasium():
    taxi = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "taxi.py"))
    experts, counts = {name: taxi[name] for name in ("route", "aboard", "centre")}, []

    def whole():
        counts.append(trainer_for("Taxi-v4", experts))
        counts[-1].train()

    ours = seconds(whole) / steps_of(counts[-1])
    start = time.perf_counter()
    steps = plain.gymnasium_q(gym.make("Taxi-v4"), experts.values(), 3000)
    theirs = (time.perf_counter() - start) / steps
    rows = [["Taxi-v4, Q, a step (with set-up)", f"{1e6 * ours:.3f}", f"{1e6 * theirs:.1f}", f"{theirs / ours:.0f}x"]]
    for name in ("CartPole-v1", "Acrobot-v1"):
        trainer = trained(name, learner="dqn", episodes=100, test_every=100, repeats=1)
        ours, theirs = (
            trainer.seconds / gradient_steps_of(trainer),
            peers.stable_baselines(gym.make(name), trainer.job.learner, 0.99, 2000)[0],
        )
        rows.append(
            [
                f"{name}, DQN, a gradient step, no tests on either side",
                f"{1e6 * ours:.1f}",
                f"{1e6 * theirs:.0f}",
                f"{theirs / ours:.0f}x",
            ]
        )
    print_table(["µs", "ours", "plain loop or SB3", "ratio"], rows)


def _queries(rating_function, queries):
    total = 0.0
    for i in range(len(queries)):
        total += rating_function.rate(queries[i], i % 2)
    return total


def advice():
    expert, learner = {"a": talk("Lean", form="dpba", lr=0.2)}, {"name": "sarsa_lambda", "lr": 0.5}
    trainer = trained("softpole", expert, learner, max_steps=1000, runs=3)
    start = time.perf_counter()
    steps = plain.softpole_dpba(0, 100, 1000)
    ours, theirs = trainer.seconds / steps_of(trainer), (time.perf_counter() - start) / steps
    print_table(
        ["µs a step", "ours", "NumPy", "ratio"],
        [["the talk's cart-pole", f"{1e6 * ours:.2f}", f"{1e6 * theirs:.1f}", f"{theirs / ours:.0f}x"]],
    )

    task, rng = trainer_for("cartpole").task, np.random.default_rng(0)

    def wobbly(environment):
        return int(
            rng.integers(2) if rng.random() < 0.3 else environment.observation[2] + 0.5 * environment.observation[3] > 0
        )

    moments = (m for m in task.roll(wobbly, episodes=600) if m.action is not None)
    table, times = np.array([[m.episode, *m.environment.observation, m.action] for m in moments]), []
    queries = np.ascontiguousarray(np.vstack([table[-1000:, 1:5], task.random_observations]))
    for count in (1000, 100_000):
        rating_function = similarity(
            Steps(table[:count, 0], table[:count, 1:5], table[:count, 5].astype(int)), task, 0.2
        )
        ask = compile_for(_queries, rating_function, queries)
        times.append(seconds(lambda: ask(rating_function, queries), 10) / len(queries))  # noqa: B023
    assert len(table) > 101_000
    print_table(
        ["µs a query", "1,000 steps", "100,000", "ratio"],
        [["similarity", *(f"{1e6 * t:.2f}" for t in times), f"{times[1] / times[0]:.1f}x"]],
    )
