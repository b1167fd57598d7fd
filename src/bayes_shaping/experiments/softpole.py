"""The cart-pole of Harutyunyan, Devlin, Vrancx and Nowé (2015): it pays nothing but −1 for falling."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.compiler.parts import part
from bayes_shaping.domains.cartpole import FORCE, Cart, CartPole, push
from bayes_shaping.settings.protocol import Protocol

WALL, FALLEN = 4.0, math.pi / 4


@part
class Walled(Cart):
    def step(self, action: int) -> tuple[float, bool, bool]:
        push(self.state, FORCE if action == 1 else -FORCE)
        if abs(self.state[0]) > WALL:  # a soft wall stops the cart, and does not jolt the pole
            self.state[0] = math.copysign(WALL, self.state[0])
            self.state[1] = 0.0
        self.publish()
        fell = abs(self.state[2]) > FALLEN
        return -1.0 if fell else 0.0, fell, False


class SoftPole(CartPole):
    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        high = np.array([WALL, np.inf, 2 * FALLEN, np.inf], np.float32)
        return gym.spaces.Box(-high, high), gym.spaces.Discrete(2)

    def environment(self, rng: np.random.Generator, protocol: Protocol) -> Cart:
        return Walled(np.zeros(4), np.zeros(4), rng)
