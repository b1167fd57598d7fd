"""The game as a domain."""

from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from pydantic import Field

from bayes_shaping.arrays import Array
from bayes_shaping.domains.environment import BuiltIn
from bayes_shaping.domains.platformer.game import LEVELS, Game, Hero
from bayes_shaping.domains.platformer.level import ROWS
from bayes_shaping.domains.platformer.picture import draw_game
from bayes_shaping.settings.protocol import Protocol


class Platformer(BuiltIn):
    length: int = Field(ge=30, le=2000)
    frames_per_second: ClassVar[int] = 15
    keys: ClassVar = {
        "left": (-4, "left"),
        "right": (4, "right"),
        "space": (2, "jump"),
        "left shift": (1, "run"),
        "": (4, ""),
    }

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return gym.spaces.MultiDiscrete(LEVELS), gym.spaces.Discrete(12)

    def environment(self, rng: np.random.Generator, protocol: Protocol) -> Game:
        cells = np.zeros((self.length, ROWS), np.int8)
        enemies = np.zeros((self.length // 9, 5))
        return Game(np.zeros(len(LEVELS)), cells, enemies, rng, Hero())

    def draw(self, environment: Game, progress: float = 1.0) -> Array:
        return draw_game(environment, progress)
