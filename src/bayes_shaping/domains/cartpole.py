"""CartPole, with the dynamics of Gymnasium's CartPole-v1 (Barto, Sutton and Anderson 1983)."""

import math
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.domains.environment import BuiltIn
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.tasks.environment import Environment

GRAVITY, FORCE, SECONDS = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_LENGTH = 0.1, 1.1, 0.5
MAX_POSITION, MAX_ANGLE = 2.4, 12 * 2 * math.pi / 360


@kernel
def push(state: Array, force: float) -> None:
    """One Euler step of (x, ẋ, θ, θ̇)."""
    sin = math.sin(state[2])
    cos = math.cos(state[2])
    thrust = (force + POLE_MASS * HALF_LENGTH * (state[3] * state[3]) * sin) / TOTAL_MASS
    turning = (GRAVITY * sin - cos * thrust) / (HALF_LENGTH * (4 / 3 - POLE_MASS * (cos * cos) / TOTAL_MASS))
    state[0] += SECONDS * state[1]
    state[1] += SECONDS * (thrust - POLE_MASS * HALF_LENGTH * turning * cos / TOTAL_MASS)
    state[2] += SECONDS * state[3]
    state[3] += SECONDS * turning


@part
class Cart(Environment):
    state: Array
    rng: np.random.Generator
    steps: int = variable(0)

    def reset(self) -> None:
        for i in range(4):
            self.state[i] = -0.05 + 0.1 * self.rng.random()
        self.steps = 0
        self.publish()

    def publish(self) -> None:
        for i in range(4):
            self.observation[i] = np.float32(self.state[i])


@part
class Pole(Cart):
    max_steps: int
    published: bool  # the time limit is terminal, and the last step pays 0

    def step(self, action: int) -> tuple[float, bool, bool]:
        push(self.state, FORCE if action == 1 else -FORCE)
        self.publish()
        self.steps += 1
        fell = abs(self.state[0]) > MAX_POSITION or abs(self.state[2]) > MAX_ANGLE
        if self.published and (fell or self.steps == self.max_steps):
            return 0.0, True, False
        return 1.0, fell, False


class CartPole(BuiltIn):
    keys: ClassVar = {"left": (0, "push left"), "right": (1, "push right")}
    frames_per_second: ClassVar[int] = 50

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        high = np.array([2 * MAX_POSITION, np.inf, 2 * MAX_ANGLE, np.inf], np.float32)
        return gym.spaces.Box(-high, high), gym.spaces.Discrete(2)

    def environment(self, rng: np.random.Generator, protocol: Protocol) -> Cart:
        return Pole(np.zeros(4), np.zeros(4), rng, self.max_steps, protocol.published_tasks)

    def draw(self, environment: Cart, progress: float = 1.0) -> Array:
        image = Image.new("RGB", (600, 400), "white")
        pen = ImageDraw.Draw(image)
        x = 300 + 70 * environment.state[0]
        angle = environment.state[2]
        pen.line((0, 300, 600, 300), "grey", 2)
        pen.rounded_rectangle((x - 28, 284, x + 28, 316), 5, "#0072b2")
        pen.line((x, 290, x + 140 * math.sin(angle), 290 - 140 * math.cos(angle)), "#e69f00", 9)
        return np.array(image)
