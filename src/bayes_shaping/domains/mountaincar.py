"""MountainCar, with the dynamics of Gymnasium's MountainCar-v0 (Moore 1990)."""

import math
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.domains.environment import BuiltIn
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.tasks.environment import Environment

LEFT_END, RIGHT_END, GOAL, MAX_SPEED = -1.2, 0.6, 0.5, 0.07


@part
class Car(Environment):
    """The observation is (position, velocity)."""

    state: Array
    rng: np.random.Generator

    def reset(self) -> None:
        self.move(-0.6 + 0.2 * self.rng.random(), 0.0)

    def step(self, action: int) -> tuple[float, bool, bool]:
        velocity = self.state[1] + ((action - 1) * 0.001 - 0.0025 * math.cos(3 * self.state[0]))
        velocity = min(max(velocity, -MAX_SPEED), MAX_SPEED)
        position = min(max(self.state[0] + velocity, LEFT_END), RIGHT_END)
        self.move(position, max(velocity, 0.0) if position == LEFT_END else velocity)
        return -1.0, position >= GOAL and velocity >= 0, False

    def move(self, position: float, velocity: float) -> None:
        self.state[0] = position
        self.state[1] = velocity
        self.observation[0] = np.float32(position)
        self.observation[1] = np.float32(velocity)


class MountainCar(BuiltIn):
    keys: ClassVar = {"left": (-1, "reverse"), "right": (1, "forward"), "": (1, "")}

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        low, high = np.array([[LEFT_END, -MAX_SPEED], [RIGHT_END, MAX_SPEED]], np.float32)
        return gym.spaces.Box(low, high), gym.spaces.Discrete(3)

    def environment(self, rng: np.random.Generator, protocol: Protocol) -> Car:
        return Car(np.zeros(2), np.zeros(2), rng)

    def draw(self, environment: Car, progress: float = 1.0) -> Array:
        def at(position: float, lift: float = 0) -> tuple[float, float]:
            return (position - LEFT_END) * 333, 230 - 140 * math.sin(3 * position) - lift

        image = Image.new("RGB", (600, 400), "white")
        pen = ImageDraw.Draw(image)
        pen.line([at(position) for position in np.linspace(LEFT_END, RIGHT_END, 90)], "grey", 3)
        pen.line([at(GOAL), at(GOAL, 45)], "#e69f00", 5)
        pen.circle(at(environment.state[0], 13), 12, "#0072b2")
        return np.array(image)
