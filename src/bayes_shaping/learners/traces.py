"""SARSA(λ) and Watkins's Q(λ), with replacing traces (Sutton and Barto 2018, chapter 12)."""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, argmax_among, copy
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.learners.base import Agent
from bayes_shaping.learners.tabular import Table, Tabular
from bayes_shaping.settings.base import Share
from bayes_shaping.tasks.rewards import RewardVector

FAINT = 1e-3  # a trace below this is dropped


@part
class TracedTable(Table):
    traces: Array  # [cell, action]
    active: Array  # the cell and action of each trace above 0
    barred_before: Array
    decay: float  # λ
    live: int = variable(0)  # the rows of `active` in use

    def update(self, action: int, rewards: RewardVector, terminated: bool, next_action: int) -> None:
        if not self.on_policy:
            self.evaluate_at(self.previous, rewards)
            if self.values[action] < self.values[argmax_among(self.values, self.barred_before)]:
                self.finish(rewards.mix)  # what follows an exploratory action says nothing of earlier ones
        copy(self.barred, self.barred_before)
        self.measure_errors(action, rewards, terminated, next_action)
        for grid in range(len(self.grids)):
            cell = self.previous[grid]
            if self.traces[cell, action] == 0:
                self.active[self.live, 0] = cell
                self.active[self.live, 1] = action
                self.live += 1
            self.traces[cell, action] = 1.0
        kept = 0
        for i in range(self.live):
            cell = self.active[i, 0]
            taken = self.active[i, 1]
            self.correct(cell, taken, self.lr * self.traces[cell, taken], rewards.mix)
            trace = self.traces[cell, taken] * self.discount.gamma * self.decay
            self.traces[cell, taken] = trace if trace >= FAINT else 0.0
            self.active[kept, 0] = cell
            self.active[kept, 1] = taken
            kept += trace >= FAINT
        self.live = kept

    def finish(self, mix: Array) -> None:
        for i in range(self.live):
            self.traces[self.active[i, 0], self.active[i, 1]] = 0.0
        self.live = 0


class Traces(Tabular):
    trace_decay: Share

    def agent(self, **table: Any) -> Agent:
        shape = table["mixed"].shape
        active = np.zeros((shape[0] * shape[1], 2), np.int32)
        return TracedTable(
            **table, traces=np.zeros(shape), active=active, barred_before=table["barred"].copy(), decay=self.trace_decay
        )
