"""The rules. Distances are in cells and times in steps, of which there are 15 a second."""

import math

import numpy as np

from bayes_shaping.arrays import Array, fill
from bayes_shaping.compiler.parts import Variables, kernel, part
from bayes_shaping.domains.platformer.level import (
    BLOB,
    COIN,
    CRATE,
    EMPTY,
    FLOOR,
    GEM,
    GONE,
    GROUND,
    KIND,
    LAST_X,
    ROWS,
    SPEED,
    X,
    Y,
    build_level,
)
from bayes_shaping.tasks.environment import Environment

WIN, DEATH, HURT, STOMP, COIN_REWARD, GEM_REWARD = 1024.0, -512.0, -42.0, 10.0, 16.0, 58.0
WALK, RUN, GRIP, GRAVITY, JUMP, BOUNCE = 0.25, 0.42, 0.5, 0.11, 0.86, 0.55
HALF_WIDTH, HEIGHT, AWAKE, FINISH_MARGIN = 0.3, 0.9, 11.0, 3

# The 27 state variables: where each group starts, and how many values each takes.
CAN_JUMP, ON_GROUND, SHIELDED, MOVING_X, MOVING_Y = range(5)
NEAR, MIDDLE, AHEAD, ENEMY_X, ENEMY_Y = 5, 13, 21, 25, 26
SIGHT = 10  # an offset is this plus the distance, or 2 × SIGHT + 1 with no enemy in sight
LEVELS = [2] * 3 + [3] * 2 + [2] * 20 + [2 * SIGHT + 2] * 2


@kernel
def buttons(action: int) -> tuple[int, bool, bool]:
    """The direction from −1 to 1, jump and run. The action is 4 × (direction + 1) + 2 × jump + run."""
    return action // 4 - 1, action // 2 % 2 == 1, action % 2 == 1


@kernel
def _sign(value: float, margin: float) -> int:
    return int(value > margin) - int(value < -margin)


class Hero(Variables):
    x: float = 0.0
    y: float = 0.0
    last_x: float = 0.0
    last_y: float = 0.0
    vx: float = 0.0
    vy: float = 0.0
    score: float = 0.0
    safe_for: int = 0
    facing: int = 1
    grounded: bool = True
    shielded: bool = False
    holding: bool = False


