"""When a policy may be tilted by advice, and when it must go back to how it was before."""

import math

import numpy as np

from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.core.arrays import Array, copy, dot, draw, fill
from bayes_shaping.posteriors.agreement import SURE, Agreement

GO_ON, KEEP, GO_BACK = range(3)  # what is to be done with the policy: KEEP before this update, GO_BACK after it
PATIENCE = 0.05  # of the budget


class Returns(Variables):
    count: float = 0.0
    mean: float = 0.0
    scatter: float = 0.0
    # Of the last batch in which no advice was followed.
    known: bool = False
    level: float = 0.0
    level_error: float = 0.0
    kept: bool = False  # whether the policy has been kept since


class Search(Variables):
    """For a first outcome."""

    on: bool = False
    tries: int = 0
    since: float = 0.0  # the share of the budget that was spent when this try, or this wait, began
    episodes: int = 0
    rollouts: int = 0
    outcomes: int = 0


@part
class Guard:
    belief: Agreement
    mix: Array  # to follow in this update
    followed: Array  # the sum of the mixes, over the batch of episodes in hand
    rng: np.random.Generator
    batch: int  # episodes
    trial_episodes: int
    returns: Returns
    search: Search

    def note_episode(self, total: float) -> None:
        returns = self.returns
        change = total - returns.mean
        returns.count += 1.0
        returns.mean += change / returns.count
        returns.scatter += change * (total - returns.mean)
        self.search.episodes += 1

    def decide(self, spent: float, has_outcome: bool) -> int:
        """Fill `mix`, and say what to do with the policy."""
        if self.search.on and not self.belief.is_followed():
            return self.go_on_trying(spent, has_outcome)
        self.search.on = False
        fill(self.mix, 0.0)
        if self.returns.count >= self.batch and self.returns_fell():
            return GO_BACK
        if self.belief.blocks.ever == 0 and not has_outcome:
            self.wait(spent)
        elif self.returns.known and self.belief.is_followed():
            copy(self.belief.mix, self.mix)
            for k in range(len(self.mix)):
                self.followed[k] += self.mix[k]
            if not self.returns.kept:
                self.returns.kept = True
                return KEEP
        return GO_ON

    def returns_fell(self) -> bool:
        """Close a batch of episodes. If advice has left them surely worse than before it, it is refuted."""
        returns, fell = self.returns, False
        error = math.sqrt(returns.scatter) / returns.count
        if dot(self.followed, self.followed) == 0:
            returns.known, returns.level, returns.level_error, returns.kept = True, returns.mean, error, False
        elif returns.mean < returns.level - SURE * math.hypot(error, returns.level_error):
            self.belief.refute(self.followed)
            returns.kept, fell = False, True
        returns.count = returns.mean = returns.scatter = 0.0
        fill(self.followed, 0.0)
        return fell

    def wait(self, spent: float) -> None:
        """While the task has shown nothing, advice is tried on no evidence: all of it, and then random halves."""
        search = self.search
        if self.trial_episodes == 0 or search.episodes < self.trial_episodes or spent - search.since < PATIENCE:
            return
        for k in range(len(self.mix)):
            self.mix[k] = search.tries == 0 or self.rng.random() < 0.5
        if dot(self.mix, self.mix) == 0:
            self.mix[draw(self.rng, len(self.mix))] = 1.0
        search.on, search.tries, search.since, search.rollouts, search.outcomes = True, search.tries + 1, spent, 0, 0

    def go_on_trying(self, spent: float, has_outcome: bool) -> int:
        """Each try is twice as long as the last. Unless outcomes have become usual, it is undone."""
        search = self.search
        if has_outcome and search.outcomes == 0:
            search.since, search.rollouts = spent, 0
        search.rollouts, search.outcomes = search.rollouts + 1, search.outcomes + has_outcome
        if spent - search.since < PATIENCE * (1.0 if search.outcomes else 2.0 ** (search.tries - 1)):
            return GO_ON
        fill(self.mix, 0.0)
        search.on, search.since, search.episodes = False, spent, 0
        return GO_ON if 2 * search.outcomes >= search.rollouts else GO_BACK


def make_guard(belief: Agreement, copies: int, trial_episodes: int, rng: np.random.Generator) -> Guard:
    mix, followed = np.zeros((2, len(belief.mix)))
    return Guard(belief, mix, followed, rng, max(copies, 8), trial_episodes, Returns(), Search())
