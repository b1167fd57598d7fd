"""A table of numbers that compiled code can add rows to, however many."""

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import part, variable

PAGE = 4096  # rows


@part
class PagedTable:
    page: Array  # the latest rows
    turn_page: PythonCall
    row: int = variable(-1)  # the page's last

    def new_row(self) -> int:
        """Its place in the page."""
        if self.row + 1 == len(self.page):
            self.turn_page.call(0)
            self.row = -1
        self.row += 1
        return self.row

    def rows(self) -> Array:
        return np.concatenate([*self.turn_page.owner.pages, self.page[: self.row + 1]])


class _Archive:
    """The full pages."""

    def __init__(self, page: Array) -> None:
        self.page = page
        self.pages = [page[:0]]

    def turn_page(self, _: int) -> None:
        # How short the episodes are is not known beforehand.
        limits.check_size("A run's results", len(self.pages) * self.page.size, "Lower steps.")
        self.pages.append(self.page.copy())

    def state(self) -> Array:
        return np.concatenate(self.pages)

    def restore(self, rows: Array) -> None:
        self.pages = [rows]


def make_paged_table(columns: int, most_rows: int = PAGE) -> PagedTable:
    page = np.zeros((min(most_rows, PAGE), columns))
    archive = _Archive(page)
    return PagedTable(page, PythonCall(archive.turn_page, archive))
