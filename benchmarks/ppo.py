"""Stable-Baselines3's PPO on a sparse task, with and without mixed advice that nobody scaled.

python benchmarks/ppo.py [SEED ...]
"""

import sys

import numpy as np
import torch
from gymnasium.wrappers import TimeLimit
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

from bayes_shaping.api import make_job
from bayes_shaping.domains.environment import BuiltInEnv
from bayes_shaping.experiments.intervals import ratio_of_means, with_interval, written
from bayes_shaping.sb3 import Advice

MOST_STEPS = 150_000
TASK = {"name": "maze", "max_steps": 200}  # 20×20, and only the far corner pays


def advice(seed):
    rng = np.random.default_rng(seed)
    return {
        "near": lambda cell: -40.0 * abs(cell - 19).sum(),
        "down": lambda cell: 0.001 * cell[0] + 500,
        "home": lambda cell: -float(cell.sum()),
        "wrong corner": lambda cell: -3.0 * (abs(cell[0] - 19) + cell[1]),
        "noise": lambda cell: rng.normal(0, 100),
    }


class UntilSolved(BaseCallback):
    """Stops when 18 of the last 20 episodes reached the goal."""

    def _on_step(self):
        return sum(episode["r"] for episode in list(self.model.ep_info_buffer)[-20:]) < 18


def steps_needed(seed, advised):
    job = make_job(TASK)
    env = make_vec_env(lambda: TimeLimit(BuiltInEnv(job.domain), job.domain.max_steps), n_envs=8, seed=seed)
    model = PPO("MlpPolicy", env, n_steps=256, gamma=0.99, seed=seed, device="cpu")
    return model.learn(MOST_STEPS, [UntilSolved(), Advice(advice(seed))] if advised else UntilSolved()).num_timesteps


if __name__ == "__main__":
    torch.set_num_threads(1)
    steps = []
    for seed in map(int, sys.argv[1:] or range(10, 20)):  # the default height was chosen on others
        steps.append([steps_needed(seed, advised) for advised in (True, False)])
        print(f"seed {seed}: {steps[-1][0]:,} steps with advice, {steps[-1][1]:,} without", flush=True)
    print(
        "Ratio of means:",
        written(with_interval(ratio_of_means, *np.transpose(steps)), 2),
        f"(runs stop at {MOST_STEPS:,})",
    )
