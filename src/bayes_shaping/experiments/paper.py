"""Figures 1–3 of Gimelfarb, Sanner and Lee (2018)."""

from pathlib import Path
from typing import Literal

from bayes_shaping.experiments import fidelity
from bayes_shaping.experiments.base import Condition, Experiment, Finding
from bayes_shaping.experiments.fidelity import ALL, LEARNERS, WEIGHT_EPISODES, Cells
from bayes_shaping.experiments.panels import grid, move_legends_aside, save_both, shared_legend
from bayes_shaping.results import plots
from bayes_shaping.settings.base import Count
from bayes_shaping.settings.config import usual_experts

DOMAINS = {1: "gridworld", 2: "cartpole"}
HEADINGS = {"gridworld": ("Gridworld", "Steps to goal"), "cartpole": ("CartPole", "Steps balanced")}


class Figures(Experiment):
    figures: list[Literal[1, 2, 3]]
    runs: dict[str, Count]  # by learner

    def conditions(self, directory: Path) -> list[Condition]:
        conditions = []
        for number, domain in DOMAINS.items():
            alone = usual_experts(domain) if number in self.figures else []
            if alone or 3 in self.figures:
                conditions.append(Condition({}, [f"domain={domain}"]))
            conditions += [Condition({}, [f"domain={domain}", f"expert={name}"]) for name in alone]
        return conditions

    def report(self, findings: list[Finding], directory: Path) -> list[Path]:
        cells = cells_of(findings)
        if sum(map(len, cells.values())) < len({finding.directory for finding in findings}):
            return super().report(list({f.directory: f for f in findings}.values()), directory)
        protocol = findings[0].label("protocol")
        written = []
        for number, domain in DOMAINS.items():
            panels = {learner: results for (name, learner), results in cells.items() if name == domain}
            if number in self.figures and panels:
                title, label = HEADINGS[domain]
                figure, axes = plots.panels(1, len(panels), f"Figure {number}: {title} (protocol={protocol})")
                for each, (learner, results) in zip(axes, panels.items(), strict=True):
                    curves = {name: result.curves() for name, result in results.items()}
                    runs = len(next(iter(curves.values())))
                    plots.draw_curves(each, curves, label, f"{LEARNERS[learner]}, {runs} runs", legend=False)
                    each.set_ylim(0, None)
                shared_legend(figure, axes[0], list(next(iter(panels.values()))))
                plots.footnote(figure, "Greedy test episodes. Lines are means over runs; bands are ±1 standard error.")
                written += save_both(figure, directory / f"figure{number}")
        combined = {cell: results[ALL] for cell, results in cells.items() if ALL in results}
        if 3 in self.figures and combined:
            figure, axes = grid(len(combined), 3, f"Figure 3: posterior weights (protocol={protocol})")
            for each, ((domain, learner), result) in zip(axes, combined.items(), strict=True):
                plots.draw_weights(each, result, f"{HEADINGS[domain][0]}, {LEARNERS[learner]}", WEIGHT_EPISODES[-1] + 1)
            plots.footnote(figure, "Lines are means over runs; bands are ±1 standard error.")
            move_legends_aside(figure)
            written += save_both(figure, directory / "figure3")
        stem = "fidelity" if len(self.figures) > 1 else f"fidelity-{self.name}"
        return written + fidelity.report(cells, protocol, directory / stem)


def cells_of(findings: list[Finding]) -> Cells:
    """The results that have a place in the paper's figures, in the paper's order."""
    cells: Cells = {(domain, learner): {} for domain in DOMAINS.values() for learner in LEARNERS}
    for finding in findings:
        experts = finding.result.summary["experts"]
        cell = (finding.label("domain"), finding.label("learner"))
        five = usual_experts(cell[0]) if cell in cells else []
        if five and (experts == five or (len(experts) == 1 and experts[0] in five)):
            cells[cell][ALL if experts == five else experts[0]] = finding.result
    return {cell: results for cell, results in cells.items() if results}
