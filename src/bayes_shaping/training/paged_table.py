"""A table of numbers that compiled code can add rows to, however many."""

from collections.abc import Mapping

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
        self.row += 1
        return self.row

    def rows(self) -> Array:
        return np.concatenate([*self.turn_page.owner.pages, self.page[: self.row + 1]])


class _Archive:
    """The full pages."""

    def __init__(self, page: Array, cursor: Cursor) -> None:
        self.page, self.cursor, self.pages = page, cursor, [page[:0]]

    def turn_page(self, _: int) -> None:
        # How short the episodes are is not known beforehand.
        limits.check_size("A run's results", len(self.pages) * self.page.size, "Lower steps.")
        self.pages.append(self.page.copy())
        self.cursor.row = -1

    def state(self) -> dict[str, Array]:
        return {"rows": np.concatenate(self.pages)}

    def restore(self, state: Mapping[str, Array]) -> None:
        self.pages = [state["rows"]]


def make_paged_table(columns: int, most_rows: int = PAGE) -> PagedTable:
    page, cursor = np.zeros((min(most_rows, PAGE), columns))
    archive = _Archive(page, cursor)
    return PagedTable(page, PythonCall(archive.turn_page, archive), cursor)