@part
class Game(Environment):
    cells: Array
    enemies: Array
    rng: np.random.Generator
    hero: Hero

    def reset(self) -> None:
        build_level(self.cells, self.enemies, self.rng)
        hero = self.hero
        hero.x = hero.last_x = 2.5
        hero.y = hero.last_y = float(FLOOR)
        hero.vx = hero.vy = hero.score = 0.0
        hero.grounded = True
        hero.shielded = True
        hero.holding = False
        hero.safe_for = 0
        hero.facing = 1
        self.look()

    def step(self, action: int) -> tuple[float, bool, bool]:
        hero = self.hero
        self.move(action)
        reward = self.collect()
        met, killed = self.meet_enemies()
        died = killed or hero.y < -1
        won = hero.x >= len(self.cells) - FINISH_MARGIN
        reward += met + (DEATH if died else WIN if won else 0.0)
        hero.score += reward
        self.look()
        return reward, died or won, False

    def solid(self, x: float, y: float) -> bool:
        if x < 0 or x >= len(self.cells):
            return True
        return 0 <= y < ROWS and GROUND <= self.cells[int(x), int(y)] <= CRATE

    def blocked(self, x: float, y: float) -> bool:
        left = x - HALF_WIDTH
        right = x + HALF_WIDTH
        top = y + HEIGHT
        return self.solid(left, y) or self.solid(right, y) or self.solid(left, top) or self.solid(right, top)

    def move(self, action: int) -> None:
        hero = self.hero
        direction, jump, run = buttons(action)
        hero.last_x = hero.x
        hero.last_y = hero.y
        hero.facing = direction if direction else hero.facing
        hero.vx += GRIP * (direction * (RUN if run else WALK) - hero.vx)
        if jump and hero.grounded and not hero.holding:
            hero.vy = JUMP
        hero.holding = jump and not hero.grounded  # a key held since the air does not jump on the landing step
        hero.vy = max(hero.vy - GRAVITY, -0.9)
        if self.blocked(hero.x + hero.vx, hero.y):
            hero.vx = 0.0
        hero.x += hero.vx
        hero.grounded = hero.vy < 0 and self.blocked(hero.x, hero.y + hero.vy)
        if hero.grounded:
            hero.y = math.floor(hero.y + hero.vy) + 1.0
            hero.vy = 0.0
        hero.y += hero.vy

    def collect(self) -> float:
        reward = 0.0
        column = int(self.hero.x)
        for row in range(max(int(self.hero.y), 0), min(int(self.hero.y + HEIGHT) + 1, ROWS)):
            item = self.cells[column, row]
            if item >= COIN:
                reward += GEM_REWARD if item == GEM else COIN_REWARD
                self.cells[column, row] = EMPTY
                self.hero.shielded = self.hero.shielded or item == GEM
        return reward

    def meet_enemies(self) -> tuple[float, bool]:
        hero = self.hero
        reward = 0.0
        killed = False
        hero.safe_for = max(hero.safe_for - 1, 0)
        for i in range(len(self.enemies)):
            enemy = self.enemies[i]
            enemy[LAST_X] = enemy[X]
            if enemy[KIND] == GONE or abs(enemy[X] - hero.x) > AWAKE:
                continue
            ahead = enemy[X] + 5 * enemy[SPEED]
            if self.solid(ahead, enemy[Y]) or not self.solid(ahead, enemy[Y] - 1):
                enemy[SPEED] = -enemy[SPEED]
            enemy[X] += enemy[SPEED]
            if abs(enemy[X] - hero.x) < 0.65 and -HEIGHT < hero.y - enemy[Y] < 0.7:
                if enemy[KIND] == BLOB and hero.last_y > hero.y and hero.last_y > enemy[Y] + 0.4:
                    enemy[KIND] = GONE
                    hero.vy = BOUNCE
                    hero.grounded = False
                    reward = reward + STOMP
                elif hero.shielded:
                    hero.shielded = False
                    hero.safe_for = 20
                    reward = reward + HURT
                else:
                    killed = killed or hero.safe_for == 0
        return reward, killed

    def look(self) -> None:
        seen, hero, nearest = self.observation, self.hero, math.inf
        fill(seen[NEAR:AHEAD], 0.0)
        seen[CAN_JUMP] = hero.grounded and not hero.holding
        seen[ON_GROUND] = hero.grounded
        seen[SHIELDED] = hero.shielded
        seen[MOVING_X] = 1 + _sign(hero.vx, 0.05)
        seen[MOVING_Y] = 1 + _sign(hero.vy, 0.0)
        # Ground in the next column, a wall at the body and above it, and ground where a jump would land.
        seen[AHEAD] = self.solid(hero.x + 1.0, 0.0)
        seen[AHEAD + 3] = self.solid(hero.x + 3.0, 0.0)
        seen[AHEAD + 1] = self.solid(hero.x + 1.0, hero.y + 0.5)
        seen[AHEAD + 2] = self.solid(hero.x + 1.0, hero.y + 1.5)
        seen[ENEMY_X] = seen[ENEMY_Y] = 2 * SIGHT + 1
        for i in range(len(self.enemies)):
            dx = self.enemies[i, X] - hero.x
            dy = self.enemies[i, Y] - hero.y
            distance = max(abs(dx), abs(dy))
            if self.enemies[i, KIND] == GONE or distance > SIGHT:
                continue
            if distance < 4:
                # The eight directions, read row by row around the centre of a 3×3 square.
                square = 3 * (1 + _sign(dy, 0.4 * distance)) + 1 + _sign(dx, 0.4 * distance)
                seen[(NEAR if distance < 2 else MIDDLE) + square - (square > 4)] = 1.0
            if distance < nearest:
                nearest = distance
                seen[ENEMY_X] = int(dx + SIGHT + 0.5)
                seen[ENEMY_Y] = int(dy + SIGHT + 0.5)
