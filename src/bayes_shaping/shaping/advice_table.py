"""Advice that has to be learned or remembered: a table over states and actions."""

from typing import Self

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.experts.actions import LONGEST_DELAY
from bayes_shaping.networks.bins import Bins
from bayes_shaping.shaping.stream import shaping

FAINT = 0.01  # a press that has faded below this has no influence at all


class Place(Variables):
    step: int = -1
    acted: int = 0


@part
class Memory:
    bins: Bins
    table: Array  # [cell, action]
    level: Array  # one number, by which the table is stored divided, so that fading it takes one step
    lr: float
    gamma: float
    cells: Array  # [step, grid]: a ring of this episode's latest states
    actions: Array
    now: Place

    def begin(self) -> None:
        self.now.step = -1

    def see(self, observation: Array) -> None:
        self.now.step += 1
        self.bins.locate(observation, self.cells[self.now.step % len(self.cells)])

    def act(self, action: int) -> None:
        self.now.acted = self.now.step
        self.actions[self.now.step % len(self.cells)] = action

    def read(self, step: int, action: int) -> float:
        total = 0.0
        for cell in self.cells[step % len(self.cells)]:
            total += self.table[cell, action]
        return total * self.level[0]

    def read_all(self, sign: float, out: Array) -> None:
        for action in range(len(out)):
            out[action] = sign * self.read(self.now.step, action)

    def add(self, step: int, amount: float) -> None:
        """To the action that was taken at `step`."""
        row = step % len(self.cells)
        for cell in self.cells[row]:
            self.table[cell, self.actions[row]] += amount / (self.level[0] * self.cells.shape[1])

    def learn(self, advice: float, next_action: int, terminated: bool) -> float:
        """A SARSA step for Φ on the negated advice (Harutyunyan and others 2015). Returns DPBA's shaping."""
        step = self.now.acted
        old = self.read(step, self.actions[step % len(self.cells)])
        later = 0.0 if terminated else self.read(step + 1, next_action)
        self.add(step, self.lr * (-advice + self.gamma * later - old))
        return shaping(old, 0.0 if terminated else self.read(step + 1, next_action), self.gamma)

    def credit(self, press: float, nearest: int, farthest: int) -> None:
        """Share a press among the steps that lie from `nearest` to `farthest` steps back."""
        for step in range(max(self.now.step - farthest, 0), self.now.step - nearest + 1):
            self.add(step, press / (farthest - nearest + 1))

    def fade(self, factor: float) -> None:
        self.level[0] *= factor
        if self.level[0] < 1e-100:
            for cell in range(len(self.table)):
                for action in range(self.table.shape[1]):
                    self.table[cell, action] *= self.level[0]
            self.level[0] = 1.0

    def for_another_stream(self) -> Self:
        return type(self)(
            self.bins, self.table, self.level, self.lr, self.gamma, self.cells.copy(), self.actions.copy(), Place()
        )


def make_memory(bins: Bins, actions: int, lr: float, gamma: float) -> Memory:
    cells, taken = np.zeros((LONGEST_DELAY + 1, len(bins.axes)), np.int64), np.zeros(LONGEST_DELAY + 1, np.int64)
    return Memory(bins, np.zeros((bins.starts[-1], actions)), np.ones(1), lr, gamma, cells, taken, Place())
