"""Q-learning and SARSA, on a table or a tile coding: equations 2 and 3 of Gimelfarb, Sanner and Lee (2018)."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from bayes_shaping import limits
from bayes_shaping.arrays import Array, argmax_among, copy, dot
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.learners.base import Agent, EpsilonGreedy, MakeAgent
from bayes_shaping.learners.exploration import Schedule
from bayes_shaping.networks.bins import Bins, count_cells, make_bins
from bayes_shaping.settings.base import Count
from bayes_shaping.tasks.rewards import RewardVector
from bayes_shaping.tasks.task import Task

MOST_GRIDS = 256
TOO_LARGE = "Use learner=dqn, or fewer learner.bins."


@part
class Table(Agent):
    """Q(s, a) is the sum of one cell from each grid.

    Given the actions, a TD update is linear in the rewards. So each channel of the reward has a table
    of its own, and their weighted sum is what would have been learned under today's weights.
    """

    bins: Bins
    grids: tuple[bool, ...]  # only its length counts, which the compiler knows, so loops over it vanish
    q: Array  # [cell, action, channel]
    mixed: Array  # [cell, action]: q · mix, remembered for as long as the mix stays the same
    mixed_at: Array  # each cell's version of the mix
    levels: Array  # [cell, channel]: the potential seen there, kept for saved agents
    look_ahead: Array  # [cell, action]: the advice that Q leaves out, kept for saved agents
    started: Array  # whether `start_from` has seen each cell
    visited: Array
    previous: Array  # cells
    current: Array
    errors: Array  # for each channel
    rate: Schedule
    lr: float = variable(0.0)

    def begin(self, episode: int) -> None:
        self.lr = self.rate.at(episode) / len(self.current)

    def observe(self, observation: Array) -> None:
        for grid in range(len(self.grids)):
            self.previous[grid] = self.current[grid]
            self.current[grid] = self.bins.cell(observation, grid)

    def evaluate(self, rewards: RewardVector) -> None:
        self.evaluate_at(self.current, rewards)

    def evaluate_at(self, cells: Array, rewards: RewardVector) -> None:
        for grid in range(len(self.grids)):
            cell = np.uint64(cells[grid])
            if self.mixed_at[cell] != rewards.version:
                self.mixed_at[cell] = rewards.version
                for action in range(len(self.values)):
                    self.mixed[cell, action] = dot(self.q[cell, action], rewards.mix)
            for action in range(len(self.values)):
                self.values[action] = self.mixed[cell, action] + (self.values[action] if grid else 0.0)

    def channel(self, cells: Array, action: int, k: int) -> float:
        total = 0.0
        for grid in range(len(self.grids)):
            total += self.q[np.uint64(cells[grid]), np.uint64(action), k]
        return total

    def target_action(self, rewards: RewardVector, terminated: bool, next_action: int) -> int:
        """The a′ of the target: the next action, or for an off-policy learner the greedy one."""
        if terminated or self.on_policy:
            return max(next_action, 0)
        self.evaluate(rewards)
        return argmax_among(self.values, self.barred)

    def measure_errors(self, action: int, rewards: RewardVector, terminated: bool, next_action: int) -> None:
        """errors = r + γQ(s′, a′) − Q(s, a)."""
        self.note_visit(rewards)
        later = self.target_action(rewards, terminated, next_action)
        gamma = 0.0 if terminated else self.discount.gamma
        for k in range(len(self.errors)):
            target = rewards.values[k] + gamma * self.channel(self.current, later, k)
            self.errors[k] = target - self.channel(self.previous, action, k)

    def correct(self, cell: int, action: int, lr: float, mix: Array) -> None:
        channels = self.q[np.uint64(cell), np.uint64(action)]
        total = 0.0
        for k in range(len(channels)):
            channels[k] += lr * self.errors[k]
            total += channels[k] * mix[k]
        self.mixed[np.uint64(cell), np.uint64(action)] = total

    def note_visit(self, rewards: RewardVector) -> None:
        """Every update calls this, so that a saved agent can add the potential back."""
        for grid in range(len(self.grids)):
            cell = np.uint64(self.previous[grid])
            if not self.visited[cell] or len(rewards.levels) == 1:  # only a pooled potential changes
                self.visited[cell] = True
                copy(rewards.levels, self.levels[cell])

    def start_from(self, initial: Array, lasting: Array) -> None:
        for grid in range(len(self.grids)):
            cell = self.current[grid]
            if not self.started[cell]:
                self.started[cell] = True
                self.mixed_at[cell] = -1
                for action in range(len(initial)):
                    self.q[cell, action, 0] += initial[action] / len(self.grids)
                    self.look_ahead[cell, action] += lasting[action] / len(self.grids)

    def export(self, mix: Array) -> dict[str, Array]:
        potential = np.where(self.visited, self.levels @ mix / len(self.current), np.nan)
        return {
            "axes": self.bins.axes,
            "starts": self.bins.starts,
            "q": self.q @ mix + self.look_ahead,
            "potential": potential,
        }


@part
class OneStep(Table):
    """Q-learning and SARSA. Where an action has often ended the episode, its step size falls as 1 / endings.

    Otherwise one unlucky last reward drops it below an idle action, whose value then wears off very slowly.
    """

    endings: Array  # [cell, action]; empty to keep to the schedule
    settling: float  # the step size is at most this, divided by the number of endings

    def update(self, action: int, rewards: RewardVector, terminated: bool, next_action: int) -> None:
        self.measure_errors(action, rewards, terminated, next_action)
        for grid in range(len(self.grids)):
            cell = self.previous[grid]
            lr = self.lr
            if len(self.endings):
                if lr * self.endings[cell, action] > self.settling:
                    lr = max(self.settling / self.endings[cell, action], self.rate.floor / len(self.grids))
                self.endings[cell, action] += terminated
            self.correct(cell, action, lr, rewards.mix)


class Tabular(EpsilonGreedy):
    on_policy: bool
    lr_endings: Count | None = None
    bins: Count | list[Count]
    bounds: list[tuple[float, float] | None] | None
    tilings: Annotated[int, Field(ge=1, le=MOST_GRIDS)]
    groups: Annotated[list[Annotated[list[int], Field(min_length=1)]], Field(min_length=1)] | None

    def bins_for(self, task: Task) -> Bins:
        size = task.coordinates.size
        if isinstance(self.bins, list) and len(self.bins) != size:
            raise InputError(f"learner.bins has {len(self.bins)} entries, for {size} dimensions.")
        if not all(0 <= axis < size for group in self.groups or [] for axis in group):
            raise InputError(f"learner.groups must hold dimensions from 0 to {size - 1}.")
        groups = (self.groups or [list(range(size))]) * self.tilings
        if len(groups) > MOST_GRIDS:
            raise InputError(f"learner.groups times learner.tilings must be at most {MOST_GRIDS}.")
        if not self.groups and size > 64:
            raise InputError(f"A table over {size:,} dimensions is too large for memory. Use learner=dqn.")
        low, high = task.bounds(self.bounds, "learner.bounds")
        # Each whole number gets a bin of its own, unless `bins` is a list or the range is a wide Box.
        exact = task.coordinates.categorical | (task.coordinates.whole & (high - low < 100))
        counts = np.array(self.bins) if isinstance(self.bins, list) else np.where(exact, high - low + 1, self.bins)
        limits.check_size("The table", count_cells(counts, groups) * len(task.actions), TOO_LARGE)
        # Odd multiples displace the tilings differently along each axis (Miller and Glanz 1996).
        tiling = np.arange(len(groups)) // (len(groups) // self.tilings)
        shifts = (np.outer(tiling, 2 * np.arange(size) + 1) / self.tilings + 0.5) % 1 - 0.5
        return make_bins(low, high, counts, groups, shifts * ~exact)

    def prepare(self, task: Task, episodes: int, most_steps: int) -> MakeAgent:
        bins = self.bins_for(task)
        actions = len(task.actions)
        rate = self.rate(episodes)
        grids = len(bins.axes)
        cells = int(bins.starts[-1])

        def make(channels: int, rng: np.random.Generator) -> Agent:
            limits.check_size(
                "The table, with a copy for each expert,", cells * (actions + 1) * (channels + 2), TOO_LARGE
            )
            return self.agent(
                on_policy=self.on_policy,
                discount=self.make_discount(task),
                bins=bins,
                grids=(True,) * grids,
                q=np.zeros((cells, actions, channels)),
                mixed=np.zeros((cells, actions)),
                mixed_at=np.zeros(cells, np.int64),
                levels=np.zeros((cells, channels)),
                look_ahead=np.zeros((cells, actions)),
                started=np.zeros(cells, bool),
                visited=np.zeros(cells, bool),
                previous=np.zeros(grids, np.int64),
                current=np.zeros(grids, np.int64),
                values=np.zeros(actions),
                barred=task.no_barred_actions(),
                errors=np.zeros(channels),
                rate=rate,
            )

        return make

    def agent(self, **table: Any) -> Agent:
        endings = np.zeros(table["mixed"].shape if self.lr_endings else (0, 0))
        return OneStep(**table, endings=endings, settling=self.lr * (self.lr_endings or 0) / len(table["grids"]))
