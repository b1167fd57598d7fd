"""Experiments that look into the paper: its claims against model averaging, and its gridworld DQN."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.experiments.base import Condition, Finding
from bayes_shaping.experiments.fidelity import ALL, published
from bayes_shaping.experiments.intervals import with_interval, written
from bayes_shaping.experiments.study import Curves, Study, line, mean_of
from bayes_shaping.experiments.suite import built_in
from bayes_shaping.results import plots


class Averaging(Study):
    """Two experts that are mirror images of each other on CartPole, and so exactly as good."""

    title: ClassVar = "Model combination against model averaging, with two equally good experts"
    extra_panels: ClassVar = 2

    def conditions(self, directory: Path) -> list[Condition]:
        experts: dict[str, object] = {"left": built_in("guess", centre=-0.05), "right": built_in("guess", centre=0.05)}
        return [line("Learning", name, f"domain=cartpole posterior={name}", experts) for name in ("bmc", "bma")]

    def draw_extra(self, axes: list[plots.Axes], findings: list[Finding]) -> None:
        for each, finding, colour in zip(axes, findings, plots.PALETTE, strict=False):
            weights = finding.curves("weight_left")[:20]
            each.plot(np.arange(1, weights.shape[1] + 1), weights.T, color=colour, alpha=0.5, linewidth=0.8)
            each.set(xlabel="Episode", ylabel="Weight of one expert", ylim=(-0.03, 1.03))
            each.set_title(f"{finding.label('line')}: each of the first {len(weights)} runs", size=10.5)

    def table(self, curves: Curves, findings: list[Finding]) -> tuple[list[str], list[list[str]]]:
        def spread(values: Array) -> str:
            return written(with_interval(np.std, values))

        rows = []
        for finding in findings:
            weights = finding.curves("weight_left")
            scores = finding.curves()
            smaller = np.minimum(weights, 1 - weights)
            rows.append(
                [
                    finding.label("line"),
                    mean_of(smaller, slice(-1, None)),
                    spread(weights[:, -1]),
                    mean_of(scores),
                    spread(scores.mean(1)),
                ]
            )
        return [
            "Posterior",
            "Smaller weight at the end",
            "SD of the last weight",
            "Mean test steps",
            "SD of mean test steps",
        ], rows


class ReplayStudy(Study):
    """Each variant changes one thing in the published gridworld DQN, for every expert alike."""

    title: ClassVar = "Gridworld DQN: what could explain the published curves"
    variants: ClassVar = {
        "as in the authors' code": "",
        "replay shaped by today's weights": "protocol.reweight=true",
        "each expert asked once": "protocol.ask_once=true",
        "ε = 0.98ᵗ, as in the text": "learner.epsilon=1 learner.epsilon_decay=0.98 learner.epsilon_min=0",
        "double DQN, target every 200 batches": "learner.double=true learner.target_every=200",
        "target every 30 batches": "learner.target_every=30",
        "leak 0.01": "learner.leak=0.01",
    }

    def conditions(self, directory: Path) -> list[Condition]:
        panels = {ALL: "", "opt": "expert=opt", "zero": "expert=zero", "neg": "expert=neg"}
        lines = [
            line(panel, name, f"{chosen} {change}")
            for panel, chosen in panels.items()
            for name, change in self.variants.items()
        ]
        return [*lines, line(ALL, "without rand", "expert=[opt,good,zero,neg]")]

    def table(self, curves: Curves, findings: list[Finding]) -> tuple[list[str], list[list[str]]]:
        names = dict.fromkeys(name for lines in curves.values() for name in lines)
        theirs = [
            f"{published('learning_curves', 'gridworld', 'dqn', panel)['steps'].to_numpy().mean():.1f}"
            for panel in curves
        ]
        rows = [[name, *(mean_of(lines[name]) if name in lines else "" for lines in curves.values())] for name in names]
        return ["Mean test steps", *curves], [["published", *theirs], *rows]
