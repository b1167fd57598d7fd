"""What a command prints."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, track
from rich.table import Table
from rich.text import Text

from bayes_shaping.core.arrays import Array
from bayes_shaping.results.result import Result
from bayes_shaping.results.statistics import mean_and_error
from bayes_shaping.training.interruptions import every

MOST_ROWS = 20
Item = TypeVar("Item")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for i, name in enumerate(header):
        table.add_column(Text(name), justify="right" if i else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    console.print(table) if console.is_terminal else Console(width=200).print(table)
    print()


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


def tracked(items: Sequence[Item], title: str) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, title, console=console, transient=True, disable=not console.is_terminal)


def estimate(values: Array) -> str:
    mean, error = mean_and_error(values)
    return f"{mean:.4g} ± {error:.2g}" if error else f"{mean:.4g}"


def print_result(result: Result) -> None:
    last = max(1, result.curves().shape[1] // 10)
    curves = {name: result.curves(name) for name in ("test_return", "test_steps", "train_return")}
    print_table(
        ["score", "all episodes", f"last {last}"]
        if result.axis[0] == "episode"
        else ["score", "all steps", "last tenth"],
        [[name, estimate(values.mean(1)), estimate(values[:, -last:].mean(1))] for name, values in curves.items()],
    )
    names = sorted(result.weights, key=lambda name: -result.weights[name])[:MOST_ROWS]
    final = result.summary["final"] | {f"span_{name}": span for name, span in result.summary["spans"].items()}
    kinds = [
        kind
        for kind in ("trust", "weight", "alpha", "scale", "span")
        if any(f"{kind}_{name}" in final for name in names)
    ]
    if names:
        cells = [[final.get(f"{kind}_{name}") for kind in kinds] for name in names]
        formats = [".3f" if kind in ("weight", "trust") else ".4g" for kind in kinds]
        rows = [["" if x is None else format(x, f) for x, f in zip(row, formats, strict=True)] for row in cells]
        print_table(["expert", *kinds], [[name, *row] for name, row in zip(names, rows, strict=True)])
    if any(final.get(f"span_{name}") for name in names):
        print("span: how far an expert's term of the potential ranges over recent states, in units of reward.\n")
    if "scale" in kinds and not any(final.get(f"scale_{name}") for name in result.weights):
        print("By the end no potential was being followed. curves.png shows trust over time.\n")
