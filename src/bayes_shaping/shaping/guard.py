"""When a policy may be tilted by advice, and when it must go back to how it was before."""

import math

import numpy as np

from bayes_shaping.arrays import Array, copy, fill
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.posteriors.agreement import PAYS, PAYS_IF_LEARNING, SURE, Agreement
from bayes_shaping.shaping.search import PATIENCE, Search, Tries

GO_ON, KEEP, GO_BACK = range(3)  # what is to be done with the policy: KEEP before this update, GO_BACK after it
SURELY_LOWER = 3.0  # standard errors; with fewer, one of the many batches of rare rewards soon looks like a fall
SHORTEST_BATCH, TIME_TO_RISE = 0.025, 0.1  # of the budget
FLAT_IF_STUCK = 3  # batches after the first
ENOUGH_BLOCKS = 16  # to tell advice that agrees strongly


class Returns(Variables):
    """Of the batch of episodes in hand. Times are shares of the budget."""

    count: float = 0.0
    average: float = 0.0
    scatter: float = 0.0
    opened: float = 0.0
    # What it is compared with: the last batch that surely rose, and until the turn those that were level with it.
    known: bool = False
    level: float = 0.0
    level_error: float = 0.0
    flat_batches: int = 0  # since that one


class Pace(Variables):
    """How the learner does before the turn, which says how much it has to lose."""

    is_slow: bool = False  # to end a batch, so that harm would be seen too late
    is_stuck: bool = False
    learning_since: float = math.inf


class Turn(Variables):
    """One set of experts is followed for as long as the returns rise. A second turn would risk as much again."""

    is_on: bool = False
    first_level: float = 0.0
    deadline: float = 0.0  # for the next rise
    kept: bool = False  # whether the policy has been kept since the last


@part
class Guard:
    posterior_state: Agreement
    mix: Array  # to follow in this update
    followed: Array  # the sum of the mixes, over the turn
    batch: int  # episodes
    returns: Returns
    pace: Pace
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
        posterior_state, tries, returns, turn = self.posterior_state, self.search.now, self.returns, self.turn
        if posterior_state.is_followed():
            tries.is_on = False
        if tries.is_on:
            return self.go_on_trying(spent, has_outcome)
        fill(self.mix, 0.0)
        if returns.count >= self.batch and (spent - returns.opened >= SHORTEST_BATCH or not returns.known):
            order = GO_ON
            if turn.is_on:
                order = self.judge_turn(spent)
            else:
                self.judge_pace(spent)
            self.start_batch(spent)
            if posterior_state.terms.is_closed:
                return order
        elif not (returns.known or self.pace.is_slow) and spent - returns.opened > TIME_TO_RISE:
            self.pace.is_slow = True
            posterior_state.leave_all_out(True)
        if returns.known and not turn.is_on and posterior_state.blocks.ever == 0:  # a resumed search has lost its count
            self.search.begin_try(spent, self.mix)
        if tries.is_on:  # with no outcome yet, there is nothing to keep but the first policy
            return KEEP if tries.outcomes else GO_ON
        if not (returns.known and posterior_state.is_followed()):
            return GO_ON
        if not turn.is_on:
            self.begin_turn(spent)
        copy(posterior_state.mix, self.mix)
        for k in range(len(self.mix)):
            self.followed[k] += self.mix[k]
        order, turn.kept = GO_ON if turn.kept else KEEP, True
        return order

    def judge_pace(self, spent: float) -> None:
        """A learner that rises alone takes only advice that agrees strongly, and soon. One that is stuck takes more."""
        posterior_state, returns, pace, rise = self.posterior_state, self.returns, self.pace, self.rise()
        if returns.known and rise > SURE:
            pace.learning_since = min(pace.learning_since, spent)
        is_level = returns.known and -SURELY_LOWER <= rise <= SURE
        self.take_level(returns.flat_batches + 1 if is_level else 0)
        is_learning = pace.learning_since <= spent
        pace.is_stuck = not is_learning and (pace.is_stuck or returns.flat_batches >= FLAT_IF_STUCK)
        posterior_state.terms.pays = PAYS_IF_LEARNING if is_learning else PAYS
        posterior_state.terms.must_lead_there = not pace.is_stuck
        posterior_state.terms.is_closed = (
            spent - pace.learning_since >= TIME_TO_RISE and posterior_state.blocks.ever >= ENOUGH_BLOCKS
        )
        posterior_state.leave_all_out(posterior_state.terms.is_closed or (pace.is_slow and not pace.is_stuck))

    def begin_turn(self, spent: float) -> None:
        turn, patience = self.turn, TIME_TO_RISE if self.pace.learning_since <= spent else 2 * TIME_TO_RISE
        turn.is_on, turn.first_level, turn.deadline = True, self.returns.level, spent + patience
        self.returns.flat_batches, self.posterior_state.terms.pays = 0, PAYS
        self.posterior_state.close_ranks()

    def judge_turn(self, spent: float) -> int:
        """The turn ends when returns fall or stop rising. What has not raised them is undone."""
        returns, turn, rise = self.returns, self.turn, self.rise()
        if rise > SURE:
            self.take_level(0)
            self.posterior_state.credit()
            turn.deadline, turn.kept = spent + TIME_TO_RISE, False
            return GO_ON
        returns.flat_batches += 1
        fell, stalled = rise < -SURELY_LOWER, returns.flat_batches > 1 and spent >= turn.deadline
        if not (fell or stalled):
            return GO_ON
        self.posterior_state.terms.is_closed = True
        if min(returns.level, returns.average) <= turn.first_level:
            self.posterior_state.refute(self.followed)
            return GO_BACK
        return GO_BACK if fell else GO_ON

    def take_level(self, flat_batches: int) -> None:
        """Make the level the mean of this batch and of that many before it."""
        returns, share = self.returns, 1 / (flat_batches + 1)
        error = math.sqrt(returns.scatter) / returns.count
        returns.known, returns.flat_batches = True, flat_batches
        returns.level = (1 - share) * returns.level + share * returns.average
        returns.level_error = math.hypot((1 - share) * returns.level_error, share * error)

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


def make_guard(posterior_state: Agreement, copies: int, trial_episodes: int, rng: np.random.Generator) -> Guard:
    mix, followed = np.zeros((2, len(posterior_state.mix)))
    search = Search(np.zeros(len(mix)), rng, trial_episodes, Tries())
    return Guard(posterior_state, mix, followed, max(copies, 8), Returns(), Pace(), Turn(), search)
