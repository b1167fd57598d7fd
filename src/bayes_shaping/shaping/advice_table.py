"""Advice that has to be learned or remembered: a table over states and actions."""

from typing import Self

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.experts.actions import LONGEST_DELAY
from bayes_shaping.networks.bins import Bins
from bayes_shaping.shaping.stream import shaping

FAINT = 0.01  # a press that has faded below this has no influence at all


@part
class AdviceTable:
    bins: Bins
    values: Array  # [cell, action]
    level: Array  # one number, by which the table is stored divided, so that fading it takes one step
    lr: float
    gamma: float
    cells: Array  # [step, grid]: a ring of this episode's latest states
    actions: Array
    step: int = variable(-1)
    acted: int = variable(0)

    def begin(self) -> None:
        self.step = -1

    def see(self, observation: Array) -> None:
        self.step += 1
        self.bins.locate(observation, self.cells[self.step % len(self.cells)])

    def act(self, action: int) -> None:
        self.acted = self.step
        self.actions[self.step % len(self.cells)] = action

    def read(self, step: int, action: int) -> float:
        total = 0.0
        for cell in self.cells[step % len(self.cells)]:
            total += self.values[cell, action]
        return total * self.level[0]

    def read_all(self, sign: float, out: Array) -> None:
        for action in range(len(out)):
            out[action] = sign * self.read(self.step, action)

    def add(self, step: int, amount: float) -> None:
        """To the action that was taken at `step`."""
        row = step % len(self.cells)
        for cell in self.cells[row]:
            self.values[cell, self.actions[row]] += amount / (self.level[0] * self.cells.shape[1])

    def learn(self, advice: float, next_action: int, terminated: bool) -> float:
        """A SARSA step for Φ on the negated advice (Harutyunyan and others 2015). Returns DPBA's shaping."""
        step = self.acted
        old = self.read(step, self.actions[step % len(self.cells)])
        later = 0.0 if terminated else self.read(step + 1, next_action)
        self.add(step, self.lr * (-advice + self.gamma * later - old))
        return shaping(old, 0.0 if terminated else self.read(step + 1, next_action), self.gamma)

    def credit(self, press: float, nearest: int, farthest: int) -> None:
        """Share a press among the steps that lie from `nearest` to `farthest` steps back."""
        for step in range(max(self.step - farthest, 0), self.step - nearest + 1):
            self.add(step, press / (farthest - nearest + 1))

    def fade(self, factor: float) -> None:
        self.level[0] *= factor
        if self.level[0] < 1e-100:
            for cell in range(len(self.values)):
                for action in range(self.values.shape[1]):
                    self.values[cell, action] *= self.level[0]
            self.level[0] = 1.0

    def for_another_stream(self) -> Self:
        return type(self)(
            self.bins, self.values, self.level, self.lr, self.gamma, self.cells.copy(), self.actions.copy()
        )


def make_advice_table(bins: Bins, actions: int, lr: float, gamma: float) -> AdviceTable:
    cells = np.zeros((LONGEST_DELAY + 1, len(bins.axes)), np.int64)
    taken = np.zeros(LONGEST_DELAY + 1, np.int64)
    return AdviceTable(bins, np.zeros((bins.starts[-1], actions)), np.ones(1), lr, gamma, cells, taken)
