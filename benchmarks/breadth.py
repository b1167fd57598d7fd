"""Every feature on its own, and how its cost grows."""

import functools
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import torch
from measure import print_table, seconds, steps_of, trained

import bayes_shaping
from bayes_shaping.experiments.dpba import talk
from bayes_shaping.experiments.sources import demonstrate
from bayes_shaping.experiments.suite import near
from bayes_shaping.settings.config import choices

FOLDER = tempfile.TemporaryDirectory()


def demonstrations(episodes):
    return demonstrate(
        Path(FOLDER.name), str(episodes), "cartpole", lambda s: int(s[2] + 0.5 * s[3] > 0), 0.2, episodes
    )


def features():
    def row(name, *arguments, runs=5, **settings):
        trainer = trained(*arguments, runs=runs, repeats=2, **settings)
        return [name, f"{1e9 * trainer.seconds / steps_of(trainer):,.0f}"]

    rows = [row(f"domain={name}", name, episodes=100) for name in choices("domain") if name != "gym"]
    rows += [
        row(f"domain.id={name}", name, episodes=300, runs=1) for name in ("Taxi-v4", "Blackjack-v1", "CartPole-v1")
    ]
    rows += [
        row(f"learner={name}", "cartpole", learner=name, episodes=100) for name in choices("learner") if name != "sb3"
    ]
    rows += [row(f"posterior={name}", "gridworld", posterior=name) for name in choices("posterior")]
    demos = demonstrations(5)
    experts = {
        "none": None,
        "Python function": lambda obs: -abs(obs[2]),
        "torch module": torch.nn.Linear(4, 1),
        "saved table": bayes_shaping.train("cartpole").agent,
        "saved network": bayes_shaping.train("cartpole", learner="dqn").agent,
        "Python advice": {"advice": lambda obs, action: (obs[2] > 0) == action},
        "built-in advice": talk("Lean"),
        **{method: {"demonstrations": demos, "method": method} for method in ("similarity", "hat", "sis", "dis")},
    }
    rows += [
        row(f"expert: {name}", "cartpole", {"e": e} if e else {}, episodes=100, runs=2) for name, e in experts.items()
    ]
    print_table(["", "ns a step, training and test together"], rows)


def growth():
    def room(size):
        return {"name": "maze", "size": size, "goal": [size - 1, size - 1]}

    files = {1: demonstrations(20), 10: demonstrations(200)}
    jobs = {
        "runs, from 100": lambda n: ("gridworld", None, {"runs": 100 * n}),
        "episodes, from 5,000": lambda n: ("gridworld", None, {"episodes": 5000 * n, "runs": 5}),
        "experts, from 50": lambda n: ("maze", {f"e{i}": near(i, 19) for i in range(50 * n)}, {"episodes": 500}),
        "states, from 10,000": lambda n: (room(int(100 * n**0.5)), {"e": near(0, 0)}, {"episodes": 500}),
        "demonstrations, from 10,000": lambda n: ("cartpole", {"e": {"demonstrations": files[n]}}, {}),
    }
    rows = []
    for name, job in jobs.items():
        costs = []
        for task, experts, settings in (job(1), job(10)):

            def whole(task=task, experts=experts, settings=settings):
                with tempfile.TemporaryDirectory() as output:
                    bayes_shaping.train(task, experts, output=output, **settings)

            time = seconds(whole, 2)
            tracemalloc.start()
            whole()
            costs.append((time, tracemalloc.get_traced_memory()[1] / 2**20))
            tracemalloc.stop()
        rows.append([name, *(f"{a:.3g} to {b:.3g} ({b / a:.1f}x)" for a, b in np.transpose(costs))])
    print_table(["ten times the", "seconds, with files and picture", "peak MiB"], rows)


def interfaces():
    commands = {
        "a job of 100 runs": "train runs=100",
        "the same, with logger=none": "train runs=100 logger=none",
        "a sweep of 10 one-run jobs": "train -m seed=range(10) hydra.run.dir=sweep${now:%f}",
        "a sweep of 30": "train -m seed=range(30)",
        "plot, on such a sweep": "plot SWEEP",
        "check": "check",
        "compare, on the gridworld's five experts": "compare",
    }
    rows = []
    for name, words in commands.items():
        sweep = next(Path(FOLDER.name).glob("sweep*"), "")
        command = [Path(sys.executable).with_name("bayes-shaping"), *words.replace("SWEEP", str(sweep)).split()]
        time = seconds(lambda c=command: subprocess.run(c, cwd=FOLDER.name, capture_output=True, check=True), 2)
        rows.append([name, f"{time:.1f}"])
    print_table(["command", "seconds"], rows)


def cold():
    wrapper = "env = b.ShapedReward(gym.make('CartPole-v1'), {'e': sum}, 0.99); env.reset(); env.step(0)"
    calls = {"a job": "b.train('gridworld')", "a wrapper": wrapper, "a DQN job": "b.train('cartpole', learner='dqn')"}
    rows = []
    for name, call in calls.items():
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", f"import gymnasium as gym, bayes_shaping as b; {call}"]
            run = functools.partial(subprocess.run, command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)
            rows.append([name, *(f"{seconds(run, 1):.1f}" for _ in range(2))])
    print_table(["seconds to the first result, with imports", "cold cache", "warm"], rows)
