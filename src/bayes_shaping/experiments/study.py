"""An experiment that compares lines within panels."""

import shlex
from pathlib import Path
from typing import ClassVar

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.experiments.base import Condition, Experiment, Finding, group, markdown_table, with_experts
from bayes_shaping.experiments.intervals import with_interval, written
from bayes_shaping.experiments.panels import grid, save_both, shared_legend
from bayes_shaping.persistence import storage
from bayes_shaping.results import console, plots
from bayes_shaping.results.statistics import last_tenth

LABELS = {"train_steps": "Steps in the training episode", "train_return": "Score of the training episode"}
Curves = dict[str, dict[str, Array]]  # by panel, then by line


def line(panel: str, name: str, overrides: str, experts: dict[str, object] | None = None) -> Condition:
    return Condition(
        {"panel": panel, "line": name}, [*shlex.split(overrides), *([] if experts is None else with_experts(experts))]
    )


def mean_of(curves: Array, episodes: slice = slice(None)) -> str:
    return written(with_interval(np.mean, curves[:, episodes].mean(1)))


class Study(Experiment):
    title: ClassVar[str]
    column: ClassVar[str | None] = None  # None: the domain's score
    log_scale: ClassVar[bool] = False
    block: ClassVar[int] = 1  # episodes averaged for each point
    extra_panels: ClassVar[int] = 0
    extras_need_legends: ClassVar[bool] = True  # False if their lines are among those of the first panel

    def table(self, curves: Curves, findings: list[Finding]) -> tuple[list[str], list[list[str]]]:
        rows = [
            [panel, name, mean_of(values), mean_of(last_tenth(values))]
            for panel, lines in curves.items()
            for name, values in lines.items()
        ]
        return ["Panel", "Condition", "All episodes", "Last tenth"], rows

    def draw_extra(self, axes: list[plots.Axes], findings: list[Finding]) -> None:
        pass

    def report(self, findings: list[Finding], directory: Path) -> list[Path]:
        panels = group(findings, "panel")
        lines = {panel: {finding.label("line"): finding for finding in found} for panel, found in panels.items()}
        if sum(map(len, lines.values())) < len(findings):  # the user swept over something more
            return super().report(findings, directory)
        curves = {panel: {name: f.curves(self.column) for name, f in found.items()} for panel, found in lines.items()}
        count = len(panels) + self.extra_panels
        figure, axes = grid(count, 2 if count == 4 else 3, self.title, width=5.4)
        style = plots.styles(dict.fromkeys(name for found in lines.values() for name in found))
        # Where the panels have the same lines, one legend beside them hides nothing.
        own_legends = self.extra_panels and self.extras_need_legends
        shared = not own_legends and all(list(found) == list(style) for found in lines.values())
        for each, (panel, found) in zip(axes, panels.items(), strict=False):
            column = self.column or found[0].result.summary["score"]
            plots.draw_curves(
                each,
                curves[panel],
                (LABELS | plots.SCORE_LABELS)[column],
                panel,
                not shared,
                style if len(style) < 10 else None,
                self.block,
            )
            each.set_yscale("log" if self.log_scale else "linear")
        if shared:
            shared_legend(figure, axes[0], list(style))
        self.draw_extra(axes[len(panels) :], findings)
        plots.footnote(figure, "Lines are means over runs; bands are ±1 standard error.")
        header, rows = self.table(curves, findings)
        console.print_table(header, rows)
        text = f"# {self.title}\n\nMeans over runs, with 95% bootstrap intervals.\n\n" + markdown_table(header, rows)
        return [storage.write_text(directory / f"{self.name}.md", text), *save_both(figure, directory / self.name)]
