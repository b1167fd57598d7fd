"""A folder holds a job, a sweep or a comparison, and never two of them."""

from pathlib import Path
from typing import Literal

from bayes_shaping.errors import InputError

_SIGNS = {
    "job": ("summary.json", "episodes.csv", "checkpoint/job.json"),
    "sweep": ("sweep-*.json",),
    "comparison": ("rounds.json", "comparison.json"),
}


def refuse_other_kinds(directory: Path, kind: Literal["job", "sweep", "comparison"]) -> None:
    for other, patterns in _SIGNS.items():
        if other != kind and any(any(directory.glob(pattern)) for pattern in patterns):
            raise InputError(f"{directory} already holds a {other}, so it cannot hold a {kind}. Choose another folder.")
