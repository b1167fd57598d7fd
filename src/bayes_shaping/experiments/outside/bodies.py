"""Tasks of control with their dense rewards taken away, and advice on batches of their observations."""

from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array


class BareLander(gym.Wrapper[Any, Any, Any, Any]):
    """Leaves only the cost of fuel, and the ±100 at the end."""

    def step(self, action: Any) -> Any:
        lander: Any = self.unwrapped
        before = lander.prev_shaping
        observation, reward, terminated, truncated, info = self.env.step(action)
        shaping = 0.0 if terminated else lander.prev_shaping - before
        return observation, float(reward) - shaping, terminated, truncated, info


class OnTarget(gym.Wrapper[Any, Any, Any, Any]):
    """Reacher pays 1 for each step within 0.015 of the target."""

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(observation[8] ** 2 + observation[9] ** 2 < 0.015**2), terminated, truncated, info


class FarCheetah(gym.Wrapper[Any, Any, Any, Any]):
    """Pays 1 for each new stretch of ground."""

    metres = 5.0

    def reset(self, **options: Any) -> Any:
        self.paid = 0
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = self.env.step(action)
        reward = max(int(info["x_position"] / self.metres) - self.paid, 0)
        self.paid += reward
        return observation, float(reward), terminated, truncated, info


class FarHopper(FarCheetah):
    metres = 1.5


def _column(i: int) -> Any:
    return lambda batch: batch[:, i]


def _size(*columns: int) -> Any:
    return lambda batch: np.linalg.norm(batch[:, columns], axis=1)


def x_position(observation: Array, info: dict[str, Any]) -> float:
    return info["x_position"]


lander_x = _column(0)
lander_height = _column(1)
lander_distance = _size(0, 1)
lander_speed = _size(2, 3)
lander_tilt = _size(4)


def lander_legs(batch: Array) -> Array:
    return batch[:, 6] + batch[:, 7]


pendulum_cosine = _column(0)
pendulum_speed = _size(2)


def pendulum_energy_gap(batch: Array) -> Array:
    return np.abs(batch[:, 2] ** 2 / 6 + 5 * batch[:, 0] - 5)


def pendulum_squared_speed(batch: Array) -> Array:
    return batch[:, 2] ** 2


def maze_distance(batch: Any) -> Array:
    return np.linalg.norm(batch["achieved_goal"] - batch["desired_goal"], axis=1)


def maze_speed(batch: Any) -> Array:
    return np.linalg.norm(batch["observation"][:, 2:], axis=1)


def maze_x(batch: Any) -> Array:
    return batch["observation"][:, 0]


def maze_radius(batch: Any) -> Array:
    return np.linalg.norm(batch["observation"][:, :2], axis=1)


reacher_distance = _size(8, 9)
reacher_joint_speed = _size(6, 7)
reacher_elbow_cosine = _column(1)
reacher_shoulder_velocity = _column(6)


def swing_up_cosine(batch: Any) -> Array:
    return batch["position"][:, 1]


def swing_up_x(batch: Any) -> Array:
    return batch["position"][:, 0]


def swing_up_offset(batch: Any) -> Array:
    return np.abs(batch["position"][:, 0])


def swing_up_spin(batch: Any) -> Array:
    return np.abs(batch["velocity"][:, 1])


cheetah_height = _column(0)
cheetah_tilt = _size(1)
cheetah_speed = _size(8)


def cup_ball_height(batch: Any) -> Array:
    return batch["position"][:, 3] - batch["position"][:, 1]


def cup_gap(batch: Any) -> Array:
    return np.abs(batch["position"][:, 2] - batch["position"][:, 0])


def cup_ball_speed(batch: Any) -> Array:
    return np.linalg.norm(batch["velocity"][:, 2:], axis=1)


def cup_x(batch: Any) -> Array:
    return batch["position"][:, 0]


hopper_height = _column(0)
hopper_tilt = _size(1)
hopper_thigh = _column(2)
hopper_speed = _size(5)

acrobot_first_cosine = _column(0)
acrobot_speed = _size(4, 5)


def acrobot_tip_height(batch: Array) -> Array:
    return -batch[:, 0] - (batch[:, 0] * batch[:, 2] - batch[:, 1] * batch[:, 3])


def finger_spin(batch: Any) -> Array:
    return -batch["velocity"][:, 2]


def finger_touch(batch: Any) -> Array:
    return batch["touch"].sum(1)


def finger_speed(batch: Any) -> Array:
    return np.linalg.norm(batch["velocity"][:, :2], axis=1)


def finger_bend(batch: Any) -> Array:
    return batch["position"][:, 1]
