"""A grid with walls and one goal."""

from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw
from pydantic import Field, model_validator

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.domains.environment import BuiltIn
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.tasks.environment import Environment

MOVES = ((0, -1), (-1, 0), (0, 1), (1, 0))  # left, up, right, down
Cell = tuple[int, int]


@part
class Walker(Environment):
    """The observation is (row, column)."""

    passable: Array  # [row, column, action]
    start: Cell
    goal: Cell
    step_reward: float
    goal_reward: float

    def reset(self) -> None:
        self.observation[0], self.observation[1] = self.start

    def step(self, action: int) -> tuple[float, bool, bool]:
        if self.passable[int(self.observation[0]), int(self.observation[1]), action]:
            self.observation[0] += MOVES[action][0]
            self.observation[1] += MOVES[action][1]
        arrived = self.observation[0] == self.goal[0] and self.observation[1] == self.goal[1]
        return self.goal_reward if arrived else self.step_reward, arrived, False


class Maze(BuiltIn):
    size: int = Field(ge=2, le=500)
    start: Cell
    goal: Cell
    walls: list[tuple[int, int, int, int]]  # top, left, bottom and right of each solid block
    fences: list[tuple[int, int, int]]  # a row, a column, and the action that is barred there
    step_reward: float
    goal_reward: float
    keys: ClassVar = {key: (action, key) for action, key in enumerate(["left", "up", "right", "down"])}
    frames_per_second: ClassVar[int] = 10

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        numbers = [*self.start, *self.goal, *(i for wall in self.walls for i in wall)]
        numbers += [i for fence in self.fences for i in fence[:2]]
        if not all(0 <= i < self.size for i in numbers) or not all(0 <= fence[2] < 4 for fence in self.fences):
            raise ValueError(f"start, goal, walls and fences must lie in a grid of size {self.size}")
        return self

    def solid(self) -> Array:
        solid = np.zeros((self.size, self.size), bool)
        for top, left, bottom, right in self.walls:
            solid[top : bottom + 1, left : right + 1] = True
        return solid

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return gym.spaces.MultiDiscrete([self.size, self.size]), gym.spaces.Discrete(4)

    def environment(self, rng: np.random.Generator, protocol: Protocol) -> Walker:
        free = np.pad(~self.solid(), 1)
        passable = np.stack([np.roll(free, (-dy, -dx), (0, 1))[1:-1, 1:-1] for dy, dx in MOVES], axis=-1)
        for fence in self.fences:
            passable[fence] = False
        return Walker(np.zeros(2), passable, self.start, self.goal, self.step_reward, self.goal_reward)

    def states(self) -> Array:
        return np.argwhere(~self.solid()).astype(float)

    def draw(self, environment: Walker, progress: float = 1.0) -> Array:
        cell = max(400 // self.size, 2)
        colours = np.where(self.solid()[..., None], (67, 76, 94), (245, 246, 250)).astype(np.uint8)
        colours[self.goal] = 230, 159, 0
        image = Image.fromarray(colours.repeat(cell, 0).repeat(cell, 1))
        ImageDraw.Draw(image).circle(tuple((environment.observation[::-1] + 0.5) * cell), cell / 2.5, "#0072b2")
        return np.array(image)
