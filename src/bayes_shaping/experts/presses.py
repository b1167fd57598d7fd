"""Key presses as advice, and the log that keeps them."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import LONGEST_DELAY, ActionAdvice, RatingFunction
from bayes_shaping.experts.base import Expert, Problem
from bayes_shaping.persistence import storage
from bayes_shaping.settings.base import NonNegative, Positive

_FIELDS = ("step", "value", "nearest", "farthest")


class LogHeader(storage.Stored):
    half_life: Positive


class Pressing(Expert):
    # People react 0.2 to 0.8 seconds late, as Knox and Stone (2009) assume.
    delay: tuple[NonNegative, NonNegative] = (0.2, 0.8)
    half_life: Positive = 15.0  # episodes


def lags(delay: tuple[float, float], steps_per_second: float) -> tuple[int, int]:
    """The nearest and the farthest step back that a press can be about."""
    nearest, farthest = (min(round(seconds * steps_per_second), LONGEST_DELAY) for seconds in sorted(delay))
    return nearest, farthest


@part
class Presses(RatingFunction):
    """Gives the sum of the presses made at each step of training."""

    rows: Array  # _FIELDS, in order of step
    lags: Array  # of the last press
    step: int = variable(0)
    row: int = variable(0)

    def rate(self, observation: Array, action: int) -> float:
        total = 0.0
        while self.row < len(self.rows) and self.rows[self.row, 0] == self.step:
            total += self.rows[self.row, 1]
            self.lags[0] = self.rows[self.row, 2]
            self.lags[1] = self.rows[self.row, 3]
            self.row += 1
        self.step += 1
        return total


class PressLog:
    """A line of JSON for each press, on disk before the press has any effect."""

    def __init__(self, path: Path, about: dict[str, Any]) -> None:
        """A log that is already there is continued, and `earlier` holds its presses."""
        self.earlier = read_log(path)[1] if path.exists() else np.zeros((0, 4))
        whole_lines = path.read_bytes().rfind(b"\n") + 1 if path.exists() else 0
        self.file = path.open("a", encoding="utf-8")
        self.file.truncate(whole_lines)
        if not whole_lines:
            self._write({"format_version": LogHeader.version, **about})

    def add(self, step: int, value: float, nearest: int, farthest: int) -> None:
        self._write(dict(zip(_FIELDS, (step, value, nearest, farthest), strict=True)))

    def _write(self, line: dict[str, Any]) -> None:
        self.file.write(json.dumps(line) + "\n")
        self.file.flush()
        os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()


def read_log(path: Path) -> tuple[LogHeader, Array]:
    limits.check_file(path, limit=limits.DEMONSTRATION_BYTES)
    first, *lines = path.read_bytes().splitlines(keepends=True) or [b""]
    about = LogHeader.parse(first, path)
    rows = [[-1.0] * 4]
    for number, line in enumerate(lines, 2):
        try:
            content = json.loads(line) if line.strip() else None
        except (ValueError, RecursionError) as error:
            if not line.endswith(b"\n"):
                break  # a crash cut the last press short, before it took effect
            raise storage.damaged(f"{path}, line {number}", error) from error
        if content is not None:
            rows.append(_press(content, rows[-1][0], f"{path}, line {number}"))
    return about, np.array(rows[1:], float).reshape(-1, 4)


def _press(content: Any, earliest: float, where: str) -> list[float]:
    try:
        step, value, nearest, farthest = (float(content[name]) for name in _FIELDS)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{where} is not a press: {error!r}") from error
    if not (
        step.is_integer()
        and step >= max(earliest, 0)
        and 0 <= nearest <= farthest <= LONGEST_DELAY
        and math.isfinite(value)
    ):
        raise InputError(f"{where} is out of order, or holds an impossible value.")
    return [step, value, nearest, farthest]


class Replayed(Expert):
    """The presses of a log, at the steps at which they were made."""

    presses: str | Path

    def build(self, problem: Problem) -> ActionAdvice:
        about, rows = read_log(Path(self.presses))
        return ActionAdvice(
            "feedback", lambda context, candidates, rng: Presses(rows, np.zeros(2, np.int64)), half_life=about.half_life
        )

    def data_files(self) -> list[Path]:
        return [Path(self.presses)]
