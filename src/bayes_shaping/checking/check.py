"""Checks advice before training: its range, its faults, its cost, and how well it predicts returns."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.checking.invariance import BonusReport, Solved, shaping_bonus
from bayes_shaping.compiler.links import bind
from bayes_shaping.domains.finite import make_finite
from bayes_shaping.errors import ExpertError, InputError
from bayes_shaping.experts.actions import CANDIDATES, ActionAdvice
from bayes_shaping.experts.base import Expert, Noise, Potential
from bayes_shaping.experts.python import PythonExpert
from bayes_shaping.tasks.boundary import LARGEST, out_of_range
from bayes_shaping.tasks.environment import Environment
from bayes_shaping.tasks.seeding import seeded
from bayes_shaping.tasks.task import Task


@dataclass
class ExpertReport:
    """`predicts_returns` and `predicts_optimal` are correlations, or NaN where there is nothing to correlate."""

    calls: int = 0
    bad: int = 0
    first_fault: str | None = None
    low: float = math.nan
    high: float = math.nan
    microseconds: float = 0.0
    predicts_returns: float = math.nan
    predicts_optimal: float = math.nan


@dataclass
class Report:
    experts: dict[str, ExpertReport]
    bonuses: dict[str, BonusReport] = field(default_factory=dict)  # on a finite task

    @property
    def ok(self) -> bool:
        """No expert gave a bad value."""
        return not any(expert.bad for expert in self.experts.values())

    def table(self) -> tuple[list[str], list[list[str]]]:
        header = ["expert", "lowest", "highest", "bad values", "µs a call", "r with returns", "r with optimal values"]
        return header, [
            [
                name,
                _short(e.low),
                _short(e.high),
                f"{e.bad} of {e.calls}",
                f"{e.microseconds:.1f}",
                *(_short(r, ".2f") for r in (e.predicts_returns, e.predicts_optimal)),
            ]
            for name, e in self.experts.items()
        ]

    def notes(self) -> list[str]:
        faults = [expert.first_fault for expert in self.experts.values() if expert.first_fault]
        return faults + [f"{name}: {bonus}" for name, bonus in self.bonuses.items()]

    def __str__(self) -> str:
        header, rows = self.table()
        lines = [
            f"{row[0]}: " + ", ".join(f"{k} {v}" for k, v in zip(header[1:], row[1:], strict=True)) for row in rows
        ]
        return "\n".join(lines + self.notes())


def _short(value: float, style: str = ".4g") -> str:
    return "–" if math.isnan(value) else format(value + 0.0, style)


class _Probe:
    """Asks one expert, and keeps its faults. An action expert answers for every action."""

    def __init__(self, name: str, expert: Expert, built: Any, task: Task, environment: Environment) -> None:
        self.expert = expert
        self.report = ExpertReport()
        self.seconds = 0.0
        rng = np.random.default_rng(0)
        self.name = name
        self.task = task
        self.environment = environment
        self.on_actions = isinstance(built, ActionAdvice)
        self.context = task.context(environment)
        self.rng = rng
        self.candidates = np.zeros((0 if task.lists_actions else CANDIDATES, task.action_coordinates.size))
        self.questions: list[Callable[[], float]]
        if self.on_actions:
            rate = bind(built.make(self.context, self.candidates, rng), "rate", environment.observation, 0)
            places = range(len(self.candidates) or len(task.actions))
            self.questions = [lambda a=a: rate((environment.observation, a)) for a in places]  # type: ignore[misc]
        elif isinstance(built, Noise):
            self.questions = [lambda: rng.uniform(-built.limit, built.limit)]
        elif isinstance(built, Potential):
            value = bind(built.for_run(), "value", environment.observation)
            self.questions = [lambda: value((environment.observation,))]
        else:
            self.questions = [functools.partial(PythonExpert(0, name, built, 1.0, 0.0).ask, self.context)]

    def preference_for(self, action: Any) -> float:
        """A potential's answer; or the action's rating, less the mean of the others."""
        if not self.on_actions:
            return self.ask()[0]
        if not self.task.lists_actions:
            self.candidates[:] = [
                action,
                *(self.task.random_action(self.environment, self.rng) for _ in self.candidates[1:]),
            ]
        answers = self.ask()
        return answers[action if self.task.lists_actions else 0] - _mean_of_known(answers)

    def ask(self) -> list[float]:
        answers = []
        report = self.report
        listed = self.on_actions and self.task.lists_actions
        legal = set(self.task.legal_actions(self.environment) if listed else range(len(self.questions)))
        for action, question in enumerate(self.questions):
            if action not in legal:
                answers.append(math.nan)
                continue
            start = time.perf_counter()
            try:
                if not abs(answer := self.expert.scale * question() + self.expert.offset) < LARGEST:
                    raise out_of_range(self.name, answer, self.context.observation)
                answers.append(answer)
            except ExpertError as error:
                answers.append(math.nan)
                report.bad += 1
                report.first_fault = report.first_fault or str(error)
            self.seconds += time.perf_counter() - start
        report.calls += len(legal)
        report.low = np.fmin.reduce([report.low, *answers])
        report.high = np.fmax.reduce([report.high, *answers])
        report.microseconds = 1e6 * self.seconds / report.calls
        return answers


def _mean_of_known(answers: list[float]) -> float:
    known = [answer for answer in answers if not math.isnan(answer)]
    return sum(known) / len(known) if known else math.nan


def _correlation(x: Array, y: Array) -> float:
    known = np.isfinite(x) & np.isfinite(y)
    varies = known.sum() > 2 and np.ptp(x[known]) > 0 and np.ptp(y[known]) > 1e-9 * np.abs(y[known]).max()
    return float(np.corrcoef(x[known], y[known])[0, 1]) if varies else math.nan


def check_advice(
    task: Task,
    experts: Mapping[str, Expert],
    built: Mapping[str, Any],
    policy: Callable[[Environment], Any],
    steps: int,
    bonus: Callable[..., Any] | None,
) -> Report:
    solved = Solved.of(task)
    if solved is None and bonus is not None:
        raise InputError(
            f"A bonus can be checked only on a finite task whose table of transitions is the whole of it. {task.name} "
            "cannot be solved: it has no table, or a wrapper, subclass, mask or option may change what the table says."
        )
    environment = (
        make_finite(task.transitions, 0) if task.transitions and task.calls_python else task.make_environment(0)
    )
    rated = {name: each for name, each in built.items() if getattr(each, "form", None) != "feedback"}
    probes = {name: _Probe(name, experts[name], each, task, environment) for name, each in rated.items()}
    with seeded(0), contextlib.closing(environment):
        _against_returns(task, environment, probes, policy, steps)
    report = Report({name: probe.report for name, probe in probes.items()})
    if solved is None:
        return report
    for name, probe in probes.items():
        answers = solved.tabulate(environment, probe.ask)
        q = solved.q[solved.live]
        live = answers[solved.live]
        if probe.on_actions:
            live = live - live.mean(1, keepdims=True)
            q = q - q.mean(1, keepdims=True)
        probe.report.predicts_optimal = _correlation(live.ravel(), q.ravel() if probe.on_actions else q.max(1))
        if not probe.report.bad and probe.on_actions:
            report.bonuses[f"{name}, if it were added to the reward"] = solved.judge(answers[..., None])
        elif not probe.report.bad:
            report.bonuses[f"{name}, as a potential"] = solved.judge(shaping_bonus(solved.mdp, answers[:, 0]))
    if bonus is not None:
        report.bonuses["bonus"] = solved.judge(solved.tabulate_bonus(bonus))
    return report


def _against_returns(
    task: Task, environment: Environment, probes: dict[str, _Probe], policy: Callable[[Environment], Any], steps: int
) -> None:
    values: dict[str, list[float]] = {name: [] for name in probes}
    returns: list[float] = []
    scores = []
    for moment in task.roll(policy, environment=environment):
        scores.append(moment.score)
        if moment.action is not None:
            for name, probe in probes.items():
                values[name].append(probe.preference_for(moment.action))
            continue
        rewards = np.diff(scores)
        backward = []
        # A cut-off episode is taken to go on as it went, or its returns would measure only the clock.
        future = 0.0 if moment.terminated else rewards.mean() / (1 - task.gamma) if task.gamma < 1 else math.nan
        for reward in rewards[::-1]:
            future = reward + task.gamma * future
            backward.append(future)
        returns = returns + backward[::-1]
        scores = []
        if len(returns) >= steps:
            break
    for name, probe in probes.items():
        probe.report.predicts_returns = _correlation(np.array(values[name]), np.array(returns))
