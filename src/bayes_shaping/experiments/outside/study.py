"""The default settings on every outside task: with no advice, with mixed advice, and with wrong advice alone."""

from collections.abc import Iterator
from pathlib import Path

from bayes_shaping.errors import InputError
from bayes_shaping.experiments.base import Condition, Experiment, Finding, with_experts
from bayes_shaping.experiments.outside import curves, report, rivals
from bayes_shaping.experiments.outside.rows import MIXED, NONE, ROWS, STOCK, WRONG

KINDS = (NONE, MIXED, WRONG, STOCK, rivals.BONUS, *rivals.RIVALS)
TUNING_SEED = 10_000


class Outside(Experiment):
    tasks: list[str] | None
    advice: list[str] | None
    search: bool = False
    earlier: str | None = None

    def conditions(self, directory: Path) -> list[Condition]:
        for chosen, known in ((self.tasks, ROWS), (self.advice, KINDS)):
            if unknown := set(chosen or []) - set(known):
                raise InputError(f"The outside suite has no {min(unknown)!r}. Choose from: {', '.join(known)}.")
        if self.earlier:
            curves.gather([], Path(self.earlier))  # a bad file is refused before hours of training
        make = _searched if self.search else _measured
        return [each for task in self.tasks or ROWS for kind in self.advice or KINDS for each in make(task, kind)]

    def report(self, findings: list[Finding], directory: Path) -> list[Path]:
        if self.search:
            return super().report(findings, directory)
        suite = curves.gather(findings, Path(self.earlier) if self.earlier else None)
        written = report.write(suite, directory / self.name) or super().report(findings, directory)
        return [*written, curves.keep(suite, directory / f"{self.name}.npz")]


def _measured(task: str, kind: str) -> Iterator[Condition]:
    row = ROWS[task]
    labels = {"task": task, "advice": kind}
    if kind in (NONE, MIXED, WRONG):
        experts = {NONE: {}, MIXED: row.mixed(), WRONG: row.wrong}[kind]
        yield Condition(labels, [*row.overrides(), *with_experts(experts)])
    elif kind == STOCK and task.startswith("lander"):
        yield Condition(labels, [*row.overrides(), "domain.wrappers=[]", *with_experts({})])
    elif kind == rivals.BONUS and row.is_raced:
        yield Condition(labels, [*row.overrides(), *rivals.bonus_overrides(task)])
    elif tuning := rivals.CHOSEN.get(task, {}).get(kind):
        yield Condition(labels, [*row.overrides(), *rivals.overrides(task, kind, tuning)])


def _searched(task: str, kind: str) -> Iterator[Condition]:
    row = ROWS[task]
    seeds = [f"seed={TUNING_SEED}", f"runs={2 if row.runs <= 10 else 6}"]
    for tuning in rivals.grid(task, kind) if task in rivals.CHOSEN and kind in rivals.RIVALS else []:
        labels = {"task": task, "advice": kind, "tuning": str(tuning)}
        yield Condition(labels, [*row.overrides(), *seeds, *rivals.overrides(task, kind, tuning)])
