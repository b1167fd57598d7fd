"""Figures of many panels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayes_shaping.experiments.intervals import Estimate
from bayes_shaping.results.plots import SKY, panels, plain, save


def grid(count: int, columns: int, title: str, width: float = 4.6) -> tuple[Figure, Any]:
    """`count` panels, in rows of at most `columns`."""
    figure, axes = panels(-(-count // columns), min(count, columns), title, width=width)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def shared_legend(figure: Figure, axes: Axes, names: list[str]) -> None:
    """One legend for all the panels, in a strip that is added to the right of them."""
    _add_strip(figure, names)
    figure.legend(axes.lines, map(plain, names), loc="center right", frameon=False, fontsize=9)


def move_legends_aside(figure: Figure) -> None:
    """Where each row of panels has one set of lines, keep one legend for the row, in a strip to its right."""
    legends = {each: legend for each in figure.axes if (legend := each.get_legend())}
    names = {each: [text.get_text() for text in legend.texts] for each, legend in legends.items()}
    rows = {each.get_position().y0: each for each in legends}
    if not rows or any(names[each] != names[rows[each.get_position().y0]] for each in legends):
        return
    _add_strip(figure, [name for row in names.values() for name in row])
    for legend in legends.values():
        legend.remove()
    for each in rows.values():
        place: Any = {"loc": "center right", "bbox_to_anchor": (1, each.get_position().intervaly.mean())}
        figure.legend(each.lines[: len(names[each])], names[each], frameon=False, fontsize=9, **place)


def _add_strip(figure: Figure, names: list[str]) -> None:
    wide = figure.get_figwidth()
    wider = wide + 0.6 + 0.075 * max(map(len, names))
    figure.set_figwidth(wider)
    for each in figure.axes:
        box = each.get_position()
        each.set_position((box.x0 * wide / wider, box.y0, box.width * wide / wider, box.height))


def draw_estimates(axes: Axes, estimates: Mapping[str, Estimate], label: str, title: str = "") -> None:
    """A bar for each value, with whiskers for its interval."""
    value, low, high = np.array(list(estimates.values())).T
    errors = np.maximum([value - low, high - value], 0)
    axes.barh([plain(name) for name in estimates], value, xerr=errors, color=SKY, height=0.65, capsize=2)
    axes.invert_yaxis()
    axes.tick_params(axis="y", labelsize=8.5)
    axes.set_xlabel(label)
    axes.set_title(plain(title), size=10.5)


def save_both(figure: Figure, stem: Path) -> list[Path]:
    return save(figure, stem.with_suffix(".png"), stem.with_suffix(".pdf"))
