"""The procedure: train until the verdicts are settled, choose a subset, and test it on fresh seeds."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from bayes_shaping.comparison import design
from bayes_shaping.comparison.design import NONE, Subset
from bayes_shaping.comparison.effects import Effect, measure, measure_all, worth_keeping
from bayes_shaping.comparison.findings import Confirmation, Stopped
from bayes_shaping.comparison.intervals import FEWEST_SEEDS
from bayes_shaping.comparison.rounds import Rounds
from bayes_shaping.comparison.scores import Sample, seeds_in

FRESH = 1_000_000  # added to the seeds of the confirmation; more than any job has
MEASURING = "measuring"


@dataclass
class Analysis:
    """What is known after a look."""

    sample: Sample
    overall: Effect
    experts: dict[str, Effect]
    keep: Subset
    stopped: Stopped = "unfinished"
    confirmation: Confirmation | None = None
    fresh: Sample = field(default_factory=dict)

    def unsettled(self) -> int:
        return sum(not effect.is_settled for effect in (self.overall, *self.experts.values()))

    def to_confirm(self) -> list[Subset]:
        """With nothing to keep and no harm found, there is no claim to test."""
        has_claim = self.keep or self.overall.verdict == "harms"
        return list(dict.fromkeys([self.keep, NONE, frozenset(self.experts)])) if has_claim else []


def conduct(
    names: list[str], seed: int, rounds: Rounds, on_look: Callable[[Analysis], None] = lambda _: None
) -> Analysis:
    for sample in rounds.samples(MEASURING, design.subsets(names), seed):
        overall, experts = measure_all(sample, names, rounds.budget.tolerance)
        study = Analysis(sample, overall, experts, worth_keeping(sample, overall, experts))
        on_look(study)
        if not study.unsettled():
            break
        rounds.runs_to_follow = FEWEST_SEEDS * len(study.to_confirm())
    rounds.runs_to_follow = 0
    if study.to_confirm():
        _confirm(study, seed + FRESH, rounds)
    if not study.unsettled():
        study.stopped = "settled"
    else:
        study.stopped = "runs" if seeds_in(study.sample) == rounds.budget.runs else "minutes"
    return study


def _confirm(study: Analysis, first_seed: int, rounds: Rounds) -> None:
    keep = study.keep
    everyone = frozenset(study.experts)
    tolerance = rounds.budget.tolerance
    for fresh in rounds.samples(f"confirming {json.dumps(sorted(keep))}", study.to_confirm(), first_seed):
        study.fresh = fresh
        study.confirmation = Confirmation(
            first_seed=first_seed,
            seeds=seeds_in(fresh),
            against_none=measure(fresh, [(keep, NONE)], tolerance) if keep else None,
            against_all=measure(fresh, [(keep, everyone)], tolerance) if keep != everyone else None,
        )
        if study.confirmation.claim.is_settled:
            return
