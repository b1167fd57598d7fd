"""A comparison's picture: curves with bands, and effects with intervals."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from bayes_shaping.comparison.findings import Findings
from bayes_shaping.comparison.wording import ALL, NO_ADVICE, curve_label, headline, labelled_effects
from bayes_shaping.results import plots

LONGEST_LABEL = 20


def draw(found: Findings, on_screen: bool) -> Figure:
    figure, (curves, effects) = plots.panels(1, 2, headline(found), on_screen, width=5.8)
    curves.set_position((0.07, 0.18, 0.42, 0.7))
    effects.set_position((0.63, 0.18, 0.3, 0.7))  # with room for names on its left, and verdicts on its right
    styles = plots.styles(found.experts)
    _draw_curves(curves, found, styles)
    _draw_effects(effects, found, styles)
    fresh = f" The rows for what is kept are from {found.confirmation.seeds} fresh seeds." if found.confirmation else ""
    unfinished = " The comparison is not finished." if found.stopped == "unfinished" else ""
    note = f"Means of {found.seeds} seeds. Bands are ±1 standard error; bars are 95% intervals."
    plots.footnote(figure, note + fresh + unfinished)
    return figure


def _draw_curves(axes: Axes, found: Findings, styles: dict[str, Any]) -> None:
    drawn = []
    for curve in found.curves:
        label = curve_label(found, curve)
        if len(curve.experts) == 1 and label != ALL:
            style = {**styles.get(curve.experts[0], {}), "linewidth": 1.0}
            label = f"{_short(curve.experts[0])} alone"
        else:
            colour = "black" if curve.experts else "0.45"
            style = {"color": colour, "linestyle": {ALL: "-", NO_ADVICE: "--"}.get(label, ":"), "linewidth": 1.8}
        line = plots.draw_band(axes, curve.at, np.array(curve.mean), np.array(curve.error), **style)
        drawn.append((line, label))
    plots.label_axes(axes, found.axis, 1, plots.SCORE_LABELS["test_return"], "")
    axes.legend(*zip(*drawn, strict=True), fontsize=8, framealpha=0.85)


def _draw_effects(axes: Axes, found: Findings, styles: dict[str, Any]) -> None:
    rows = labelled_effects(found, plots.MOST_EXPERTS)
    for y, (label, effect) in enumerate(rows):
        colour = styles[label]["color"] if y and found.experts.get(label) is effect else "black"
        axes.plot([effect.low, effect.high], [y, y], color=colour, linewidth=2)
        axes.plot(effect.effect, y, "o", color=colour, markerfacecolor="white" if effect.verdict == "unclear" else None)
        axes.text(1.02, y, effect.verdict, transform=axes.get_yaxis_transform(), va="center", size=9)
    axes.axvline(0, color="0.45", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [_short(label) for label, _ in rows], size=9)
    top = f" (largest {plots.MOST_EXPERTS} of {len(found.experts)})" if len(found.experts) > plots.MOST_EXPERTS else ""
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"Change in mean test return{top}")
    axes.xaxis.set_major_locator(MaxNLocator(6))


def _short(name: str) -> str:
    return plots.plain(name if len(name) <= LONGEST_LABEL else name[: LONGEST_LABEL - 1] + "…")
