"""The default settings on every outside task: with no advice, with mixed advice, and with wrong advice alone."""

from pathlib import Path

from bayes_shaping.core.errors import InputError
from bayes_shaping.experiments.base import Condition, Experiment, with_experts
from bayes_shaping.experiments.outside.rows import ROWS

NONE = "none"
KINDS = (NONE, "mixed", "wrong-only")


class Outside(Experiment):
    tasks: list[str] | None
    advice: list[str] | None

    def conditions(self, directory: Path) -> list[Condition]:
        for chosen, known in ((self.tasks, ROWS), (self.advice, KINDS)):
            if unknown := set(chosen or []) - set(known):
                raise InputError(f"The outside suite has no {min(unknown)!r}. Choose from: {', '.join(known)}.")
        return [
            Condition(
                {"task": task, "advice": kind},
                [
                    "domain=gym",
                    *ROWS[task].overrides.split(),
                    f"runs={ROWS[task].runs}",
                    *with_experts(ROWS[task].advice().get(kind, {})),
                ],
            )
            for task in self.tasks or ROWS
            for kind in self.advice or KINDS
        ]
