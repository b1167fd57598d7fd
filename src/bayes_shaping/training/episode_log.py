"""A run's account: its episodes and tests, how much of its budget is spent, and when a test is due."""

import math

from bayes_shaping.arrays import Array, copy, fill
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.errors import InputError
from bayes_shaping.training.paged_table import PAGE, Log, make_log

SCORES = ("train_return", "shaped_return", "train_steps", "test_return", "test_steps")
TRAIN_RETURN, SHAPED_RETURN, TRAIN_STEPS, TEST_RETURN, TEST_STEPS = range(5)
TEST_COLUMNS = ("step", "test_return", "test_steps")
DIVERGED = "The run diverged: its values are no longer finite. Lower learner.lr, or scale the rewards or experts down."
TEST_SHARE = 0.1  # of the steps of training, where `test_every` is not given
MOST_TESTS = 1000  # for a budget in steps, likewise


class Progress(Variables):
    episodes: int = 0
    steps: int = 0  # of training
    longest: int = 0  # of the training episodes, ended or not
    longest_ended: int = 0
    test_steps: int = 0
    tested_at: int = -1  # the steps of training before the last test
    perfect_tests: int = 0  # in a row
    score: float = 0.0  # of this episode, so far
    testing: bool = False
    finished: bool = False
    # Another thread sets these: to stop at the next chance of a checkpoint, and to stop now.
    pause: bool = False
    cancelled: bool = False


@part
class Ledger:
    # For each episode: SCORES, the belief's report, that on advice about actions, in a race who played, and the step
    log: Log
    tests: Log  # TEST_COLUMNS, where the budget is in steps
    episodes: int  # the budget is in one of these two, and the other is 0
    steps: int
    test_every: int  # 0 for as often as TEST_SHARE allows
    stop_after: int
    max_steps: int
    now: Progress

    def spent(self) -> float:
        """The share of the budget."""
        return min(self.now.steps / self.steps if self.steps else self.now.episodes / self.episodes, 1.0)

    def is_over(self) -> bool:
        return self.spent() == 1.0 or 0 < self.stop_after <= self.now.perfect_tests

    def add(self, total: float, shaped: float, steps: int, report: Array, advice_report: Array) -> None:
        if not math.isfinite(shaped):
            raise InputError(DIVERGED)
        self.add_row(total, shaped, steps, report, advice_report)
        self.now.longest_ended = max(self.now.longest_ended, steps)

    def note_player(self, player: int) -> None:
        """Of the last episode, in a race. Its column is the last but one."""
        row = self.log.page[self.log.now.row]
        row[len(row) - 2] = player

    def note_length(self, steps: int) -> None:
        """Of an episode in play."""
        self.now.longest = max(self.now.longest, steps)

    def ensure_a_row(self, report: Array, advice_report: Array) -> None:
        """If the budget ran out before any episode did, a row with no return holds the weights and the last test."""
        if self.now.episodes == 0:
            self.add_row(math.nan, math.nan, math.nan, report, advice_report)

    def add_row(self, total: float, shaped: float, steps: float, report: Array, advice_report: Array) -> None:
        row = self.log.page[self.log.new_row()]
        fill(row, 0.0)
        row[TRAIN_RETURN] = total
        row[SHAPED_RETURN] = shaped
        row[TRAIN_STEPS] = steps
        row[TEST_RETURN] = row[TEST_STEPS] = math.nan
        for kind in range(len(report)):
            copy(report[kind], row[len(SCORES) + kind * report.shape[1] :])
        for kind in range(len(advice_report)):
            copy(advice_report[kind], row[len(SCORES) + report.size + kind * advice_report.shape[1] :])
        row[len(row) - 1] = self.now.steps
        self.now.episodes += 1

    def test_is_due(self) -> bool:
        """After an episode. It never depends on earlier tests, or some scores would stand for longer than others."""
        now = self.now
        if self.test_every:
            return now.episodes % self.test_every == 0
        # A test is taken to be as long as the longest episode, and one that is still in play may last to the limit.
        is_known = now.longest_ended >= max(now.longest, 1)
        length = now.longest_ended if is_known else self.max_steps
        wait = max(length / TEST_SHARE, self.steps / MOST_TESTS)
        return now.tested_at < 0 or now.steps - now.tested_at >= wait

    def test_is_due_midway(self) -> bool:
        """Between any two steps. With many copies, no episode may end for a large part of the budget."""
        if self.test_every:
            return self.steps > 0 and self.now.tested_at < 0
        return self.steps > 0 and self.test_is_due()

    def lacks_last_test(self) -> bool:
        """Whether the agent that will be saved is still to be tested."""
        return self.steps > 0 or math.isnan(self.log.page[self.log.now.row, TEST_RETURN])

    def add_test(self, total: float, steps: int) -> None:
        now = self.now
        if now.cancelled:  # the test was cut short
            return
        if self.log.now.row >= 0:
            row = self.log.page[self.log.now.row]
            row[TEST_RETURN] = total
            row[TEST_STEPS] = steps
        if self.steps:
            row = self.tests.page[self.tests.new_row()]
            row[0], row[1], row[2] = now.steps, total, steps
        now.test_steps += steps
        now.tested_at = now.steps
        now.perfect_tests = now.perfect_tests + 1 if steps == self.max_steps else 0

    def drop_last_row(self) -> None:
        self.log.now.row -= 1
        self.now.episodes -= 1

    def rows(self) -> Array:
        return self.log.rows()

    def arrays(self) -> dict[str, Array]:
        return {"rows": self.log.rows(), "tests": self.tests.rows()}


def make_ledger(reported: int, episodes: int, steps: int, test_every: int, stop_after: int, max_steps: int) -> Ledger:
    log = make_log(len(SCORES) + reported + 1, episodes or PAGE)
    tests = make_log(len(TEST_COLUMNS), PAGE if steps else 1)
    return Ledger(log, tests, episodes, steps, test_every, stop_after, max_steps, Progress())
