"""A run's account: its episodes and tests, how much of its budget is spent, and when a test is due."""

import math

from bayes_shaping.arrays import Array, copy, fill
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.training.paged_table import PAGE, PagedTable, make_paged_table

SCORES = ("train_return", "shaped_return", "train_steps", "test_return", "test_steps")
TRAIN_RETURN, SHAPED_RETURN, TRAIN_STEPS, TEST_RETURN, TEST_STEPS = range(5)
TEST_COLUMNS = ("step", "test_return", "test_steps")
DIVERGED = "The run diverged: its values are no longer finite. Lower learner.lr, or scale the rewards or experts down."
TEST_SHARE = 0.1  # of the steps of training, where `test_every` is not given
MOST_TESTS = 1000  # for a budget in steps, likewise


@part
class EpisodeLog:
    # For each episode: SCORES, the posterior's report, that on advice about actions, in a race who played, and the step
    table: PagedTable
    tests: PagedTable  # TEST_COLUMNS, where the budget is in steps
    episode_budget: int  # one of these two is 0
    step_budget: int
    test_every: int  # 0 for as often as TEST_SHARE allows
    stop_after: int
    max_steps: int
    episodes: int = variable(0)
    steps: int = variable(0)  # of training
    longest: int = variable(0)  # of the training episodes, ended or not
    longest_ended: int = variable(0)
    test_steps: int = variable(0)
    tested_at: int = variable(-1)  # the steps of training before the last test
    perfect_tests: int = variable(0)  # in a row
    score: float = variable(0.0)  # of this episode, so far
    testing: bool = variable(False)
    finished: bool = variable(False)
    # Another thread sets these: to stop at the next chance of a checkpoint, and to stop now.
    pause: bool = variable(False)
    cancelled: bool = variable(False)

    def spent(self) -> float:
        """The share of the budget."""
        return min(self.steps / self.step_budget if self.step_budget else self.episodes / self.episode_budget, 1.0)

    def is_over(self) -> bool:
        return self.spent() == 1.0 or 0 < self.stop_after <= self.perfect_tests

    def add(self, total: float, shaped: float, steps: int, report: Array, advice_report: Array) -> None:
        if not math.isfinite(shaped):
            raise InputError(DIVERGED)
        self.add_row(total, shaped, steps, report, advice_report)
        self.longest_ended = max(self.longest_ended, steps)

    def note_player(self, player: int) -> None:
        """Of the last episode, in a race. Its column is the last but one."""
        row = self.table.page[self.table.row]
        row[len(row) - 2] = player

    def note_length(self, steps: int) -> None:
        """Of an episode in play."""
        self.longest = max(self.longest, steps)

    def ensure_a_row(self, report: Array, advice_report: Array) -> None:
        """If the budget ran out before any episode did, a row with no return holds the weights and the last test."""
        if self.episodes == 0:
            self.add_row(math.nan, math.nan, math.nan, report, advice_report)

    def add_row(self, total: float, shaped: float, steps: float, report: Array, advice_report: Array) -> None:
        row = self.table.page[self.table.new_row()]
        fill(row, 0.0)
        row[TRAIN_RETURN] = total
        row[SHAPED_RETURN] = shaped
        row[TRAIN_STEPS] = steps
        row[TEST_RETURN] = row[TEST_STEPS] = math.nan
        for kind in range(len(report)):
            copy(report[kind], row[len(SCORES) + kind * report.shape[1] :])
        for kind in range(len(advice_report)):
            copy(advice_report[kind], row[len(SCORES) + report.size + kind * advice_report.shape[1] :])
        row[len(row) - 1] = self.steps
        self.episodes += 1

    def test_is_due(self) -> bool:
        """After an episode. It never depends on earlier tests, or some scores would stand for longer than others."""
        if self.test_every:
            return self.episodes % self.test_every == 0
        # A test is taken to be as long as the longest episode, and one that is still in play may last to the limit.
        is_known = self.longest_ended >= max(self.longest, 1)
        length = self.longest_ended if is_known else self.max_steps
        wait = max(length / TEST_SHARE, self.step_budget / MOST_TESTS)
        return self.tested_at < 0 or self.steps - self.tested_at >= wait

    def test_is_due_midway(self) -> bool:
        """Between any two steps. With many copies, no episode may end for a large part of the budget."""
        if self.test_every:
            return self.step_budget > 0 and self.tested_at < 0
        return self.step_budget > 0 and self.test_is_due()

    def lacks_last_test(self) -> bool:
        """Whether the agent that will be saved is still to be tested."""
        return self.step_budget > 0 or math.isnan(self.table.page[self.table.row, TEST_RETURN])

    def add_test(self, total: float, steps: int) -> None:
        if self.cancelled:  # the test was cut short
            return
        if self.table.row >= 0:
            row = self.table.page[self.table.row]
            row[TEST_RETURN] = total
            row[TEST_STEPS] = steps
        if self.step_budget:
            row = self.tests.page[self.tests.new_row()]
            row[0], row[1], row[2] = self.steps, total, steps
        self.test_steps += steps
        self.tested_at = self.steps
        self.perfect_tests = self.perfect_tests + 1 if steps == self.max_steps else 0

    def drop_last_row(self) -> None:
        self.table.row -= 1
        self.episodes -= 1

    def rows(self) -> Array:
        return self.table.rows()

    def arrays(self) -> dict[str, Array]:
        return {"rows": self.table.rows(), "tests": self.tests.rows()}


def make_episode_log(
    reported: int, episodes: int, steps: int, test_every: int, stop_after: int, max_steps: int
) -> EpisodeLog:
    table = make_paged_table(len(SCORES) + reported + 1, episodes or PAGE)
    tests = make_paged_table(len(TEST_COLUMNS), PAGE if steps else 1)
    return EpisodeLog(table, tests, episodes, steps, test_every, stop_after, max_steps)
