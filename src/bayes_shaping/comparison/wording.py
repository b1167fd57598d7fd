"""A comparison in plain words."""

import math

from bayes_shaping.comparison.effects import Effect, Estimate
from bayes_shaping.comparison.findings import Curve, Findings
from bayes_shaping.results.console import MOST_ROWS, duration, table_text

ALL, NO_ADVICE = "all the advice", "no advice"
AGAINST_NONE, AGAINST_ALL = "kept, against none", "kept, against all"
HEADER = ("advice", "verdict", "mean test return", "final score", "steps saved")
ENDINGS = {
    "settled": "Every verdict was settled",
    "runs": "The budget of runs was spent",
    "minutes": "The time allowed no further round",
    "unfinished": "It is not finished. It stands",
}


def labelled_effects(found: Findings, most: int | None = None) -> list[tuple[str, Effect]]:
    """All the advice, each expert, and the confirmation. Of too many experts, those with the largest effects."""
    shown = set(sorted(found.experts, key=lambda name: -abs(found.experts[name].effect))[:most])
    rows = [(ALL, found.overall), *((_label(name), effect) for name, effect in found.experts.items() if name in shown)]
    if (fresh := found.confirmation) and fresh.against_none:
        rows.append((AGAINST_NONE, fresh.against_none))
    if fresh and fresh.against_all:
        rows.append((AGAINST_ALL, fresh.against_all))
    return rows


def _label(name: str) -> str:
    return f'"{name}"' if name.strip('"') in (ALL, AGAINST_NONE, AGAINST_ALL) else name


def curve_label(found: Findings, curve: Curve) -> str:
    if len(curve.experts) in (0, len(found.experts)):
        return ALL if curve.experts else NO_ADVICE
    return f"{curve.experts[0]} alone" if len(curve.experts) == 1 else "kept"


def report(found: Findings) -> str:
    rows = [
        [label, effect.verdict, interval(effect), interval(effect.final), _steps(effect)]
        for label, effect in labelled_effects(found, MOST_ROWS)
    ]
    lines = [headline(found), "", table_text(HEADER, rows), *_legend(found), "", *_remarks(found), _choice(found)]
    return "\n".join([*lines, f"  {found.command}"] if found.command else lines)


def headline(found: Findings) -> str:
    where = f"{found.condition.learner} on {found.condition.domain}"
    if found.overall.verdict == "unclear":
        return f"It is unclear whether the advice helps {where}."
    return f"The advice {found.overall.verdict} {where}."


def interval(estimate: Estimate) -> str:
    """To two digits of the interval's half-width, or as many more as show on which side of 0 its ends lie."""
    sizes = [(estimate.high - estimate.low) / 2, 10 * abs(estimate.low), 10 * abs(estimate.high)]
    if not sizes[0]:
        return f"{estimate.effect:.3g}"
    decimals = max(0, 1 - math.floor(math.log10(min(size for size in sizes if size))))
    form = f"+,.{decimals}f" if decimals <= 6 and sizes[0] < 1e9 else "+.2e"
    return f"{estimate.effect:{form}} [{estimate.low:{form}}, {estimate.high:{form}}]"


def _steps(effect: Effect) -> str:
    if effect.steps_saved is None:
        return "" if effect.target is None else "not reached"
    return f"{float(f'{effect.steps_saved:.2g}'):,.0f}"


def _legend(found: Findings) -> list[str]:
    lines = ["Each figure is the change that the advice makes; brackets hold 95% intervals."]
    if found.overall.target is not None:
        lines.append("Steps saved are those to reach nearly the final score without that advice.")
    if len(found.experts) > MOST_ROWS:
        lines.append(f"These are the {MOST_ROWS} largest effects of {len(found.experts):,}.")
    return lines


def _remarks(found: Findings) -> list[str]:
    size = f"{found.seeds} seeds of {found.subsets:,} subsets"
    lines = [f"{ENDINGS[found.stopped]} at {size}: {found.runs:,} runs in all, in {duration(found.seconds)}."]
    unclear = {name: effect for name, effect in found.experts.items() if effect.verdict == "unclear"}
    if len({value for curve in found.curves for value in curve.mean}) == 1:
        return [*lines, "Every test gave the same return, so there was nothing to compare. Try longer training."]
    if same := [name for name, effect in unclear.items() if effect.identical]:
        lines.append(f"No seed's score was changed by {_listed(same)}.")
    if small := [name for name, effect in unclear.items() if effect.negligible and not effect.identical]:
        lines.append(f"Any effect of {_listed(small)} is within the tolerance.")
    helpful = [name for name, effect in found.experts.items() if effect.verdict == "helps"]
    if spare := [name for name in helpful if name not in found.keep]:
        lines.append(f"Helpful on average, but not in the subset that did best: {_listed(spare)}.")
    if found.stopped in ("runs", "minutes"):
        lines.append(f"A larger `{found.stopped}` may settle what is unclear.")
    return lines


def _choice(found: Findings) -> str:
    choice = f"Keep {_listed(found.keep)}." if found.keep else "Keep none of it."
    if not (fresh := found.confirmation):
        if not found.keep and found.overall.verdict != "harms":
            what = "single expert" if found.overall.verdict == "helps" else "advice"
            return f"No {what} was shown to help, so there is none to keep."
        return f"{choice} This is not confirmed: there was no time for fresh seeds."
    rival = NO_ADVICE if found.keep else ALL
    outcome = {
        "helps": f"Confirmed: that beat {rival} on {fresh.seeds} fresh seeds.",
        "unclear": f"This is not confirmed: on {fresh.seeds} fresh seeds, it is unclear whether that beats {rival}.",
        "harms": f"But on {fresh.seeds} fresh seeds that did worse than {rival}, so do not rely on it.",
    }[fresh.claim.verdict]
    beaten = found.keep and fresh.against_all and fresh.against_all.verdict == "harms"
    return f"{choice} {outcome}" + (" All the advice together did better still." if beaten else "")


def _listed(names: list[str]) -> str:
    if len(names) > MOST_ROWS:
        return f"{', '.join(names[:MOST_ROWS])} and {len(names) - MOST_ROWS:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
