"""What happened to the advice: the rows of events.csv, and the same in a few lines."""

import collections
from pathlib import Path
from typing import NamedTuple

from bayes_shaping import limits
from bayes_shaping.persistence import storage
from bayes_shaping.persistence.tables import read_rows

MOST_NAMED = 8


class EventRow(NamedTuple):
    seed: int
    step: int
    event: str
    expert: str
    reason: str


def read_events(path: Path, count: int, experts: list[str]) -> list[EventRow]:
    if not count:
        return []
    limits.check_file(path)
    rows = [EventRow(*row) for row in read_rows(path, list(EventRow._fields), whole=("seed", "step"))]
    if len(rows) != count:
        raise storage.damaged(path, f"it should have {count:,} rows, one for each event and expert")
    names = {name.strip(): name for name in experts}  # cells are read without the spaces around them
    rows = [row._replace(expert=names.get(row.expert, row.expert)) for row in rows]
    return sorted(rows, key=lambda row: (row.seed, row.step))  # a spreadsheet may have sorted it


def moments(rows: list[EventRow], event: str) -> list[tuple[int, int]]:
    """The seed and step of each event of one kind, however many experts it concerned."""
    return sorted({(row.seed, row.step) for row in rows if row.event == event})


def story(rows: list[EventRow], runs: int) -> list[str]:
    if not rows:
        return []
    won, undone, faded = (moments(rows, event) for event in ("won", "undone", "faded"))
    over = f" in {runs} runs" if runs > 1 else ""
    lines = [
        f"Against a control that took no advice{over}, the advice won {_times(won)} and was undone {_times(undone)}."
    ]
    for event, title in (
        ("won", "In the wins"),
        ("undone", "Undone"),
        ("dropped", "Dropped, for predicting no reward"),
    ):
        counts = collections.Counter(row.expert for row in rows if row.event == event)
        named = [f"{name} ×{count}" for name, count in counts.most_common(MOST_NAMED)]
        if named:
            lines.append(f"  {title}: {', '.join(named)}{', …' if len(counts) > MOST_NAMED else ''}.")
    if faded:
        step = max(step for _, step in faded)
        lines.append(
            f"The advice had faded by step {step:,}. After that the leader learned from the task's reward alone."
        )
    return lines


def _times(events: list[tuple[int, int]]) -> str:
    return {1: "once", 2: "twice"}.get(len(events), f"{len(events)} times")
