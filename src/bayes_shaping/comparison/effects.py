"""From the scores of subsets to verdicts, and to the subset that is worth keeping."""

from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.optimize import isotonic_regression

from bayes_shaping.arrays import Array
from bayes_shaping.comparison.design import NONE, Pair, Subset, pairs
from bayes_shaping.comparison.intervals import paired_interval
from bayes_shaping.comparison.scores import Sample, Scores, seeds_in

NEARLY = 0.95  # of the climb to the final score; a noisy curve crosses its own plateau at a random time
SEEDS_TO_DISMISS = 16  # before an effect can be called too small to pursue


class Estimate(BaseModel, frozen=True, allow_inf_nan=False):
    """A change in test return, with its 95% interval. A positive one is good."""

    effect: float
    low: float
    high: float

    @property
    def verdict(self) -> Literal["helps", "harms", "unclear"]:
        return "helps" if self.low > 0 else "harms" if self.high < 0 else "unclear"


class Effect(Estimate, frozen=True):
    """The change in mean test return over the whole of training, and what else changed."""

    final: Estimate  # over the last tenth of training
    target: float | None  # nearly the final score without the advice; None if that is no better than the first
    steps_saved: float | None  # to reach the target; None if there is none, or it is never reached with the advice
    identical: bool  # no seed's score changed at all
    negligible: bool  # the interval is within the tolerance of 0

    @property
    def is_settled(self) -> bool:
        return self.verdict != "unclear" or self.negligible

    @property
    def is_idle(self) -> bool:
        return self.identical or (self.negligible and self.verdict == "unclear")


def measure(sample: Sample, compared: list[Pair], tolerance: float = 0.0) -> Effect:
    """`tolerance` is a share of how far the mean curves range."""
    advised, unadvised = (Scores.averaged(sample[subset] for subset in side) for side in zip(*compared, strict=True))
    whole = _estimate(advised.mean, unadvised.mean)
    identical = all(np.array_equal(sample[one].mean, sample[other].mean) for one, other in compared)
    small = max(-whole.low, whole.high) < tolerance * np.ptp([advised.curve.mean(0), unadvised.curve.mean(0)])
    target = _target(unadvised)
    sooner = _steps_to(target, advised)
    later = _steps_to(target, unadvised)
    return Effect(
        **whole.model_dump(),
        final=_estimate(advised.final, unadvised.final),
        target=target,
        steps_saved=None if sooner is None or later is None else later - sooner,
        identical=identical,
        negligible=bool(identical or small) and seeds_in(sample) >= SEEDS_TO_DISMISS,
    )


def measure_all(sample: Sample, names: list[str], tolerance: float) -> tuple[Effect, dict[str, Effect]]:
    """All the advice against none, and the effect of adding each expert."""
    overall = measure(sample, [(frozenset(names), NONE)], tolerance)
    return overall, {name: measure(sample, pairs(name, list(sample)), tolerance) for name in names}


def worth_keeping(sample: Sample, overall: Effect, experts: dict[str, Effect]) -> Subset:
    """The experts that help, or the part of them that did best. The choice is still to be tested on fresh seeds."""
    idle = {name for name, effect in experts.items() if effect.is_idle}
    kept = frozenset(name for name, effect in experts.items() if effect.verdict == "helps")
    if not kept and overall.verdict == "helps":  # the credit is not yet shared out
        kept = frozenset(name for name, effect in experts.items() if effect.verdict != "harms") - idle
    if kept not in sample:
        return kept

    def merit(subset: Subset) -> tuple[float, int]:
        return sample[subset].mean.mean(), -len(subset)

    # Experts that help on average may do better apart. Advice that was not shown to help needs a clear lead.
    kept = max((subset for subset in sample if subset <= kept), key=merit)
    best = max(sample, key=merit)
    return best - idle if _estimate(sample[best].mean, sample[kept].mean).verdict == "helps" else kept


def _estimate(advised: Array, unadvised: Array) -> Estimate:
    effect, low, high = paired_interval(advised, unadvised)
    return Estimate(effect=effect, low=low, high=high)


def _rising(scores: Scores) -> Array:
    """The nearest curve to the mean that never falls, so that a lucky test does not count as having learned."""
    return isotonic_regression(scores.curve.mean(0)).x


def _target(unadvised: Scores) -> float | None:
    first = _rising(unadvised)[0]
    final = unadvised.final.mean()
    return float(first + NEARLY * (final - first)) if final > first else None


def _steps_to(target: float | None, scores: Scores) -> float | None:
    if target is None:
        return None
    reached = np.flatnonzero(_rising(scores) >= target)
    return float(scores.steps[:, reached[0]].mean()) if len(reached) else None
