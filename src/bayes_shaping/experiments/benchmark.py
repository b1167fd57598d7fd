"""Every posterior on every task, with advice of every quality."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.experiments.base import Condition, Experiment, Finding, markdown_table, override, with_experts
from bayes_shaping.experiments.intervals import (
    Estimate,
    across_tasks,
    interquartile_mean,
    ratio_of_means,
    with_interval,
    written,
)
from bayes_shaping.experiments.panels import draw_estimates, grid, save_both
from bayes_shaping.experiments.suite import CASES, AdviceSet, Case
from bayes_shaping.persistence import storage
from bayes_shaping.results import plots
from bayes_shaping.results.result import load

POSTERIORS = ("calibrated", "regional", "bmc", "bma", "uniform", "bandit", "fading")
NONE, BEST = "no advice", "best single expert"
KINDS = ("good", "mixed", "mis-scaled", "bad-only", "noise-only")
Regrets = dict[tuple[str, str, str], Array]  # for each run, by task, advice and method


class Benchmark(Experiment):
    tasks: list[str] | None
    advice: list[str] | None
    methods: list[str] | None = None

    def conditions(self, directory: Path) -> list[Condition]:
        kinds = [*KINDS, "crowded", "halves"]
        methods = [*POSTERIORS, BEST, "best global"]
        for chosen, known in ((self.tasks, list(CASES)), (self.advice, kinds), (self.methods, methods)):
            if unknown := set(chosen or []) - set(known):
                raise InputError(f"The benchmark has no {min(unknown)!r}. Choose from: {', '.join(known)}.")
        return [
            Condition(
                {"task": task, "advice": kind, "method": method},
                [*CASES[task].overrides.split(), f"runs={CASES[task].runs}", *with_experts(experts), *posterior],
            )
            for task in self.tasks or CASES
            for kind, method, experts, posterior in _trials(CASES[task])
            if (kind in (self.advice or kinds) and method in (self.methods or methods)) or method == NONE
        ]

    def report(self, findings: list[Finding], directory: Path) -> list[Path]:
        regrets: Regrets = {}
        firsts: Regrets = {}
        for finding in findings:
            key = task, _, _ = finding.labels["task"], finding.labels["advice"], finding.labels["method"]
            result = load(finding.directory)
            if result.summary["complete"]:
                worse = 1 if result.summary["score"] == "test_steps" and "cartpole" not in task else -1
                regret = worse * (result.curves().mean(1) - CASES[task].perfect)
                # Of the single experts, and of the global weightings, the best is kept.
                regrets[key] = min(regrets.get(key, regret), regret, key=np.mean)
                firsts[key] = 1.0 + (result.curves("train_return").cumsum(1) == 0).sum(1)
        tasks = [task for task in CASES if (task, "", NONE) in regrets]
        overall = _overall(regrets, tasks)
        text = _tables(regrets, tasks, overall) + _targets(regrets, firsts, tasks)
        return [
            storage.write_text(directory / "benchmark.md", text),
            *_draw(overall, len(tasks), directory / "benchmark"),
        ]


def _trials(case: Case) -> Iterator[tuple[str, str, AdviceSet, list[str]]]:
    yield "", NONE, {}, ["posterior=uniform"]
    for kind, experts in case.advice().items():
        yield from ((kind, name, experts, [f"posterior={name}"]) for name in POSTERIORS)
        yield from ((kind, BEST, {name: expert}, ["posterior=uniform"]) for name, expert in experts.items())
    yield "crowded", "calibrated", case.crowded(), ["posterior=calibrated"]
    if case.halves:
        yield "halves", "regional", case.half_right(), ["posterior=regional"]
        mixes = [
            ["posterior=uniform", override("posterior.prior", [w, 1 - w])] for w in (1e-9, 0.25, 0.5, 0.75, 1 - 1e-9)
        ]
        for posterior in [["posterior=calibrated"], ["posterior=bmc"], *mixes]:
            yield "halves", "best global", case.half_right(), posterior


def _overall(regrets: Regrets, tasks: list[str]) -> dict[tuple[str, str], Estimate]:
    """The interquartile mean, over all tasks and runs, of regret as a share of that with no advice."""
    overall = {}
    for kind in KINDS:
        for method in (*POSTERIORS, BEST):
            shares = [
                regrets[t, kind, method] / regrets[t, "", NONE].mean() for t in tasks if (t, kind, method) in regrets
            ]
            if shares:
                overall[kind, method] = across_tasks(shares)
    return overall


def _tables(regrets: Regrets, tasks: list[str], overall: dict[tuple[str, str], Estimate]) -> str:
    methods = [method for method in (*POSTERIORS, BEST) if any(key[2] == method for key in regrets)]
    text = (
        "# Benchmark\n\nRegret is the mean distance of the test curve from perfect. Brackets hold 95% bootstrap "
        "intervals over runs.\n\n"
        "## All tasks\n\nThe interquartile mean of regret, as a share of the regret with no advice.\n\n"
    )
    rows = [
        [method, *(written(overall[k, method], 2) if (k, method) in overall else "" for k in KINDS)]
        for method in methods
    ]
    text += markdown_table(["Method", *KINDS], rows)

    def cell(key: tuple[str, str, str]) -> str:
        return written(with_interval(interquartile_mean, regrets[key])) if key in regrets else ""

    for kind in KINDS:
        rows = [[task, cell((task, "", NONE)), *(cell((task, kind, m)) for m in methods)] for task in tasks]
        text += f"\n## Interquartile mean of regret: {kind} advice\n\n" + markdown_table(["Task", NONE, *methods], rows)
    return text


def _targets(regrets: Regrets, firsts: Regrets, tasks: list[str]) -> str:
    def ratio(values: Regrets, task: str, top: tuple[str, str], bottom: tuple[str, str]) -> str:
        if (task, *top) not in values or (task, *bottom) not in values:
            return ""
        return written(with_interval(ratio_of_means, values[task, *top], values[task, *bottom]))

    ours = ("mixed", "calibrated")
    none = ("", NONE)
    comparisons = {
        "mis-scaled / mixed": (("mis-scaled", "calibrated"), ours),
        "bad-only / no advice": (("bad-only", "calibrated"), none),
        "noise-only / no advice": (("noise-only", "calibrated"), none),
        "50 experts / 5": (("crowded", "calibrated"), ours),
        "halves: regional / best global": (("halves", "regional"), ("halves", "best global")),
        "mixed: regional / calibrated": (("mixed", "regional"), ours),
    }
    comparisons = {name: pair for name, pair in comparisons.items() if any(ratio(regrets, t, *pair) for t in tasks)}
    rows = [[task, *(ratio(regrets, task, *pair) for pair in comparisons.values())] for task in tasks]
    text = "\n## Robustness\n\nRatios of mean regret, on paired seeds. The posterior is `calibrated` unless named.\n\n"
    text += markdown_table(["Task", *comparisons], rows)
    kinds = ("good", "mixed", "bad-only")
    rows = [[t, *(ratio(firsts, t, (k, "calibrated"), none) for k in kinds)] for t in tasks if CASES[t].sparse]
    text += "\n## Episodes to the first success, as a share of those with no advice\n\n" + markdown_table(
        ["Task", *kinds], rows
    )
    return text + _against_published(regrets, tasks)


def _against_published(regrets: Regrets, tasks: list[str]) -> str:
    methods = [method for method in ("bmc", "calibrated") if any(key[2] == method for key in regrets)]
    published: dict[str, Any] = {task: CASES[task].published_regret for task in tasks}
    cells = [task for task in tasks if published[task] and all((task, "mixed", m) in regrets for m in methods)]
    if not (cells and methods):
        return ""
    shares = {m: [regrets[task, "mixed", m] / published[task] for task in cells] for m in methods}
    mean = functools.partial(with_interval, np.mean)
    rows = [
        [
            task,
            str(published[task]),
            *(x for m in methods for x in (f"{regrets[task, 'mixed', m].mean():.3g}", written(mean(shares[m][i]), 2))),
        ]
        for i, task in enumerate(cells)
    ]
    geometric = [written(across_tasks(shares[m], _geometric_mean_of_means), 2) for m in methods]
    header = ["Cell", "Published", *(title for method in methods for title in (f"{method}, safe", "ratio"))]
    rows.append(["geometric mean", "", *(cell for each in geometric for cell in ("", each))])
    return "\n## Against the published method\n\nMean regret with the paper's five experts.\n\n" + markdown_table(
        header, rows
    )


def _geometric_mean_of_means(samples: list[Array]) -> Array:
    return np.exp(np.mean([np.log(sample.mean(-1)) for sample in samples], axis=0))


def _draw(overall: dict[tuple[str, str], Estimate], tasks: int, stem: Path) -> list[Path]:
    kinds = [kind for kind in KINDS if any(key[0] == kind for key in overall)]
    if not kinds:
        return []
    figure, axes = grid(len(kinds), 3, f"Regret on {tasks} tasks, as a share of the regret with no advice")
    for each, kind in zip(axes, kinds, strict=True):
        estimates = {
            method.replace(" single expert", "\nsingle"): value for (k, method), value in overall.items() if k == kind
        }
        draw_estimates(each, estimates, "Interquartile mean (lower is better)", f"{kind} advice")
        each.axvline(1, color=plots.GREY, linestyle="--", linewidth=1)
        each.set_xlim(0, 1.05 * max(1, *(high for _, _, high in overall.values())))
    plots.footnote(
        figure, "Whiskers are 95% bootstrap intervals over runs, within each task. The dashed line is no advice."
    )
    return save_both(figure, stem)
