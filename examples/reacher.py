"""MuJoCo's Reacher, paying only while the fingertip is on the target. It needs the extra `mujoco`.

python train.py domain=gym domain.id=Reacher-v5 learner=ppo steps=400000 \\
    'domain.wrappers=[examples/reacher.py:OnTarget]' \\
    +expert.near.function=examples/reacher.py:near \\
    +expert.calm.function=examples/reacher.py:calm \\
    +expert.straight.function=examples/reacher.py:straight
"""

import math

import gymnasium as gym


class OnTarget(gym.Wrapper):
    def step(self, action):
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(near(observation) > -0.015), terminated, truncated, info


def near(observation):
    return -math.hypot(observation[8], observation[9])


def calm(observation):
    return -math.hypot(observation[6], observation[7])


def straight(observation):
    """Wrong: keep the elbow straight."""
    return observation[1]
