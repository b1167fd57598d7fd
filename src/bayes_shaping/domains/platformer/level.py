"""Random levels. Cells are [column, row], and rows count up from the bottom."""

import numpy as np

from bayes_shaping.arrays import Array, draw, fill
from bayes_shaping.compiler.parts import kernel

EMPTY, GROUND, CRATE, COIN, GEM = range(5)
ROWS, FLOOR, MARGIN = 12, 2, 8
# Each enemy is a row of these.
X, Y, SPEED, KIND, LAST_X = range(5)
GONE, BLOB, SPIKY = range(3)


@kernel
def build_level(cells: Array, enemies: Array, rng: np.random.Generator) -> None:
    """Flat runs, each ending in a gap, a crate, an enemy, coins or a step. One gem restores the shield."""
    for column in range(len(cells)):
        fill(cells[column], EMPTY)
    fill(enemies[:, KIND], GONE)
    column = 0
    floor = FLOOR
    placed = 0
    gem = len(cells) // 3 + draw(rng, len(cells) // 3)
    while column < len(cells):
        length = MARGIN if column == 0 else 4 + draw(rng, 3)
        feature = draw(rng, 7) if column > 0 and column + length + 2 < len(cells) - MARGIN else -1
        for flat in range(column, min(column + length, len(cells))):
            fill(cells[flat, :floor], GROUND)
            if flat >= MARGIN and rng.random() < 0.5:
                cells[flat, floor] = COIN
        if 0 <= gem < column:
            cells[column + 1, floor + 1] = GEM
            gem = -1
        column += length
        if feature == 0:
            column += 1 + draw(rng, 2)
        elif feature == 1:
            fill(cells[column - 1, floor : floor + 1 + draw(rng, 2)], CRATE)
        elif 2 <= feature <= 4 and placed < len(enemies):
            enemy = enemies[placed]
            enemy[X] = column - 0.5
            enemy[Y] = floor
            enemy[SPEED] = -0.08
            enemy[KIND] = SPIKY if feature == 4 else BLOB
            enemy[LAST_X] = enemy[X]
            placed += 1
        elif feature == 5:
            cells[column - 3, floor + 2] = cells[column - 2, floor + 3] = cells[column - 1, floor + 2] = COIN
        elif feature == 6:
            floor += 1 if floor == FLOOR or (floor < FLOOR + 2 and rng.random() < 0.5) else -1
