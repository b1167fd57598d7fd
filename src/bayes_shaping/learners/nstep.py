"""n-step SARSA (Sutton and Barto 2018, chapter 7)."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.learners.base import Agent
from bayes_shaping.learners.tabular import Table, Tabular
from bayes_shaping.tasks.rewards import RewardVector


@part
class NStepTable(Table):
    """The last n steps wait in a ring for their returns."""

    cells: Array
    actions: Array
    rewards: Array
    start: int = variable(0)
    end: int = variable(0)
    next_action: int = variable(0)

    def update(self, action: int, rewards: RewardVector, terminated: bool, next_action: int) -> None:
        slot = self.end % len(self.actions)
        self.note_visit(rewards)
        copy(self.previous, self.cells[slot])
        copy(rewards.values, self.rewards[slot])
        self.actions[slot] = action
        self.end += 1
        self.next_action = -1 if terminated else next_action
        if self.end - self.start == len(self.actions):
            self.settle_oldest(rewards.mix)

    def settle_oldest(self, mix: Array) -> None:
        oldest = self.start % len(self.actions)
        for k in range(len(self.errors)):
            target = self.channel(self.current, self.next_action, k) if self.next_action >= 0 else 0.0
            for step in range(self.end - 1, self.start - 1, -1):
                target = self.rewards[step % len(self.actions), k] + self.discount.gamma * target
            self.errors[k] = target - self.channel(self.cells[oldest], self.actions[oldest], k)
        for grid in range(len(self.grids)):
            self.correct(self.cells[oldest, grid], self.actions[oldest], self.lr, mix)
        self.start += 1

    def finish(self, mix: Array) -> None:
        while self.start < self.end:
            self.settle_oldest(mix)


class NStep(Tabular):
    on_policy: Literal[True]
    steps: Annotated[int, Field(ge=1, le=10_000)]

    def agent(self, **table: Any) -> Agent:
        return NStepTable(
            **table,
            cells=np.zeros((self.steps, len(table["grids"])), np.int64),
            actions=np.zeros(self.steps, np.int64),
            rewards=np.zeros((self.steps, len(table["errors"]))),
        )
