"""Demonstrations, transfer and simulated teachers, alone and together."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bayes_shaping.api import make_job, train
from bayes_shaping.arrays import Array
from bayes_shaping.experiments.base import Condition, Finding
from bayes_shaping.experiments.dpba import talk
from bayes_shaping.experiments.intervals import ratio_of_means, with_interval, written
from bayes_shaping.experiments.study import Curves, Study, line, mean_of
from bayes_shaping.experiments.suite import built_in, near
from bayes_shaping.experiments.teachers import is_sensible
from bayes_shaping.experts.datasets import record
from bayes_shaping.results import plots

METHODS = {"similarity": "similarity", "HAT": "hat", "SIS": "sis", "DIS": "dis"}
SOURCE_SEED = 10**6  # far from the seeds of any run


def demonstrate(
    directory: Path, name: str, domain: Any, script: Callable[[Array], int], random: float, episodes: int
) -> str:
    """Record a scripted demonstrator, with a share of random actions, beside the sweep's results."""
    (directory / "inputs").mkdir(parents=True, exist_ok=True)
    job = make_job(domain)
    rng = np.random.default_rng(SOURCE_SEED)
    path = directory / "inputs" / f"{name}.csv"
    with closing(job.domain.open(job.protocol)) as task:
        actions = len(task.actions)

        def policy(environment: Any) -> int:
            return int(rng.integers(actions)) if rng.random() < random else script(environment.observation)

        record(task.roll(policy, SOURCE_SEED, episodes), path, task)
    return str(path)


class DemonstrationStudy(Study):
    title: ClassVar = "Scripted demonstrations on CartPole, with SARSA"

    def conditions(self, directory: Path) -> list[Condition]:
        def shown(random: float) -> str:
            domain = {"name": "cartpole", "max_steps": 100}
            return demonstrate(directory, f"pole-{random}", domain, lambda s: int(s[2] + 0.5 * s[3] > 0), random, 100)

        def using(
            panel: str, name: str, random: float = 0.2, steps: int = 500, settings: str = "", **how: Any
        ) -> Condition:
            return line(
                panel, name, f"{task} {settings}", {"demos": {"demonstrations": files[random], "steps": steps, **how}}
            )

        task = "domain=cartpole learner=sarsa posterior=calibrated"
        files = {random: shown(random) for random in (0.0, 0.2, 0.5, 0.8, 1.0)}
        published = {"similarity": "look_ahead", "HAT": "initial", "SIS": None, "DIS": "dpba"}
        panels = "Our default forms", "The published forms", "Length (similarity)", "Quality (similarity)"
        return [
            *(line(panel, "no advice", task, {}) for panel in panels),
            *(using(panels[0], name, method=method) for name, method in METHODS.items()),
            *(
                using(panels[1], name, method=METHODS[name], form=form, settings="" if form else "posterior=uniform")
                for name, form in published.items()
            ),
            *(using(panels[2], f"{steps} steps", steps=steps) for steps in (5, 20, 100, 2000)),
            *(using(panels[3], f"{random:.0%} random", random) for random in files),
        ]


def shrink(cell: Array) -> Array:
    """From the 20×20 room to a 5×5 one."""
    return cell * 4 // 19


class Together(Study):
    """Every source alone, then all of them in one run, with their weights."""

    extra_panels: ClassVar = 2
    extras_need_legends: ClassVar = False
    task: ClassVar[str]

    def sources(self, directory: Path) -> dict[str, Any]:
        raise NotImplementedError

    def conditions(self, directory: Path) -> list[Condition]:
        sources = self.sources(directory)
        alone = [line("Learning", name, self.task, {name: expert}) for name, expert in sources.items()]
        return [line("Learning", "no advice", self.task, {}), *alone, line("Learning", "together", self.task, sources)]

    def draw_extra(self, axes: list[plots.Axes], findings: list[Finding]) -> None:
        for finding in findings:
            if finding.label("line") == "together":
                plots.draw_weights(axes[0], finding.result, "Weights, together", legend=False)
                plots.draw_weights(axes[1], finding.result, "Trust, together", kind="trust", legend=False)


class Sources(Together):
    title: ClassVar = "Every kind of advice in the 20×20 room"
    task: ClassVar = "domain=maze episodes=500"
    shortest: ClassVar = 38

    def sources(self, directory: Path) -> dict[str, Any]:
        def transferred(name: str, goal: list[int]) -> dict[str, Any]:
            small = {"name": "maze", "size": 5, "goal": goal, "start": [2, 2], "gamma": 0.9}
            train(small, learner={"epsilon_min": 1.0}, episodes=500, seed=SOURCE_SEED).agent.save(
                directory / "inputs" / name
            )
            return {"agent": str(directory / "inputs" / name), "state_map": f"{__name__}:shrink"}

        good = demonstrate(directory, "toward", "maze", lambda cell: 2 if cell[1] < cell[0] else 3, 0.2, 5)
        bad = demonstrate(directory, "away", "maze", lambda cell: int(cell[1] < cell[0]), 0.6, 5)
        return {
            "heuristic": near(19, 19),
            "advice": talk("Moves", anywhere=[2, 3]),
            "good_demos": {"demonstrations": good},
            "bad_demos": {"demonstrations": bad},
            "transferred": transferred("far_corner.npz", [4, 4]),
            "misleading": transferred("near_corner.npz", [0, 0]),
        }

    def table(self, curves: Curves, findings: list[Finding]) -> tuple[list[str], list[list[str]]]:
        regrets = {name: values.mean(1) - self.shortest for name, values in curves["Learning"].items()}
        best = min((values for name, values in regrets.items() if name != "together"), key=np.mean, default=np.zeros(0))
        rows = [
            [
                name,
                mean_of(values[:, None]),
                written(with_interval(ratio_of_means, values, best)) if best.shape == values.shape else "",
            ]
            for name, values in regrets.items()
        ]
        return ["Advice", "Regret", "As a share of the best alone"], rows


class GameStudy(Together):
    title: ClassVar = "Scripted demonstrations and a simulated teacher in the platform game"
    column: ClassVar = "train_return"
    block: ClassVar = 20
    task: ClassVar = "domain=platformer episodes=500"

    def sources(self, directory: Path) -> dict[str, Any]:
        run = 9
        jump = 11
        file = demonstrate(
            directory, "game", "platformer", lambda seen: run if is_sensible(seen, run) else jump, 0.1, 10
        )
        return {name: {"demonstrations": file, "method": method} for name, method in METHODS.items()} | {
            "skilled": built_in("skilled")
        }


class Teachers(Study):
    title: ClassVar = "Simulated teachers in the platform game"
    column: ClassVar = "train_return"
    block: ClassVar = 20
    advice_phase: ClassVar = 20  # episodes: about the five minutes for which a teacher presses

    def conditions(self, directory: Path) -> list[Condition]:
        teachers = [
            line("Learning", f"{name} (simulated)", f"expert={name}") for name in ("skilled", "sloppy", "hostile")
        ]
        return [line("Learning", "no advice", "", {}), *teachers]

    def table(self, curves: Curves, findings: list[Finding]) -> tuple[list[str], list[list[str]]]:
        lines = curves["Learning"]
        spans = slice(self.advice_phase), slice(200), slice(None), slice(-100, None)
        rows = [[name, *(mean_of(values, span) for span in spans)] for name, values in lines.items()]
        return ["Teacher", f"Advice phase ({self.advice_phase} episodes)", "First 200", "Cumulative", "Last 100"], rows
