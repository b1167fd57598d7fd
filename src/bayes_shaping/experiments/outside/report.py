"""The tables and the picture of the outside tasks."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bayes_shaping.core import storage
from bayes_shaping.core.arrays import Array
from bayes_shaping.experiments.base import markdown_table
from bayes_shaping.experiments.intervals import across_tasks, with_interval, written
from bayes_shaping.experiments.outside.curves import Measured, Suite
from bayes_shaping.experiments.outside.rivals import RIVALS
from bayes_shaping.experiments.outside.rows import MIXED, NONE, ROWS, STOCK, WRONG
from bayes_shaping.experiments.panels import grid, save_both, shared_legend
from bayes_shaping.results import plots

INTRODUCTION = """# Outside tasks

Default settings, on paired seeds. Regret is the mean distance of the test curve from the best final score of
any condition, and a final score is the mean over the last tenth of training. Brackets hold 95% bootstrap intervals
over runs; each resample has its own best score. † marks a task that was first run after the defaults were frozen.
"""


class Scores:
    """One task's test curves, by kind of advice."""

    def __init__(self, task: str, measured: dict[str, Measured]) -> None:
        self.title = task + (" †" if ROWS[task].held_out else "")
        self.measured = measured
        self.curves = {kind: curves["test"] for kind, curves in measured.items() if kind != STOCK}
        best = max(_final(curves).mean() for curves in self.curves.values())
        self.range = best - min(curves.mean(0).min() for curves in self.curves.values())

    def regret(self, kind: str, runs: Array) -> Array:
        """The mean over the last axis of `runs`, which are indices. The best score comes from the same runs."""
        size = len(self.curves[kind])
        finals = [_final(curves) for curves in self.curves.values()]
        best = functools.reduce(np.maximum, [(f[runs] if len(f) == size else f).mean(-1) for f in finals])
        return best - self.curves[kind].mean(1)[runs].mean(-1)

    def runs(self, kind: str) -> Array:
        return np.arange(len(self.curves[kind]))

    def has(self, *kinds: str) -> bool:
        """Whether all of them were run, and equally often."""
        return set(kinds) <= self.curves.keys() and len({len(self.curves[kind]) for kind in kinds}) == 1

    def has_ratio(self, kind: str, other: str) -> bool:
        return self.has(kind, other) and float(self.regret(other, self.runs(other))) > 0

    def final_change(self, kind: str) -> str:
        if not (self.has(kind, NONE) and self.range > 0):
            return ""
        change = with_interval(np.mean, (_final(self.curves[kind]) - _final(self.curves[NONE])) / self.range)
        return "{:+.0%} [{:+.0%}, {:+.0%}]".format(*change)


def _final(curves: Array) -> Array:
    return curves[:, -max(curves.shape[1] // 10, 1) :].mean(1)


def write(suite: Suite, stem: Path) -> list[Path]:
    tasks = {name: Scores(name, suite[name]) for name in ROWS if NONE in suite.get(name, {})}
    if not tasks:
        return []
    text = INTRODUCTION + "".join(
        f"\n## {title}\n\n{markdown_table(header, rows)}" for title, header, rows in _tables(tasks) if rows
    )
    return [storage.write_text(stem.with_suffix(".md"), text), *_draw(list(tasks.values()), stem)]


def _tables(tasks: dict[str, Scores]) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    kinds = MIXED, WRONG
    rows = [
        [
            each.title,
            str(len(each.curves[NONE])),
            f"{each.regret(NONE, each.runs(NONE)):.3g}",
            *(_ratio([each], k, NONE) for k in kinds),
        ]
        for each in tasks.values()
    ]
    for held_out, label in ((False, "**Geometric mean**"), (True, "**Geometric mean †**")):
        if chosen := [each for name, each in tasks.items() if ROWS[name].held_out == held_out]:
            rows.append([label, "", "", *(_ratio(chosen, kind, NONE) for kind in kinds)])
    yield "Regret, as a share of that with no advice", ["Task", "Runs", "Regret with none", *kinds], rows
    rows = [
        [each.title, f"{_final(each.curves[NONE]).mean():.3g}", *map(each.final_change, kinds)]
        for each in tasks.values()
    ]
    yield "Change in the final score, as a share of the curves' range", ["Task", "Final with none", *kinds], rows
    rows = [[each.title, *(_ratio([each], MIXED, rival) for rival in RIVALS)] for each in tasks.values()]
    yield (
        "Regret with mixed advice, as a share of each rival's",
        ["Task", *RIVALS],
        [row for row in rows if any(row[1:])],
    )
    rows = [
        [each.title, kind, *_landings(each.measured[kind]["landed"])]
        for each in tasks.values()
        for kind in (STOCK, NONE, MIXED, WRONG)
        if "landed" in each.measured.get(kind, {})
    ]
    yield "The share of test episodes that land", ["Task", "Reward or advice", "All of training", "Last tenth"], rows


def _ratio(tasks: list[Scores], kind: str, other: str) -> str:
    """Of the two regrets: for several tasks, its geometric mean."""
    tasks = [each for each in tasks if each.has_ratio(kind, other)]

    def geometric_mean(chosen: list[Array]) -> Array:
        regrets = [[each.regret(k, runs) for k in (kind, other)] for each, runs in zip(tasks, chosen, strict=True)]
        ours, theirs = np.log(np.maximum(regrets, 1e-9)).mean(0)
        return np.exp(ours - theirs)

    return written(across_tasks([each.runs(kind) for each in tasks], geometric_mean), 2) if tasks else ""


def _landings(landed: Array) -> list[str]:
    return [written(with_interval(np.mean, share), 2) for share in (landed.mean(1), _final(landed))]


def _draw(tasks: list[Scores], stem: Path) -> list[Path]:
    figure, axes = grid(len(tasks), 4, "Outside tasks")
    colours = {NONE: plots.GREY, MIXED: plots.BLUE, WRONG: plots.RED}
    style = {kind: {"color": colour} for kind, colour in colours.items()}
    for each, task in zip(axes, tasks, strict=True):
        curves = {kind: task.curves[kind] for kind in colours if kind in task.curves}
        block, steps = max(curves[NONE].shape[1] // 40, 1), float(task.measured[NONE]["steps"])
        axis = ("step", steps) if steps else ("episode", 1)
        plots.draw_curves(each, curves, plots.SCORE_LABELS["test_return"], task.title, False, style, block, axis)
    shared_legend(figure, axes[0], [kind for kind in colours if kind in tasks[0].curves])
    plots.footnote(figure, "Greedy test episodes. Lines are means over runs; bands are ±1 standard error.")
    return save_both(figure, stem)
