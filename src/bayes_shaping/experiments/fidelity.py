"""Sets our curves beside the published ones."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping.experiments.base import markdown_table
from bayes_shaping.experiments.panels import grid, move_legends_aside
from bayes_shaping.persistence import storage
from bayes_shaping.results import console, plots
from bayes_shaping.results.result import Result
from bayes_shaping.results.statistics import mean_and_error
from bayes_shaping.settings.config import PACKAGE

Cells = dict[tuple[str, str], dict[str, Result]]  # by domain and learner, then by expert
ALL = "all five"
LEARNERS = {"q": "Q-learning", "sarsa": "SARSA", "dqn": "DQN"}
WEIGHT_EPISODES = (10, 50, 99)
WEIGHT_TOLERANCE = 0.05
RULES = """A curve agrees when its mean over all episodes is within 4% of the published mean, or within twice the
published mean band, whichever is wider. A weight panel agrees when every weight at episodes 10, 50 and 99 is within
0.05. The published numbers are those of Gimelfarb, Sanner and Lee (2018).
"""
THEIR_CODE = """
## Gridworld DQN, against the authors' code

The authors' released code does not give their published curves for this panel. It was run unchanged at its commit
541c8bb, with a small stand-in for the Keras model, for 20 runs of 125 episodes; `good` and `rand` were not run. Ours
agrees with it when the means are within twice the standard error of their difference.

"""
UNMATCHED = "gridworld", "dqn"


@functools.cache
def _table(name: str) -> Any:
    import pandas as pd

    return pd.read_csv(PACKAGE / "data" / "published" / f"{name}.csv").groupby(["domain", "learner", "expert"])


def published(name: str, domain: str, learner: str, expert: str) -> Any:
    return _table(name).get_group((domain, learner, "bmc" if expert == ALL else expert))


def compare_curve(result: Result, domain: str, learner: str, expert: str) -> tuple[float, float, bool]:
    """The published mean, the tolerance, and whether ours agrees."""
    theirs = published("learning_curves", domain, learner, expert)
    ours = result.curves()
    mean = float(theirs["steps"].to_numpy().mean())
    tolerance = max(0.04 * mean, 2 * float(theirs["band"].to_numpy().mean()))
    return mean, tolerance, ours.shape[1] == len(theirs) and abs(ours.mean() - mean) <= tolerance


def weight_gap(result: Result, domain: str, learner: str) -> tuple[float, str]:
    """The largest difference from a published weight, and where it is."""
    gaps = []
    for name in result.summary["experts"]:
        theirs = published("posterior_weights", domain, learner, name)["weight"].to_numpy()
        ours = result.curves(f"weight_{name}").mean(0)
        for episode in WEIGHT_EPISODES:
            gap = abs(ours[episode - 1] - theirs[episode - 1]) if episode <= len(ours) else np.inf
            gaps.append((float(gap), f"{name} at episode {episode}"))
    return max(gaps)


def compare_with_code(result: Result, expert: str) -> list[str]:
    """The mean that the authors' code gives for gridworld DQN, and whether ours agrees."""
    if (*UNMATCHED, "bmc" if expert == ALL else expert) not in _table("authors_code").groups:
        return ["", ""]
    theirs = published("authors_code", *UNMATCHED, expert).iloc[0]
    (mean, error) = mean_and_error(result.curves().mean(1))
    agrees = abs(mean - theirs["steps"]) <= 2 * np.hypot(error, theirs["error"])
    return [f"{theirs['steps']} ± {theirs['error']}", _word(agrees)]


def _word(agrees: bool) -> str:
    return "yes" if agrees else "**no**"


def report(cells: Cells, protocol: str, stem: Path) -> list[Path]:
    curves = []
    unmatched = []
    weights = []
    for (domain, learner), results in cells.items():
        for expert, result in results.items():
            mean, tolerance, agrees = compare_curve(result, domain, learner, expert)
            ours = console.estimate(result.curves().mean(1))
            row = [expert, str(result.summary["runs"]), ours, f"{mean:.1f}", f"{tolerance:.1f}", _word(agrees)]
            if (domain, learner) == UNMATCHED:
                unmatched.append(row + compare_with_code(result, expert))
            else:
                curves.append([domain, learner, *row])
        if ALL in results:
            gap, where = weight_gap(results[ALL], domain, learner)
            weights.append([domain, learner, f"{gap:.3f}", where, _word(gap <= WEIGHT_TOLERANCE)])
    verdict = (
        f"{_count(curves)} curves outside gridworld DQN, and {_count(weights)} weight panels, "
        "agree with the published ones."
    )
    if unmatched:
        verdict += (
            f" Of gridworld DQN's curves, {_count(unmatched, -3)} agree with the published ones, "
            f"and {_count(unmatched)} with the authors' code."
        )
    print(verdict)
    pictures = _overlays(cells, stem)
    header = ["Expert", "Runs", "Ours", "Published", "Tolerance", "Agrees"]
    text = [
        f"# Fidelity under protocol={protocol}\n\n{verdict}\n\n{RULES}",
        "\n## Curves\n\nMean test steps over the whole curve; ours is ± one standard error over runs.\n\n",
        markdown_table(["Domain", "Learner", *header], curves),
        THEIR_CODE + markdown_table([*header, "Their code", "Agrees"], unmatched) if unmatched else "",
        "\n## Weights\n\n" + markdown_table(["Domain", "Learner", "Largest gap", "Where", "Agrees"], weights),
        *(f"\n![Ours beside the published]({path.name})\n" for path in pictures),
    ]
    return [storage.write_text(stem.with_suffix(".md"), "".join(text)), *pictures]


def _count(rows: list[list[str]], column: int = -1) -> str:
    return f"{sum(row[column] == 'yes' for row in rows)} of {sum(row[column] != '' for row in rows)}"


def _overlays(cells: Cells, stem: Path) -> list[Path]:
    figure, axes = grid(len(cells), 3, "Test steps: ours (solid) and published (dotted)")
    for each, ((domain, learner), results) in zip(axes, cells.items(), strict=True):
        curves = {name: result.curves() for name, result in results.items()}
        plots.draw_curves(each, curves, "Steps", f"{domain}, {LEARNERS[learner]}")
        for name, style in plots.styles(results).items():
            theirs = published("learning_curves", domain, learner, name)
            each.plot(theirs["episode"], theirs["steps"], ":", color=style["color"], linewidth=1.1)
    plots.footnote(figure, "Bands are ±1 standard error of our runs.")
    move_legends_aside(figure)
    written = plots.save(figure, stem.with_name(f"{stem.name}-curves.png"))
    if combined := {cell: results[ALL] for cell, results in cells.items() if ALL in results}:
        figure, axes = grid(len(combined), 3, "Weights: ours (solid) and published (dotted)")
        for each, ((domain, learner), result) in zip(axes, combined.items(), strict=True):
            plots.draw_weights(each, result, f"{domain}, {LEARNERS[learner]}", WEIGHT_EPISODES[-1])
            for name, style in plots.styles(result.summary["experts"]).items():
                theirs = published("posterior_weights", domain, learner, name)
                each.plot(theirs["episode"], theirs["weight"], ":", color=style["color"], linewidth=1.6)
        plots.footnote(figure, "Bands are ±1 standard error of our runs.")
        move_legends_aside(figure)
        written += plots.save(figure, stem.with_name(f"{stem.name}-weights.png"))
    return written
