"""Learning curves and weights, in one style."""

import itertools
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from bayes_shaping.arrays import Array
from bayes_shaping.persistence import storage
from bayes_shaping.results.events import moments
from bayes_shaping.results.statistics import mean_and_error

if TYPE_CHECKING:
    from bayes_shaping.results.result import Result

# Okabe and Ito's palette, which people with colour blindness can tell apart, and two of Paul Tol's.
BLUE, GREEN, GREY, ORANGE = "#0072b2", "#009e73", "#8c8c8c", "#e69f00"
RED, PINK, SKY = "#d55e00", "#cc79a7", "#56b4e9"
PALETTE = (BLUE, GREEN, ORANGE, RED, PINK, SKY, "#332288", "#999933")
FIXED_COLOURS = {"opt": BLUE, "net": BLUE, "good": GREEN, "guess": GREEN, "rand": ORANGE, "neg": RED}
FIXED_COLOURS |= {"zero": GREY, "no advice": GREY, "all five": "black", "together": "black"}
SCORE_LABELS = {"test_steps": "Steps in the test episode", "test_return": "Return of the test episode"}
SCORE_LABELS |= {"train_return": "Return of the training episode"}
MOST_DRAWN, MOST_EXPERTS = 500, 12
RACE_POINTS = 50


def plain(text: str) -> str:
    """Text that matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour for each name: the same one everywhere for the built-in experts."""
    names = list(names)
    taken = {FIXED_COLOURS[name] for name in names if name in FIXED_COLOURS}
    free = [(line, colour) for line in ("-", "--", ":") for colour in PALETTE if colour not in taken or line != "-"]
    others = itertools.cycle(free)
    chosen = {name: ("-", FIXED_COLOURS[name]) if name in FIXED_COLOURS else next(others) for name in names}
    return {name: {"linestyle": line, "color": colour} for name, (line, colour) in chosen.items()}


def panels(rows: int, columns: int, title: str, on_screen: bool = False, width: float = 4.6) -> tuple[Figure, Any]:
    """A figure with its axes in a flat list. Margins are fixed, because a layout engine doubles the time."""
    wide = width * columns + 0.3
    high = 3.6 * rows + 0.55
    if on_screen:
        from matplotlib import pyplot

    figure = (pyplot.figure if on_screen else Figure)(figsize=(wide, high), dpi=110)
    margins = {"left": 0.8 / wide, "right": 1 - 0.2 / wide, "top": 1 - 0.75 / high, "bottom": 0.75 / high}
    axes = figure.subplots(rows, columns, squeeze=False, gridspec_kw={**margins, "wspace": 1.1 / width, "hspace": 0.38})
    figure.suptitle(plain(textwrap.shorten(title, int(wide * 11), placeholder="…")), y=1 - 0.1 / high)
    for each in axes.flat:
        each.spines[["top", "right"]].set_visible(False)
        each.grid(color="0.93")
        each.set_axisbelow(True)
    return figure, list(axes.flat)


def footnote(figure: Figure, text: str) -> None:
    figure.text(0.5, 0.06 / figure.get_figheight(), plain(text), ha="center", va="bottom", size=8.5, color="0.35")


def band_note(runs: int) -> str:
    return f"Lines are means of {runs} runs; bands are ±1 standard error." if runs > 1 else "One run."


def draw_band(axes: Axes, x: Any, mean: Array, error: Array, linewidth: float = 1.3, **style: Any) -> Any:
    """Returns the line of the mean."""
    (line,) = axes.plot(x, mean, linewidth=linewidth, marker="o" if len(x) == 1 else "", **style)
    if error.any():
        axes.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.22, linewidth=0)
    return line


def draw_curves(
    axes: Axes,
    curves: Mapping[str, Array],
    label: str,
    title: str = "",
    legend: bool = True,
    style: Any = None,
    block: int = 1,
    axis: tuple[str, float] = ("episode", 1),
) -> None:
    """`curves` holds [run, episode] arrays by name. Long ones are averaged in blocks of episodes."""
    episodes = max(values.shape[1] for values in curves.values())
    block = max(block, 1 if episodes <= MOST_DRAWN else -(-episodes // 200))
    style = style or styles(curves)
    lines = []
    for name, values in curves.items():
        starts = np.arange(0, values.shape[1], block)
        sizes = np.diff(starts, append=values.shape[1])
        mean, error = mean_and_error(np.add.reduceat(values, starts, axis=1) / sizes)
        x = axis[1] * (starts + (sizes + 1) / 2)
        lines.append(draw_band(axes, x, mean, error, **style[name]))
    label_axes(axes, axis[0], block, label, title)
    if legend:
        names = [plain(textwrap.fill(name, 48)) for name in curves]
        axes.legend(lines, names, fontsize=8, framealpha=0.85, ncols=1 + (len(lines) > 8))


def label_axes(axes: Axes, unit: str, block: int, label: str, title: str) -> None:
    counted = "Steps of training" if unit == "step" else "Episode" if block == 1 else f"Episode (means of {block})"
    axes.set(xlabel=counted, ylabel=label)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 2.5, 5, 10]))
    axes.set_title(plain(title), size=10.5, y=1.0)


