"""The lunar lander without the shaping that its designer built in. It needs the extra `box2d`.

The advice is batched: each function takes the observations of all the copies at once.

python train.py domain=gym domain.id=LunarLander-v3 domain.max_steps=500 learner=ppo steps=1000000 \\
    'domain.wrappers=[examples/lander.py:Bare]' \\
    +expert.near.function=examples/lander.py:near +expert.near.batched=true \\
    +expert.slow.function=examples/lander.py:slow +expert.slow.batched=true \\
    +expert.level.function=examples/lander.py:level +expert.level.batched=true \\
    +expert.high.function=examples/lander.py:high +expert.high.batched=true
"""

import gymnasium as gym
import numpy as np


class Bare(gym.Wrapper):
    """Leaves only the cost of fuel, and the ±100 at the end."""

    def step(self, action):
        before = self.unwrapped.prev_shaping
        observation, reward, terminated, truncated, info = self.env.step(action)
        shaping = 0.0 if terminated else self.unwrapped.prev_shaping - before
        return observation, reward - shaping, terminated, truncated, info


def near(observations):
    return -np.hypot(observations[:, 0], observations[:, 1])


def slow(observations):
    return -np.hypot(observations[:, 2], observations[:, 3])


def level(observations):
    return -np.degrees(np.abs(observations[:, 4]))


def high(observations):
    """Wrong: climb."""
    return 10 * observations[:, 1]
