"""The flag gridworld of Ng, Harada and Russell (1999), as laid out by Gimelfarb, Sanner and Lee."""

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

LEFT, UP, RIGHT, DOWN = range(4)


@part
class Grid(Environment):
    """The observation is (row, column, flags held)."""

    flag_at: Array  # 0 for an empty cell; otherwise the flag's place in the order, from 1
    flags: int
    start_row: int
    start_column: int

    def reset(self) -> None:
        self.observation[0] = self.start_row
        self.observation[1] = self.start_column
        self.observation[2] = 0

    def step(self, action: int) -> tuple[float, bool, bool]:
        row = int(self.observation[0]) + (action == DOWN) - (action == UP)
        column = int(self.observation[1]) + (action == RIGHT) - (action == LEFT)
        if not (0 <= row < self.flag_at.shape[0] and 0 <= column < self.flag_at.shape[1]):
            return -2.0, False, False
        self.observation[0] = row
        self.observation[1] = column
        flag = self.flag_at[row, column]
        due = int(self.observation[2]) + 1
        if flag == due:
            self.observation[2] = due
            return -1.0, due == self.flags, False
        return -2.0 if flag > due else -1.0, False, False


class Gridworld(BuiltIn):
    size: int = Field(ge=2, le=200)
    start: tuple[int, int]
    flags: list[tuple[int, int]] = Field(min_length=1, max_length=20)
    keys: ClassVar = {key: (action, key) for action, key in enumerate(["left", "up", "right", "down"])}
    frames_per_second: ClassVar[int] = 5

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        cells = [self.start, *self.flags]
        if len(set(cells)) < len(cells) or not all(0 <= i < self.size for cell in cells for i in cell):
            raise ValueError(f"start and flags must be different cells of a grid of size {self.size}")
        return self

    def spaces(self) -> tuple[gym.Space[Any], gym.Space[Any]]:
        return gym.spaces.MultiDiscrete([self.size, self.size, len(self.flags) + 1]), gym.spaces.Discrete(4)

    def environment(self, rng: np.random.Generator, protocol: Protocol) -> Grid:
        flag_at = np.zeros((self.size, self.size), np.int64)
        for order, cell in enumerate(self.flags, 1):
            flag_at[cell] = order
        return Grid(np.zeros(3), flag_at, len(self.flags), *self.start)

    def states(self) -> Array:
        return np.array(list(np.ndindex(self.size, self.size, len(self.flags) + 1)), float)

    def draw(self, environment: Grid, progress: float = 1.0) -> Array:
        cell = 400 // self.size
        image = Image.new("RGB", (cell * self.size,) * 2, "#d8dee9")
        pen = ImageDraw.Draw(image)
        for (row, column), flag in np.ndenumerate(environment.flag_at):
            waiting = flag > environment.observation[2]
            x = column * cell
            y = row * cell
            pen.rectangle((x, y, x + cell - 2, y + cell - 2), "#e69f00" if waiting else "white")
            if waiting:
                pen.text((x + cell / 2, y + cell / 2), str(flag), "black", anchor="mm", font_size=cell / 2)
        pen.circle(tuple((environment.observation[1::-1] + 0.5) * cell), cell / 3, "#0072b2")
        return np.array(image)
