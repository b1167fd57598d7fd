"""When a policy may be tilted by advice, and when it must go back to how it was before."""

import math

import numpy as np

from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.core.arrays import Array, copy, dot, fill
from bayes_shaping.posteriors.agreement import SURE, Agreement
from bayes_shaping.shaping.search import PATIENCE, Search, Tries

GO_ON, KEEP, GO_BACK = range(3)  # what is to be done with the policy: KEEP before this update, GO_BACK after it
SURELY_LOWER = 3.0  # standard errors; with fewer, one of the many batches of rare rewards soon looks like a fall
TIME_TO_RISE = 1 / 3  # of the budget


class Returns(Variables):
    count: float = 0.0
    average: float = 0.0
    scatter: float = 0.0
    # Of the last batch in which no advice was followed.
    known: bool = False
    level: float = 0.0
    level_error: float = 0.0
    kept: bool = False  # whether the policy has been kept since


@part
class Guard:
    belief: Agreement
    mix: Array  # to follow in this update
    followed: Array  # the sum of the mixes, over the batch of episodes in hand
    batch: int  # episodes
    returns: Returns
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
        tries = self.search.now
        if self.belief.is_followed():
            tries.is_on = False
        if tries.is_on:
            return self.go_on_trying(spent, has_outcome)
        fill(self.mix, 0.0)
        if self.returns.count >= self.batch and self.returns_fell(spent):
            return GO_BACK
        self.search.begin_try(spent, self.mix)
        if tries.is_on:  # with no outcome yet, there is nothing to keep but the first policy
            return KEEP if tries.outcomes else GO_ON
        if self.returns.known and self.belief.is_followed():
            copy(self.belief.mix, self.mix)
            for k in range(len(self.mix)):
                self.followed[k] += self.mix[k]
            if not self.returns.kept:
                self.returns.kept = True
                return KEEP
        return GO_ON

    def returns_fell(self, spent: float) -> bool:
        """Close a batch of episodes. If advice has left them surely worse than before it, it is refuted.

        Advice that is followed on no evidence must also have raised them, once it has had time.
        """
        returns, fell, must_rise = self.returns, False, self.belief.blocks.ever == 0 and spent > TIME_TO_RISE
        if dot(self.followed, self.followed) == 0:
            returns.level, returns.level_error = returns.average, math.sqrt(returns.scatter) / returns.count
            returns.known, returns.kept = True, False
        elif self.rise() < -SURELY_LOWER or (must_rise and returns.average <= returns.level):
            self.belief.refute(self.followed)
            returns.kept, fell = False, True
        self.start_batch()
        return fell

    def rise(self) -> float:
        """How far this batch is above the level, in standard errors."""
        returns = self.returns
        error = math.hypot(math.sqrt(returns.scatter) / max(returns.count, 1.0), returns.level_error)
        return (returns.average - returns.level) / max(error, 1e-150) if returns.count > 0 else 0.0

    def start_batch(self) -> None:
        self.returns.count = self.returns.average = self.returns.scatter = 0.0
        fill(self.followed, 0.0)

    def go_on_trying(self, spent: float, has_outcome: bool) -> int:
        """A try is undone, unless the returns after its first outcome are surely higher than before it."""
        tries = self.search.now
        if has_outcome and not tries.has_found:
            tries.has_found, tries.until = True, spent + PATIENCE
            self.start_batch()
        if spent < tries.until:
            return GO_ON
        has_risen = self.rise() > SURE
        self.start_batch()
        if has_risen and not self.search.is_over():
            tries.until = spent + PATIENCE
            return KEEP
        self.search.end_try(spent, self.mix)
        return GO_ON if has_risen else GO_BACK


def make_guard(belief: Agreement, copies: int, trial_episodes: int, rng: np.random.Generator) -> Guard:
    mix, followed = np.zeros((2, len(belief.mix)))
    search = Search(np.zeros(len(mix)), rng, trial_episodes, Tries())
    return Guard(belief, mix, followed, max(copies, 8), Returns(), search)
