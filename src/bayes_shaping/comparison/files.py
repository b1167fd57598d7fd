"""A comparison's folder."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bayes_shaping.comparison.design import JOBS
from bayes_shaping.comparison.findings import Findings
from bayes_shaping.comparison.rounds import Round
from bayes_shaping.comparison.study import FRESH, Analysis
from bayes_shaping.comparison.wording import labelled_effects
from bayes_shaping.errors import InputError
from bayes_shaping.persistence import storage
from bayes_shaping.persistence.tables import write_rows
from bayes_shaping.results.kinds import refuse_other_kinds
from bayes_shaping.results.result import job_folders, locked
from bayes_shaping.training.job import Job

ROUNDS, FINDINGS, EFFECTS, RUNS, PICTURE = "rounds.json", "comparison.json", "effects.csv", "runs.csv", "verdict.png"
EFFECT_COLUMNS = ("advice", "verdict", "effect", "low", "high", "final", "final_low", "final_high", "steps_saved")


class RoundLog(storage.Stored):
    """The format of rounds.json."""

    fingerprint: str
    rounds: list[Round]

    def write(self, directory: Path) -> None:
        storage.write_json(directory / ROUNDS, self.model_dump())


@contextlib.contextmanager
def claim_for_comparison(directory: Path, job: Job) -> Iterator[RoundLog]:
    """Lock the folder, and give the rounds that it holds. The budget is no part of the settings, and may grow."""
    fingerprint = job.model_copy(update={"runs": 1}).fingerprint()
    with locked(directory):
        refuse_other_kinds(directory, "comparison")
        log = RoundLog(format_version=RoundLog.version, fingerprint=fingerprint, rounds=[])
        if job_folders(directory) or (directory / FINDINGS).exists():
            earlier = RoundLog.read(directory / ROUNDS) if (directory / ROUNDS).exists() else None
            if earlier is None or earlier.fingerprint != fingerprint:
                raise InputError(
                    f"{directory} holds results of other settings or other code, which are never overwritten. "
                    "Choose another folder."
                )
            log = earlier
        try:
            yield log
        finally:
            if not job_folders(directory / JOBS):
                (directory / ROUNDS).unlink(missing_ok=True)


def write_findings(directory: Path, found: Findings) -> None:
    storage.write_json(directory / FINDINGS, found.model_dump())


def write_tables(directory: Path, found: Findings, study: Analysis, seed: int) -> None:
    write_rows(directory / EFFECTS, EFFECT_COLUMNS, effect_rows(found))
    labels = _labels(list(found.experts))
    rows = [
        ["+".join(label for name, label in labels.items() if name in subset), first + i, mean, final]
        for sample, first in ((study.sample, seed), (study.fresh, seed + FRESH))
        for subset, scores in sample.items()
        for i, (mean, final) in enumerate(zip(scores.mean.tolist(), scores.final.tolist(), strict=True))
    ]
    write_rows(directory / RUNS, ("experts", "seed", "mean_test_return", "final_test_return"), rows)


def _labels(names: list[str]) -> dict[str, str]:
    """Names are joined by `+`, so one that could be read as several others is put in quotes."""
    uses = Counter(piece for name in names for piece in set(name.split("+")))

    def is_ambiguous(name: str) -> bool:
        return '"' in name or ("+" in name and any(uses[piece] > 1 for piece in name.split("+")))

    return {name: json.dumps(name, ensure_ascii=False) if is_ambiguous(name) else name for name in names}


def effect_rows(found: Findings) -> list[list[Any]]:
    return [
        [label, e.verdict, e.effect, e.low, e.high, e.final.effect, e.final.low, e.final.high, e.steps_saved]
        for label, e in labelled_effects(found)
    ]
