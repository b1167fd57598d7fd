"""What the callback, with five cheap experts, adds to the time of Stable-Baselines3 at its usual settings."""

import time

import numpy as np
import torch
from measure import print_table
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env

from bayes_shaping.sb3 import Advice

POLE = {
    "upright": lambda obs: -abs(obs[2]),
    "centred": lambda obs: -abs(obs[0]),
    "slow": lambda obs: -abs(obs[1]),
    "tilted": lambda obs: abs(obs[2]),
    "right": lambda obs: obs[0],
}
PENDULUM = {
    "high": lambda obs: obs[0],
    "energy": lambda obs: -abs(obs[2] ** 2 / 6 + 5 * obs[0] - 5),
    "slow": lambda obs: -(obs[2] ** 2),
    "low": lambda obs: -100 * obs[0],
    "fast": lambda obs: abs(obs[2]),
}
CASES = [(PPO, "CartPole-v1", 8, 16_384, POLE), (SAC, "Pendulum-v1", 1, 500, PENDULUM)]


def cpu_seconds(algorithm, task, copies, steps, experts, seed):
    """Of this process, so that other work on the machine matters less."""
    model = algorithm("MlpPolicy", make_vec_env(task, copies, seed=seed), seed=seed, device="cpu")
    start = time.process_time()
    model.learn(steps, Advice(experts) if experts else None)
    return time.process_time() - start


def callback(pairs=4):
    torch.set_num_threads(1)
    rows = []
    for algorithm, task, copies, steps, experts in CASES:
        cpu_seconds(algorithm, task, copies, 110, experts, 0)  # to compile
        seconds = np.zeros((pairs, 2))
        for seed in range(pairs):
            for advised in (seed % 2, 1 - seed % 2):  # each goes first in turn
                seconds[seed, advised] = cpu_seconds(algorithm, task, copies, steps, advised and experts, seed)
        plain, advised = seconds.mean(axis=0)
        name = f"{algorithm.__name__}, {task} × {copies}, {steps:,} steps"
        rows.append([name, f"{plain:.2f}", f"{advised:.2f}", f"{advised / plain - 1:+.0%}"])
    print_table(["processor seconds", "no callback", "five experts", "added"], rows)
