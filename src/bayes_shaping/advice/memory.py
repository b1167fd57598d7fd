"""Advice that has to be learned or remembered: a table over states and actions for each such expert."""

import math
from typing import Any

import numpy as np

from bayes_shaping.bins import Bins, no_bins
from bayes_shaping.compiler.parts import Array, part, variables
from bayes_shaping.shaping import shaping

LONGEST_DELAY = 256  # steps
FAINT = 0.01  # a press that has faded below this has no influence at all


@part
class Memory:
    bins: Bins
    slots: Array  # each adviser's table
    tables: Array  # [slot, cell, action]
    levels: Array  # each adviser's table is stored divided by this, so that fading it takes one step
    cells: Array  # [step, grid]: a ring of this episode's latest states
    actions: Array
    now: Any

    def begin(self) -> None:
        self.now.step = -1

    def see(self, observation: Array) -> None:
        self.now.step += 1
        self.bins.locate(observation, self.cells[self.now.step % len(self.cells)])

    def act(self, action: int) -> None:
        self.now.acted = self.now.step
        self.actions[self.now.step % len(self.cells)] = action

    def read(self, j: int, step: int, action: int) -> float:
        total = 0.0
        for cell in self.cells[step % len(self.cells)]:
            total += self.tables[self.slots[j], cell, action]
        return total * self.levels[j]

    def add(self, j: int, step: int, action: int, amount: float) -> None:
        for cell in self.cells[step % len(self.cells)]:
            self.tables[self.slots[j], cell, action] += amount / (self.levels[j] * self.cells.shape[1])

    def prefer(self, j: int, pressed: bool, out: Array) -> None:
        """Presses give a preference between −1 and 1. For PIES it is −Φ."""
        for action in range(len(out)):
            value = self.read(j, self.now.step, action)
            out[action] = (math.tanh(value) if abs(value) > FAINT else 0.0) if pressed else -value

    def learn(self, j: int, action: int, next_action: int, terminated: bool, adviser: Any) -> float:
        """A SARSA step for Φ on the negated advice (Harutyunyan and others 2015). Returns DPBA's shaping."""
        step, old = self.now.acted, self.read(j, self.now.acted, action)
        later = 0.0 if terminated else self.read(j, step + 1, next_action)
        self.add(j, step, action, adviser["lr"] * (-adviser["advice"] + adviser["gamma"] * later - old))
        return shaping(old, 0.0 if terminated else self.read(j, step + 1, next_action), adviser["gamma"])

    def credit(self, j: int, press: float, nearest: int, farthest: int) -> None:
        """Share a press among the steps that lie from `nearest` to `farthest` steps back."""
        farthest = min(farthest, len(self.cells) - 1)
        for step in range(max(self.now.step - farthest, 0), self.now.step - nearest + 1):
            self.add(j, step, self.actions[step % len(self.cells)], press / (farthest - nearest + 1))

    def fade(self, j: int, factor: float) -> None:
        self.levels[j] *= factor
        if self.levels[j] < 1e-100:
            table = self.tables[self.slots[j]]
            for cell in range(len(table)):
                for action in range(table.shape[1]):
                    table[cell, action] *= self.levels[j]
            self.levels[j] = 1.0


def make_memory(bins: Bins | None, remembers: list[bool], actions: int) -> Memory:
    bins = bins or no_bins()
    return Memory(
        bins,
        np.cumsum(remembers) - 1,
        np.zeros((sum(remembers), bins.starts[-1], actions)),
        np.ones(len(remembers)),
        np.zeros((LONGEST_DELAY + 1, len(bins.axes)), np.int64),
        np.zeros(LONGEST_DELAY + 1, np.int64),
        variables(step=-1, acted=0),
    )
