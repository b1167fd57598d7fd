"""The tables and the picture of the outside tasks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.experiments.base import markdown_table
from bayes_shaping.experiments.intervals import change_in_final, regret_ratio, with_interval, written
from bayes_shaping.experiments.outside.curves import Measured, Suite
from bayes_shaping.experiments.outside.rivals import BONUS, RIVALS
from bayes_shaping.experiments.outside.rows import BEST, GUARD, MIXED, NONE, ROWS, STOCK, WRONG
from bayes_shaping.experiments.panels import grid, save_both, shared_legend
from bayes_shaping.persistence import storage
from bayes_shaping.results import plots
from bayes_shaping.results.statistics import final_scores

INTRODUCTION = """# Outside tasks

Default settings, on paired seeds. Regret is the mean distance of the test curve from a fixed best score, and a final
score is the mean over the last tenth of training. Brackets hold 95% bootstrap intervals over runs. † marks a task that
played no part in choosing the defaults.
"""


class TaskCurves:
    """One task's test curves, by kind of advice."""

    def __init__(self, task: str, measured: dict[str, Measured]) -> None:
        self.title = task + (" †" if ROWS[task].held_out else "")
        self.measured = measured
        self.curves = {kind: curves["test"] for kind, curves in measured.items() if kind != STOCK}
        self.best = BEST[task]
        self.range = self.best - self.curves[NONE].mean(0).min()

    def regrets(self, kind: str) -> Array:
        return self.best - self.curves[kind].mean(1)

    def has(self, *kinds: str) -> bool:
        return set(kinds) <= self.curves.keys()

    def final_change(self, kind: str) -> str:
        if not (self.has(kind) and len(self.curves[kind]) == len(self.curves[NONE])):
            return ""
        return change_in_final(self.curves[kind], self.curves[NONE], self.range)


def write(suite: Suite, stem: Path) -> list[Path]:
    tasks = {name: TaskCurves(name, suite[name]) for name in ROWS if NONE in suite.get(name, {})}
    if not tasks:
        return []
    text = INTRODUCTION + "".join(
        f"\n## {title}\n\n{markdown_table(header, rows)}" for title, header, rows in _tables(tasks) if rows
    )
    return [storage.write_text(stem.with_suffix(".md"), text), *_draw(list(tasks.values()), stem)]


def _tables(tasks: dict[str, TaskCurves]) -> Iterator[tuple[str, list[str], list[list[str]]]]:
    kinds = (MIXED, WRONG, BONUS, GUARD)
    rivals = (BONUS, GUARD, *RIVALS)
    raced = [each for name, each in tasks.items() if ROWS[name].is_raced]
    rows = []
    for each in tasks.values():
        details = str(len(each.curves[NONE])), f"{each.best:g}", f"{each.regrets(NONE).mean():.3g}"
        rows.append([each.title, *details, *(_ratio([each], kind, NONE) for kind in kinds)])
    for label, chosen in (("**Geometric mean, ppo**", raced), ("**Geometric mean, all**", list(tasks.values()))):
        if chosen:
            rows.append([label, "", "", "", *(_ratio(chosen, kind, NONE) for kind in kinds)])
    yield "Regret, as a share of that with no advice", ["Task", "Runs", "Best", "Regret with none", *kinds], rows
    rows = [
        [each.title, f"{final_scores(each.curves[NONE]).mean():.3g}", *map(each.final_change, (MIXED, WRONG))]
        for each in tasks.values()
    ]
    yield "Change in the final score, as a share of the task's range", ["Task", "Final with none", MIXED, WRONG], rows
    rows = [[each.title, *(_ratio([each], MIXED, rival) for rival in rivals)] for each in tasks.values()]
    rows.append(["**Geometric mean, ppo**", *(_ratio(raced, MIXED, rival) for rival in rivals)])
    yield (
        "Regret with mixed advice, as a share of each rival's",
        ["Task", *rivals],
        [row for row in rows if any(row[1:])],
    )
    rows = [
        [each.title, kind, *_landings(each.measured[kind]["landed"])]
        for each in tasks.values()
        for kind in (STOCK, NONE, MIXED, WRONG)
        if "landed" in each.measured.get(kind, {})
    ]
    yield "The share of test episodes that land", ["Task", "Reward or advice", "All of training", "Last tenth"], rows


def _ratio(tasks: list[TaskCurves], kind: str, other: str) -> str:
    """Of the two regrets, if every task has both. The guard's stored curves may be of only the first seeds."""
    if not (tasks and all(each.has(kind, other) for each in tasks)):
        return ""
    runs = {each: min(len(each.curves[kind]), len(each.curves[other])) for each in tasks}
    ours, theirs = ([each.regrets(name)[: runs[each]] for each in tasks] for name in (kind, other))
    ratio = regret_ratio(ours, theirs)
    return "{:.2f} [{:.2f}, {:.2f}]".format(*ratio)


def _landings(landed: Array) -> list[str]:
    return [written(with_interval(np.mean, share), 2) for share in (landed.mean(1), final_scores(landed))]


def _draw(tasks: list[TaskCurves], stem: Path) -> list[Path]:
    figure, axes = grid(len(tasks), 4, "Outside tasks")
    colours = {NONE: plots.GREY, MIXED: plots.BLUE, WRONG: plots.RED}
    style = {kind: {"color": colour} for kind, colour in colours.items()}
    for each, task in zip(axes, tasks, strict=True):
        curves = {kind: task.curves[kind] for kind in colours if kind in task.curves}
        block = max(curves[NONE].shape[1] // 40, 1)
        steps = float(task.measured[NONE]["steps"])
        axis = ("step", steps) if steps else ("episode", 1)
        plots.draw_curves(each, curves, plots.SCORE_LABELS["test_return"], task.title, False, style, block, axis)
    shared_legend(figure, axes[0], [kind for kind in colours if kind in tasks[0].curves])
    plots.footnote(figure, "Greedy test episodes. Lines are means over runs; bands are ±1 standard error.")
    return save_both(figure, stem)
