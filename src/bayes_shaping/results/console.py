"""What a command prints."""

import contextlib
import io
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, track
from rich.table import Table
from rich.text import Text

from bayes_shaping.arrays import Array
from bayes_shaping.results.events import story
from bayes_shaping.results.result import Result
from bayes_shaping.results.statistics import final_scores, last_tenth, mean_and_error
from bayes_shaping.training.interruptions import every

MOST_ROWS = 20
LOG_SECONDS = 10  # between lines of progress, at first
Item = TypeVar("Item")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(_table(header, rows))
    print()


def table_text(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    text = io.StringIO()
    Console(file=text, width=300, color_system=None, force_jupyter=False).print(_table(header, rows))
    return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for i, name in enumerate(header):
        table.add_column(Text(name), justify="right" if i else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


@contextlib.contextmanager
def progress_bar(title: str, total: int, done: Callable[[], int], keep: bool, unit: str = "episodes") -> Iterator[None]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TextColumn(unit)
    console = Console(stderr=True)
    silent = not (keep or console.is_terminal)
    with Progress(*columns, TimeElapsedColumn(), console=console, transient=not keep, disable=silent) as progress:
        task = progress.add_task(title, total=total)
        with every(0.1, lambda: progress.update(task, completed=done())):
            yield
        progress.update(task, completed=total)


def has_terminal() -> bool:
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextlib.contextmanager
def status_bar(status: Callable[[], tuple[str, int, int, str]]) -> Iterator[None]:
    """For work whose size is not known beforehand. `status` gives a title, the done and total counts, and a remark."""
    if not has_terminal():
        with _logging(status):
            yield
        return
    title, remark = (TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[remark]}"))
    columns = title, BarColumn(20), MofNCompleteColumn(), remark, TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("", remark="")

        def show() -> None:
            title, done, total, remark = status()
            progress.update(task, description=title, completed=done, total=total, remark=remark)

        with every(0.1, show):
            yield


def _logging(status: Callable[[], tuple[str, int, int, str]]) -> contextlib.AbstractContextManager[None]:
    """A file gets lines in place of a bar, and fewer as the hours pass."""
    started = time.monotonic()
    last = 0.0

    def log() -> None:
        nonlocal last
        if (elapsed := time.monotonic() - started) >= 1.05 * last:
            last = elapsed
            title, done, total, remark = status()
            print(f"[{duration(elapsed)}] {title}: {done} of {total} {remark}", file=sys.stderr, flush=True)

    return every(LOG_SECONDS, log)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def tracked(items: Sequence[Item], title: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, title, console=console, transient=True, disable=not console.is_terminal)


def estimate(values: Array) -> str:
    mean, error = mean_and_error(values)
    return f"{mean:.4g} ± {error:.2g}" if error else f"{mean:.4g}"


def print_result(result: Result) -> None:
    last = last_tenth(result.curves()).shape[1]
    curves = {name: result.curves(name) for name in ("test_return", "test_steps", "train_return")}
    print_table(
        ["score", "all episodes", f"last {last}"]
        if result.axis[0] == "episode"
        else ["score", "all steps", "last tenth"],
        [[name, estimate(values.mean(1)), estimate(final_scores(values))] for name, values in curves.items()],
    )
    names = sorted(result.weights, key=lambda name: -result.weights[name])[:MOST_ROWS]
    final = result.summary["final"] | {f"span_{name}": span for name, span in result.summary["spans"].items()}
    kinds = [
        kind
        for kind in ("trust", "weight", "alpha", "scale", "span")
        if any(f"{kind}_{name}" in final for name in names)
    ]
    if result.event_rows:  # a tilt pays no reward, so it has neither
        kinds = [kind for kind in kinds if kind not in ("scale", "span") or any(result.summary["spans"].values())]
    if names:
        cells = [[final.get(f"{kind}_{name}") for kind in kinds] for name in names]
        formats = [".3f" if kind in ("weight", "trust") else ".4g" for kind in kinds]
        rows = [["" if x is None else format(x, f) for x, f in zip(row, formats, strict=True)] for row in cells]
        print_table(["expert", *kinds], [[name, *row] for name, row in zip(names, rows, strict=True)])
    if any(final.get(f"span_{name}") for name in names):
        print("span: how far an expert's term of the potential ranges over recent states, in units of reward.\n")
    if result.event_rows:
        print(*story(result.event_rows, result.summary["runs"]), sep="\n")
        print("To measure what the advice saved, give the same settings to `bayes-shaping compare`.\n")
        return
    if "scale" in kinds and not any(final.get(f"scale_{name}") for name in result.weights):
        print("By the end no potential was being followed. curves.png shows trust over time.\n")
    if names:
        print(
            "These figures show how the advice was weighed, not whether it helped: nothing was trained without it.\n"
            "To measure that, give the same settings to `bayes-shaping compare`.\n"
        )
