"""A run's episodes and tests, how much of its budget is spent, and when a test is due."""

import math

from bayes_shaping.arrays import Array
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
    table: PagedTable  # for each episode: SCORES, the two reports, in a race who played, and the step
    tests: PagedTable  # TEST_COLUMNS, where the budget is in steps
    report: Array  # the posterior's, as [weight and so on, expert]
    advice_report: Array  # the same, for advice on actions
    has_race: bool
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
    owes_test: bool = variable(False)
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

    def has_all_episodes(self) -> bool:
        """A budget in episodes ends at once. One in steps waits for the rollout in hand."""
        return not self.step_budget and self.is_over()

    def note_length(self, steps: int) -> None:
        """Of an episode in play."""
        self.longest = max(self.longest, steps)

    def begin_step(self) -> None:
        """With many copies, no episode may end for a large part of the budget, so tests do not wait for one."""
        if self.step_budget:
            self.owes_test = self.tested_at < 0 if self.test_every else self.is_time_for_a_test()

    def end_episode(self, total: float, shaped: float, steps: int, player: int) -> None:
        if self.has_all_episodes():
            return
        if not math.isfinite(shaped):
            raise InputError(DIVERGED)
        self.add_row(total, shaped, steps, player)
        self.longest_ended = max(self.longest_ended, steps)
        self.owes_test = self.episodes % self.test_every == 0 if self.test_every else self.is_time_for_a_test()

    def end_training(self) -> None:
        if self.episodes == 0:  # a row with no return holds the weights and the last test
            self.add_row(math.nan, math.nan, math.nan, 0)
        # The agent that will be saved must be tested.
        self.owes_test = self.step_budget > 0 or math.isnan(self.table.page[self.table.row, TEST_RETURN])

    def is_time_for_a_test(self) -> bool:
        """It never depends on earlier tests, or some scores would stand for longer than others."""
        # A test is taken to be as long as the longest episode, and one that is still in play may last to the limit.
        is_known = self.longest_ended >= max(self.longest, 1)
        length = self.longest_ended if is_known else self.max_steps
        wait = max(length / TEST_SHARE, self.step_budget / MOST_TESTS)
        return self.tested_at < 0 or self.steps - self.tested_at >= wait

    def add_row(self, total: float, shaped: float, steps: float, player: int) -> None:
        row = self.table.page[self.table.new_row()]
        row[TRAIN_RETURN] = total
        row[SHAPED_RETURN] = shaped
        row[TRAIN_STEPS] = steps
        row[TEST_RETURN] = row[TEST_STEPS] = math.nan
        column = self.write(self.report, row, len(SCORES))
        column = self.write(self.advice_report, row, column)
        if self.has_race:
            row[column] = player
        row[len(row) - 1] = self.steps
        self.episodes += 1

    def write(self, report: Array, row: Array, column: int) -> int:
        """Returns the next free column."""
        for kind in range(len(report)):
            for expert in range(report.shape[1]):
                row[column] = report[kind, expert]
                column += 1
        return column

    def add_test(self, total: float, steps: int) -> None:
        if self.table.row >= 0:
            row = self.table.page[self.table.row]
            row[TEST_RETURN] = total
            row[TEST_STEPS] = steps
        if self.step_budget:
            row = self.tests.page[self.tests.new_row()]
            row[0] = self.steps
            row[1] = total
            row[2] = steps
        self.test_steps += steps
        self.tested_at = self.steps
        self.owes_test = False
        self.perfect_tests = self.perfect_tests + 1 if steps == self.max_steps else 0

    def drop_last_row(self) -> None:
        self.table.row -= 1
        self.episodes -= 1


def make_episode_log(
    report: Array,
    advice_report: Array,
    episodes: int,
    steps: int,
    has_race: bool = False,
    test_every: int = 0,
    stop_after: int = 0,
    max_steps: int = 0,
) -> EpisodeLog:
    table = make_paged_table(len(SCORES) + report.size + advice_report.size + has_race + 1, episodes or PAGE)
    tests = make_paged_table(len(TEST_COLUMNS), PAGE if steps else 1)
    return EpisodeLog(table, tests, report, advice_report, has_race, episodes, steps, test_every, stop_after, max_steps)
