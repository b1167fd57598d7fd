"""When a policy may be tilted by advice, and when it must go back to how it was before."""

import math

import numpy as np

from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.core.arrays import Array, copy, fill
from bayes_shaping.posteriors.agreement import SURE, Agreement
from bayes_shaping.shaping.search import PATIENCE, Search, Tries

GO_ON, KEEP, GO_BACK = range(3)  # what is to be done with the policy: KEEP before this update, GO_BACK after it
SURELY_LOWER = 3.0  # standard errors; with fewer, one of the many batches of rare rewards soon looks like a fall
SHORTEST_BATCH, TIME_TO_RISE = 0.025, 0.1  # of the budget


class Returns(Variables):
    """Of the batch of episodes in hand."""

    count: float = 0.0
    average: float = 0.0
    scatter: float = 0.0
    opened: float = 0.0  # the share of the budget that was spent by then
    # What it is compared with: the last batch without advice, or the last that surely rose under it.
    known: bool = False
    level: float = 0.0
    level_error: float = 0.0


class Turn(Variables):
    """One set of experts is followed for as long as the returns rise. A second turn would risk as much again."""

    is_on: bool = False
    is_over: bool = False
    # Where batches are slow, harm would be seen too late. So only a learner that is stuck gets a turn.
    is_slow: bool = False
    is_stuck: bool = False
    first_level: float = 0.0
    rose_at: float = 0.0  # or began
    flat_batches: int = 0  # since
    kept: bool = False  # whether the policy has been kept since


@part
class Guard:
    belief: Agreement
    mix: Array  # to follow in this update
    followed: Array  # the sum of the mixes, over the turn
    batch: int  # episodes
    returns: Returns
    turn: Turn
    search: Search

    def note_episode(self, total: float) -> None:
        returns = self.returns
        change = total - returns.average
        returns.count += 1.0
        returns.average += change / returns.count
        returns.scatter += change * (total - returns.average)
        self.search.now.episodes += 1

    def decide(self, spent: float, has_outcome: bool) -> int:
        """Fill `mix`, and say what to do with the policy."""
        tries, returns, turn = self.search.now, self.returns, self.turn
        turn.is_slow = turn.is_slow or (spent > TIME_TO_RISE and tries.episodes < self.batch)
        if self.belief.is_followed():
            tries.is_on = False
        if tries.is_on:
            return self.go_on_trying(spent, has_outcome)
        fill(self.mix, 0.0)
        if returns.count >= self.batch and (spent - returns.opened >= SHORTEST_BATCH or not returns.known):
            order = self.judge_batch(spent)
            self.start_batch(spent)
            if turn.is_over:
                return order
        if returns.known and not turn.is_on:
            self.search.begin_try(spent, self.mix)
        if tries.is_on:  # with no outcome yet, there is nothing to keep but the first policy
            return KEEP if tries.outcomes else GO_ON
        if not (returns.known and self.belief.is_followed()) or (turn.is_slow and not turn.is_stuck):
            return GO_ON
        if not turn.is_on:
            self.begin_turn(spent)
        copy(self.belief.mix, self.mix)
        for k in range(len(self.mix)):
            self.followed[k] += self.mix[k]
        order, turn.kept = GO_ON if turn.kept else KEEP, True
        return order

    def begin_turn(self, spent: float) -> None:
        turn = self.turn
        turn.is_on, turn.first_level, turn.rose_at = True, self.returns.level, spent
        self.belief.close_ranks()

    def judge_batch(self, spent: float) -> int:
        """The turn ends when returns fall or stop rising. What has not raised them is undone."""
        returns, turn, rise = self.returns, self.turn, self.rise()
        if turn.is_slow and returns.known and not turn.is_on:
            turn.is_stuck, turn.is_over = rise <= SURE, rise > SURE
        if not turn.is_on or rise > SURE:
            returns.known, returns.level = True, returns.average
            returns.level_error = math.sqrt(returns.scatter) / returns.count
            turn.rose_at, turn.flat_batches, turn.kept = spent, 0, False
            return GO_ON
        turn.flat_batches += 1
        fell, stalled = rise < -SURELY_LOWER, turn.flat_batches > 1 and spent - turn.rose_at >= TIME_TO_RISE
        if not (fell or stalled):
            return GO_ON
        turn.is_on, turn.is_over = False, True
        if min(returns.level, returns.average) <= turn.first_level:
            self.belief.refute(self.followed)
            return GO_BACK
        return GO_BACK if fell else GO_ON

    def rise(self) -> float:
        """How far this batch is above the level, in standard errors."""
        returns = self.returns
        error = math.hypot(math.sqrt(returns.scatter) / max(returns.count, 1.0), returns.level_error)
        return (returns.average - returns.level) / max(error, 1e-150) if returns.count > 0 else 0.0

    def start_batch(self, spent: float) -> None:
        self.returns.count = self.returns.average = self.returns.scatter = 0.0
        self.returns.opened = spent

    def go_on_trying(self, spent: float, has_outcome: bool) -> int:
        """A try is undone, unless the returns after its first outcome are surely higher than before it."""
        tries = self.search.now
        if has_outcome and not tries.has_found:
            tries.has_found, tries.until = True, spent + PATIENCE
            self.start_batch(spent)
        if spent < tries.until:
            return GO_ON
        has_risen = self.rise() > SURE
        self.start_batch(spent)
        if has_risen and not self.search.is_over():
            tries.until = spent + PATIENCE
            return KEEP
        self.search.end_try(spent, self.mix)
        return GO_ON if has_risen else GO_BACK


def make_guard(belief: Agreement, copies: int, trial_episodes: int, rng: np.random.Generator) -> Guard:
    mix, followed = np.zeros((2, len(belief.mix)))
    search = Search(np.zeros(len(mix)), rng, trial_episodes, Tries())
    return Guard(belief, mix, followed, max(copies, 8), Returns(), Turn(), search)
