"""n-step SARSA (Sutton and Barto 2018, chapter 7)."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.learners.base import Student
from bayes_shaping.learners.tabular import Table, Tabular
from bayes_shaping.tasks.rewards import Signal


class Ring(Variables):
    start: int = 0
    end: int = 0
    next_action: int = 0


@part
class Delayed(Table):
    """The last n steps wait in a ring for their returns."""

    cells: Array
    actions: Array
    rewards: Array
    ring: Ring

    def update(self, action: int, signal: Signal, terminated: bool, next_action: int) -> None:
        ring, slot = self.ring, self.ring.end % len(self.actions)
        self.note_visit(signal)
        copy(self.previous, self.cells[slot])
        copy(signal.rewards, self.rewards[slot])
        self.actions[slot] = action
        ring.end, ring.next_action = ring.end + 1, -1 if terminated else next_action
        if ring.end - ring.start == len(self.actions):
            self.settle_oldest(signal.mix)

    def settle_oldest(self, mix: Array) -> None:
        ring, oldest = self.ring, self.ring.start % len(self.actions)
        for k in range(len(self.errors)):
            target = self.channel(self.current, ring.next_action, k) if ring.next_action >= 0 else 0.0
            for step in range(ring.end - 1, ring.start - 1, -1):
                target = self.rewards[step % len(self.actions), k] + self.discount.now.gamma * target
            self.errors[k] = target - self.channel(self.cells[oldest], self.actions[oldest], k)
        for grid in range(len(self.grids)):
            self.correct(self.cells[oldest, grid], self.actions[oldest], self.now.lr, mix)
        ring.start += 1

    def finish(self, mix: Array) -> None:
        while self.ring.start < self.ring.end:
            self.settle_oldest(mix)


class NStep(Tabular):
    on_policy: Literal[True]
    steps: Annotated[int, Field(ge=1, le=10_000)]

    def student(self, **table: Any) -> Student:
        return Delayed(
            **table,
            cells=np.zeros((self.steps, len(table["grids"])), np.int64),
            actions=np.zeros(self.steps, np.int64),
            rewards=np.zeros((self.steps, len(table["errors"]))),
            ring=Ring(),
        )
