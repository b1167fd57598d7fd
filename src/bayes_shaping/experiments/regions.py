"""Two experts that are each right in half of a task, and the map that `regional` draws of them."""

from pathlib import Path
from typing import ClassVar

from bayes_shaping.experiments.base import Condition, Finding
from bayes_shaping.experiments.study import Study, line
from bayes_shaping.experiments.suite import CASES
from bayes_shaping.results import plots


class RegionStudy(Study):
    title: ClassVar = "Two experts, each right in one half of the open room"
    extra_panels: ClassVar = 1

    def conditions(self, directory: Path) -> list[Condition]:
        case = CASES["open room"]
        named: dict[str, object] = dict(zip(["west", "east"], case.half_right().values(), strict=True))
        lines = [
            line("Learning", name, f"{case.overrides} posterior={name}", named) for name in ("regional", "calibrated")
        ]
        return [*lines, line("Learning", "no advice", case.overrides, {})]

    def draw_extra(self, axes: list[plots.Axes], findings: list[Finding]) -> None:
        for finding in findings:
            if "regions" in finding.result.summary:
                plots.draw_regions(axes[0], finding.result)
