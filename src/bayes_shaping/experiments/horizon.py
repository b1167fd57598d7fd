"""What a learner loses by planning with a discount below the task's (Ng 2003)."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bayes_shaping.api import make_job
from bayes_shaping.arrays import Array
from bayes_shaping.checking.invariance import Solved, shaping_bonus
from bayes_shaping.checking.mdp import Mdp
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.experiments.base import Condition, Experiment, Finding, markdown_table, with_experts
from bayes_shaping.experiments.intervals import with_interval, written
from bayes_shaping.experiments.panels import grid, save_both
from bayes_shaping.experts.base import Expert, Potential, Problem
from bayes_shaping.persistence import storage
from bayes_shaping.results import plots
from bayes_shaping.settings.base import NonNegative, Share
from bayes_shaping.tasks.task import Task

TASK = "FrozenLake8x8-v1"


def bound(gamma: float, shorter: float, error: float) -> float:
    """The most that any state's value can lose. docs/forms.md derives it."""
    return 2 * (gamma - shorter) * error / ((1 - gamma) * (1 - shorter))


def planned_policy(mdp: Mdp, potential: Array, shorter: float) -> Array:
    """Shaping keeps the task's discount; only the planner uses the shorter one."""
    q = replace(mdp, reward=mdp.reward + shaping_bonus(mdp, potential), gamma=shorter).solve()
    assert q is not None
    return q.argmax(1)


def loss(mdp: Mdp, policy: Array) -> float:
    """The largest V*(s) − V(s) of a deterministic policy."""
    rows = np.arange(len(policy))[:, None], policy[:, None]
    followed = Mdp(mdp.probability[rows], mdp.successor[rows], mdp.reward[rows], mdp.terminated[rows], mdp.gamma)
    best = mdp.solve()
    actual = followed.solve()
    assert best is not None and actual is not None
    return max(float((best.max(1) - actual[:, 0]).max()), 0.0)


@part
class Lookup(Potential):
    values: Array

    def value(self, observation: Array) -> float:
        return self.values[int(observation[0])]


class NearlyOptimal(Expert):
    """V*, plus a fixed uniform error in each state."""

    error: NonNegative

    def values(self, task: Task) -> Array:
        if (solved := Solved.of(task)) is None or task.coordinates.size > 1:
            raise InputError("it needs a finite task with a Discrete observation")
        return solved.q.max(1) + self.error * np.random.default_rng(0).uniform(-1, 1, len(solved.q))

    def build(self, problem: Problem) -> Potential:
        return Lookup(self.values(problem.task))


class Horizon(Experiment):
    gamma: Share
    discounts: list[Share]
    errors: list[NonNegative]

    def conditions(self, directory: Path) -> list[Condition]:
        task = ["domain=gym", f"domain.id={TASK}", f"domain.gamma={self.gamma}", "posterior=uniform"]
        return [
            Condition(
                {},
                [
                    *task,
                    f"learner.gamma={shorter}",
                    *with_experts({"near": {"_target_": f"{__name__}.NearlyOptimal", "error": error}}),
                ],
            )
            for error in self.errors
            for shorter in self.discounts
        ]

    def report(self, findings: list[Finding], directory: Path) -> list[Path]:
        job = make_job(TASK, gamma=self.gamma)
        task = job.domain.open(job.protocol)
        rows = []
        points = dict[float, list[tuple[float, ...]]]()
        solved = Solved.of(task)
        assert solved
        for finding in findings:
            settings = finding.result.summary["settings"]
            shorter = settings["learner"]["gamma"]
            error = settings["expert"]["near"]["error"]
            exact = loss(solved.mdp, planned_policy(solved.mdp, NearlyOptimal(error=error).values(task), shorter))
            learned = with_interval(
                np.mean, np.array([loss(solved.mdp, a.arrays["q"].argmax(1)) for a in finding.result.agents.values()])
            )
            points.setdefault(error, []).append((shorter, bound(self.gamma, shorter, error), exact, *learned))
            rows.append(
                [
                    f"{error:g}",
                    f"{shorter:g}",
                    f"{bound(self.gamma, shorter, error):.3g}",
                    f"{exact:.2g}",
                    written(learned, 2),
                ]
            )
        figure, axes = grid(len(points), 3, f"A shorter horizon on {TASK}, whose discount is {self.gamma}")
        for each, (error, found) in zip(axes, points.items(), strict=True):
            shorter, limit, exact, mean, low, high = np.transpose(found)
            each.plot(shorter, limit, "--", color=plots.GREY, label="bound")
            each.plot(shorter, exact, "o-", color=plots.BLUE, label="planned exactly")
            each.errorbar(
                shorter,
                mean,
                np.maximum([mean - low, high - mean], 0),
                fmt="s-",
                color=plots.ORANGE,
                label="Q-learning",
            )
            each.set_yscale("symlog", linthresh=1e-3)
            each.set(
                xlabel="The learner's discount γ′",
                ylabel="Largest loss of value",
                title=f"The potential is within {error:g} of V*",
            )
            each.set_ylim(-1e-4, 20)
            each.legend(fontsize=8)
        plots.footnote(figure, "The bound is on exact planning. Whiskers are 95% bootstrap intervals over runs.")
        text = "# A shorter horizon\n\n" + markdown_table(["ε", "γ′", "Bound", "Planned exactly", "Q-learning"], rows)
        return [storage.write_text(directory / "horizon.md", text), *save_both(figure, directory / "horizon")]
