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


class Lander:
    x, height = _column(0), _column(1)
    distance, speed, tilt = _size(0, 1), _size(2, 3), _size(4)

    @staticmethod
    def legs(batch: Array) -> Array:
        return batch[:, 6] + batch[:, 7]


class Pendulum:
    cosine, speed = _column(0), _size(2)

    @staticmethod
    def energy_gap(batch: Array) -> Array:
        return np.abs(batch[:, 2] ** 2 / 6 + 5 * batch[:, 0] - 5)

    @staticmethod
    def squared_speed(batch: Array) -> Array:
        return batch[:, 2] ** 2


class Maze:
    @staticmethod
    def distance(batch: Any) -> Array:
        return np.linalg.norm(batch["achieved_goal"] - batch["desired_goal"], axis=1)

    @staticmethod
    def speed(batch: Any) -> Array:
        return np.linalg.norm(batch["observation"][:, 2:], axis=1)

    @staticmethod
    def x(batch: Any) -> Array:
        return batch["observation"][:, 0]

    @staticmethod
    def radius(batch: Any) -> Array:
        return np.linalg.norm(batch["observation"][:, :2], axis=1)


class Reacher:
    distance, joint_speed, elbow_cosine, shoulder_velocity = _size(8, 9), _size(6, 7), _column(1), _column(6)


class SwingUp:
    @staticmethod
    def cosine(batch: Any) -> Array:
        return batch["position"][:, 1]

    @staticmethod
    def x(batch: Any) -> Array:
        return batch["position"][:, 0]

    @staticmethod
    def offset(batch: Any) -> Array:
        return np.abs(batch["position"][:, 0])

    @staticmethod
    def spin(batch: Any) -> Array:
        return np.abs(batch["velocity"][:, 1])


class Cheetah:
    height, tilt, speed = _column(0), _size(1), _size(8)


class Cup:
    @staticmethod
    def ball_height(batch: Any) -> Array:
        return batch["position"][:, 3] - batch["position"][:, 1]

    @staticmethod
    def gap(batch: Any) -> Array:
        return np.abs(batch["position"][:, 2] - batch["position"][:, 0])

    @staticmethod
    def ball_speed(batch: Any) -> Array:
        return np.linalg.norm(batch["velocity"][:, 2:], axis=1)

    @staticmethod
    def x(batch: Any) -> Array:
        return batch["position"][:, 0]


class Hopper:
    height, tilt, thigh, speed = _column(0), _size(1), _column(2), _size(5)


class Acrobot:
    first_cosine, speed = _column(0), _size(4, 5)

    @staticmethod
    def tip_height(batch: Array) -> Array:
        return -batch[:, 0] - (batch[:, 0] * batch[:, 2] - batch[:, 1] * batch[:, 3])


class Finger:
    @staticmethod
    def spin(batch: Any) -> Array:
        return -batch["velocity"][:, 2]

    @staticmethod
    def touch(batch: Any) -> Array:
        return batch["touch"].sum(1)

    @staticmethod
    def speed(batch: Any) -> Array:
        return np.linalg.norm(batch["velocity"][:, :2], axis=1)

    @staticmethod
    def bend(batch: Any) -> Array:
        return batch["position"][:, 1]
