"""A run's account: its rows of results, how much of its budget is spent, and when a test is due."""

import math
from collections.abc import Mapping

import numpy as np

from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.core.arrays import Array, copy
from bayes_shaping.core.errors import InputError

SCORES = ("train_return", "shaped_return", "train_steps", "test_return", "test_steps")
DIVERGED = "The run diverged: its values are no longer finite. Lower learner.lr, or scale the rewards or experts down."
PAGE = 4096  # rows
TEST_SHARE = 0.1  # of the steps of training, where tests are not at fixed intervals


class Progress(Variables):
    episodes: int = 0
    steps: int = 0  # of training
    test_steps: int = 0
    last_test: int = 0  # its length
    perfect_tests: int = 0  # in a row
    row: int = -1  # the page's last
    score: float = 0.0  # of this episode, so far
    testing: bool = False
    finished: bool = False
    # Another thread sets these: to stop at the next chance of a checkpoint, and to stop now.
    pause: bool = False
    cancelled: bool = False


@part
class Ledger:
    page: Array  # the latest rows: SCORES, then the belief's report, then that on advice about actions
    turn_page: PythonCall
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
        stopped = 0 < self.stop_after <= self.now.perfect_tests
        return stopped or (self.spent() == 1.0 and self.now.episodes > 0)

    def add(self, total: float, shaped: float, steps: int, report: Array, advice_report: Array) -> None:
        if not math.isfinite(shaped):
            raise InputError(DIVERGED)
        if self.now.row + 1 == len(self.page):
            self.turn_page.call(0)
        row = self.page[self.now.row + 1]
        row[0], row[1], row[2], row[3], row[4] = total, shaped, steps, math.nan, math.nan
        for kind in range(len(report)):
            copy(report[kind], row[len(SCORES) + kind * report.shape[1] :])
        for kind in range(len(advice_report)):
            copy(advice_report[kind], row[len(SCORES) + report.size + kind * advice_report.shape[1] :])
        self.now.row, self.now.episodes = self.now.row + 1, self.now.episodes + 1

    def test_is_due(self) -> bool:
        if self.test_every:
            return self.now.episodes % self.test_every == 0
        expected = max(self.now.last_test, self.page[self.now.row, 2])
        return self.now.test_steps + expected <= TEST_SHARE * self.now.steps

    def add_test(self, total: float, steps: int) -> None:
        now = self.now
        if now.cancelled:  # the test was cut short, and the episode will be played again
            now.row, now.episodes = now.row - 1, now.episodes - 1
            return
        self.page[now.row, 3], self.page[now.row, 4] = total, steps
        now.test_steps, now.last_test = now.test_steps + steps, steps
        now.perfect_tests = now.perfect_tests + 1 if steps == self.max_steps else 0

    def rows(self) -> Array:
        return np.concatenate([*self.turn_page.owner.pages, self.page[: self.now.row + 1]])


class _Archive:
    """The full pages."""

    def __init__(self, page: Array, progress: Progress) -> None:
        self.page, self.progress, self.pages = page, progress, [page[:0]]

    def turn_page(self, _: int) -> None:
        self.pages.append(self.page.copy())
        self.progress.row = -1

    def state(self) -> dict[str, Array]:
        return {"rows": np.concatenate(self.pages)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self.pages = [state["rows"]]


def make_ledger(reported: int, episodes: int, steps: int, test_every: int, stop_after: int, max_steps: int) -> Ledger:
    page, progress = np.zeros((min(episodes or PAGE, PAGE), len(SCORES) + reported)), Progress()
    archive = _Archive(page, progress)
    turn_page = PythonCall(archive.turn_page, archive)
    return Ledger(page, turn_page, episodes, steps, test_every, stop_after, max_steps, progress)
