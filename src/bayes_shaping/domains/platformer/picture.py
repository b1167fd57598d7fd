"""Draws the game from simple shapes."""

import functools
import math

import numpy as np
from PIL import Image, ImageDraw

from bayes_shaping.arrays import Array
from bayes_shaping.domains.platformer.game import FINISH_MARGIN, Game
from bayes_shaping.domains.platformer.level import BLOB, COIN, CRATE, GEM, GONE, GROUND, ROWS

CELL, COLUMNS = 32, 20
WIDTH, HEIGHT = CELL * COLUMNS, CELL * ROWS
INK, GOLD = "#22303f", "#f0b429"


@functools.cache
def _scenery() -> Image.Image:
    """Sky and hills, two screens wide, which repeat after one."""
    shade = np.linspace((150, 200, 240), (226, 240, 250), HEIGHT).astype(np.uint8)
    image = Image.fromarray(shade[:, None].repeat(2 * WIDTH, axis=1))
    pen = ImageDraw.Draw(image)
    for colour, base, waves, phase in (("#bcd7e4", 215, 2, 0.0), ("#a5c9c4", 270, 3, 1.0)):
        ridge = [(x, base + 32 * math.sin(2 * math.pi * waves * x / WIDTH + phase)) for x in range(0, 2 * WIDTH + 1, 8)]
        pen.polygon([*ridge, (2 * WIDTH, HEIGHT), (0, HEIGHT)], colour)
    for x in (90, 400, 90 + WIDTH, 400 + WIDTH):
        pen.rounded_rectangle((x, 40 + x % WIDTH // 10, x + 96, 62 + x % WIDTH // 10), 11, "white")
    return image


def draw_game(game: Game, progress: float) -> Array:
    """`progress` runs from 0, the positions before the last step, to 1."""
    hero = game.hero
    x = hero.last_x + progress * (hero.x - hero.last_x)
    y = hero.last_y + progress * (hero.y - hero.last_y)
    camera = min(max(x - 7, 0), len(game.cells) - COLUMNS)
    drift = int(camera * CELL / 4) % WIDTH
    image = _scenery().crop((drift, 0, drift + WIDTH, HEIGHT))
    pen = ImageDraw.Draw(image)

    def at(x: float, y: float) -> tuple[int, int]:
        return round(x * CELL) - round(camera * CELL), HEIGHT - round(y * CELL)

    first = int(camera)
    for column, row in np.argwhere(game.cells[first : first + COLUMNS + 1]) + np.array([first, 0]):
        _cell(pen, game.cells[column, row], game.cells[column, min(row + 1, ROWS - 1)] != GROUND, *at(column, row + 1))
    finish = len(game.cells) - FINISH_MARGIN
    left, foot = at(finish, (game.cells[finish] == GROUND).sum())
    pen.line((left, foot, left, foot - 150), INK, 4)
    for i, j in np.ndindex(4, 3):
        pen.rectangle(
            (left + 11 * i, foot - 150 + 11 * j, left + 11 * i + 10, foot - 140 + 11 * j),
            INK if (i + j) % 2 else "white",
        )
    for place, height, speed, kind, last in game.enemies:
        if kind != GONE:
            _enemy(pen, kind == BLOB, int(np.sign(speed)), *at(last + progress * (place - last), height))
    if hero.safe_for % 4 < 2:
        _hero(pen, hero.facing, hero.shielded, *at(x, y))
    return np.array(image)


def _cell(pen: ImageDraw.ImageDraw, kind: int, topmost: bool, x: int, y: int) -> None:
    if kind == GROUND:
        pen.rectangle((x, y, x + CELL, y + CELL), "#6b5b73")
        if topmost:
            pen.rectangle((x, y, x + CELL, y + 8), "#3aa68a")
    elif kind == CRATE:
        pen.rectangle((x, y, x + CELL - 1, y + CELL - 1), "#8c9bab", "#52606d", 3)
        pen.line((x + 3, y + 3, x + CELL - 4, y + CELL - 4), "#52606d", 2)
    elif kind == COIN:
        pen.circle((x + 16, y + 16), 7, GOLD, "#b7791f", 2)
    elif kind == GEM:
        pen.regular_polygon((x + 16, y + 16, 13), 4, 45, "#56e0f0", "white", 2)


def _enemy(pen: ImageDraw.ImageDraw, soft: bool, facing: int, x: int, y: int) -> None:
    if soft:
        pen.pieslice((x - 14, y - 22, x + 14, y + 22), 180, 360, "#cc79a7", INK, 2)
    else:
        points = [(-15, 0), (-14, -22), (-7, -13), (0, -27), (7, -13), (14, -22), (15, 0)]
        pen.polygon([(x + dx, y + dy) for dx, dy in points], "#d55e00", INK, 2)
    for side in (-4, 4):
        pen.circle((x + 3 * facing + side, y - 9), 2, "white")


def _hero(pen: ImageDraw.ImageDraw, facing: int, shielded: bool, x: int, y: int) -> None:
    if shielded:
        pen.circle((x, y - 16), 22, None, "#56e0f0", 3)
    pen.line((x, y - 28, x, y - 34), INK, 2)
    pen.circle((x, y - 35), 3, GOLD)
    pen.rounded_rectangle((x - 10, y - 28, x + 10, y), 6, "#0072b2", INK, 2)
    pen.rounded_rectangle((x + 3 * facing - 6, y - 23, x + 3 * facing + 6, y - 16), 3, "white")