def draw_weights(
    axes: Axes,
    result: "Result",
    title: str = "",
    episodes: int | None = None,
    kind: str = "weight",
    legend: bool = True,
) -> None:
    names = result.summary["experts"]
    heaviest = set(
        sorted(names, key=lambda name: result.summary["final"][f"weight_{name}"], reverse=True)[:MOST_EXPERTS]
    )
    curves = {
        name: result.curves(f"{kind}_{name}")[:, :episodes]
        for name in names
        if name in heaviest and f"{kind}_{name}" in result.columns
    }
    if not curves:
        return
    label = {"weight": "Posterior weight", "trust": "Trust"}[kind]
    draw_curves(
        axes,
        curves,
        label + (f" (top {MOST_EXPERTS} of {len(names)})" if len(names) > MOST_EXPERTS else ""),
        title,
        legend,
        style=styles(names),
        axis=result.axis,
    )
    axes.set_ylim(-0.03, 1.03)


def draw_regions(axes: Axes, result: "Result", title: str = "Who is trusted where") -> None:
    """The experts' colours, mixed by their last weights over the runs. White is where no advice is followed."""
    maps = result.summary["regions"]
    names = result.summary["experts"]
    names = [name for name in names if f"scale_{name}" in result.columns]  # the potentials
    ranges = maps[0]["ranges"]
    used = [each.get("dimension") for each in maps]
    across, up = [*sorted(ranges, key=used.count, reverse=True), None][:2]
    spans = {across: ranges[across], up: ranges.get(up, [0, 1])}
    places = dict(zip(spans, np.meshgrid(*(np.linspace(low, high, 120) for low, high in spans.values())), strict=True))
    weights = np.zeros((120, 120, len(names)))
    for each in maps:
        above = (places[each["dimension"]] > each["at"])[..., None] if each.get("dimension", "") in places else 0.5
        weights += (above * np.array(each["above"]) + (1 - above) * np.array(each["below"])) / len(maps)
    colours = np.array([to_rgb(style["color"]) for style in styles(names).values()])
    image = np.clip(1 - weights @ (1 - colours), 0, 1)
    axes.imshow(image, origin="lower", aspect="auto", extent=(*spans[across], *spans[up]))
    axes.set(xlabel=f"Dimension {across}", ylabel=f"Dimension {up}" if up else "")
    axes.set_title(plain(title), size=10.5)
    axes.yaxis.set_visible(up is not None)
    axes.grid(visible=False)
    shown = [k for k in np.argsort(-weights.max((0, 1)))[:6] if weights[..., k].max() > 0.05]
    axes.legend(
        [Patch(color=colours[k]) for k in shown], [plain(names[k]) for k in shown], fontsize=8, loc="upper right"
    )


def draw_race(axes: Axes, result: "Result") -> None:
    """Both policies' returns. Under them, each run's events have a row of their own."""
    for name, colour in (("control", GREY), ("advised", BLUE)):
        returns = np.ma.masked_invalid(result.returns_of(name == "advised"))
        blocks = np.array_split(np.arange(returns.shape[1]), min(RACE_POINTS, returns.shape[1]))
        means = np.array([returns[:, block].mean() if returns[:, block].count() else np.nan for block in blocks])
        x = result.axis[1] * np.array([block.mean() + 1 for block in blocks])
        known = ~np.isnan(means)
        axes.plot(x[known], means[known], color=colour, linewidth=1.3, marker=".", markersize=3, label=name)
    low, high = axes.get_ylim()
    seeds = sorted({row.seed for row in result.event_rows})
    heights = dict(zip(seeds, low - (high - low) * np.linspace(0.02, 0.16, len(seeds)), strict=True))
    for event, marker, colour in (("won", "^", GREEN), ("undone", "v", RED), ("faded", "s", "black")):
        if found := moments(result.event_rows, event):
            places = [(result.point_at(seed, step), heights[seed]) for seed, step in found]
            axes.plot(*zip(*places, strict=True), marker, color=colour, markersize=4, label=event)
    label_axes(axes, result.axis[0], 1, SCORE_LABELS["train_return"], "The race")
    axes.legend(fontsize=8, framealpha=0.85)


def job_figure(result: "Result", on_screen: bool) -> Figure:
    summary = result.summary
    kinds = [kind for kind in ("weight", "trust") if any(name.startswith(f"{kind}_") for name in result.columns)]
    condition = summary["condition"]
    title = f"{condition['learner']} on {condition['domain']}" + (
        f", posterior {condition['posterior']}" if kinds else ""
    )
    has_race = "advised" in result.columns
    count = 1 + len(kinds) + ("regions" in summary) + has_race
    figure, axes = panels(*((2, 2) if count == 4 else (1, count)), title, on_screen, width=5.2)
    if has_race:
        draw_race(axes.pop(1), result)
    curve = {"test": result.curves()}
    label = SCORE_LABELS[summary["score"]]
    style = {"test": {"color": "black"}}
    draw_curves(axes[0], curve, label, "The leader" if has_race else "", False, style, axis=result.axis)
    for each, kind in zip(axes[1:], kinds, strict=False):
        draw_weights(each, result, kind=kind)
    if "regions" in summary:
        draw_regions(axes[-1], result)
    note = band_note(len(curve["test"])) + (" Each run has a row of marks for its events." if has_race else "")
    footnote(figure, note + ("" if summary["complete"] else " The job did not finish."))
    return figure


def save(figure: Figure, *paths: Path) -> list[Path]:
    for path in paths:
        with storage.replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:] or "png")
    return list(paths)
