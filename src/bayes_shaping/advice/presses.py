"""Key presses as advice, and the log that keeps them."""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np

from bayes_shaping import limits, storage
from bayes_shaping.advice.base import Advice, Rater
from bayes_shaping.advice.memory import LONGEST_DELAY
from bayes_shaping.compiler.parts import Array, part, variables
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Expert, Problem
from bayes_shaping.settings import NonNegative, Positive

FORMAT_VERSION = 1
_FIELDS = ("step", "value", "nearest", "farthest")


class Pressing(Expert):
    # People react 0.2 to 0.8 seconds late, as Knox and Stone (2009) assume.
    delay: tuple[NonNegative, NonNegative] = (0.2, 0.8)
    half_life: Positive = 15.0  # episodes


def lags(delay: tuple[float, float], steps_per_second: float) -> tuple[int, int]:
    """The nearest and the farthest step back that a press can be about."""
    nearest, farthest = (min(round(seconds * steps_per_second), LONGEST_DELAY) for seconds in sorted(delay))
    return nearest, farthest


@part
class Presses(Rater):
    """Gives the sum of the presses made at each step of training."""

    rows: Array  # _FIELDS, in order of step
    now: Any

    def rate(self, observation: Array, action: int) -> float:
        now, total = self.now, 0.0
        if action < 0:
            return self.rows[now.row - 1, 1 - action]
        while now.row < len(self.rows) and self.rows[now.row, 0] == now.step:
            total += self.rows[now.row, 1]
            now.row += 1
        now.step += 1
        return total


class Log:
    """A line of JSON for each press, on disk before the press has any effect."""

    def __init__(self, path: Path, about: dict[str, Any]) -> None:
        self.file = path.open("x", encoding="utf-8")
        self._write({"format_version": FORMAT_VERSION, **about})

    def add(self, step: int, value: float, nearest: int, farthest: int) -> None:
        self._write(dict(zip(_FIELDS, (step, value, nearest, farthest), strict=True)))

    def _write(self, line: dict[str, Any]) -> None:
        self.file.write(json.dumps(line) + "\n")
        self.file.flush()
        os.fsync(self.file.fileno())

    def close(self) -> None:
        self.file.close()


def read_log(path: Path) -> tuple[dict[str, Any], Array]:
    limits.check_file(path, limit=limits.DEMONSTRATION_BYTES)
    lines, rows, about = path.read_bytes().splitlines(keepends=True), [[-1.0] * 4], None
    for number, line in enumerate(lines, 1):
        try:
            content = json.loads(line) if line.strip() else None
        except ValueError as error:
            if about and not line.endswith(b"\n"):
                break  # a crash cut the last press short, before it took effect
            raise InputError(f"{path}, line {number} is damaged: {error}") from error
        if about is None:
            about = storage.check_version(content, FORMAT_VERSION, path)
        elif content is not None:
            rows.append(_press(content, rows[-1][0], f"{path}, line {number}"))
    return storage.check_version(about, FORMAT_VERSION, path), np.array(rows[1:], float).reshape(-1, 4)


def _press(content: Any, earliest: float, where: str) -> list[float]:
    try:
        step, value, nearest, farthest = (float(content[name]) for name in _FIELDS)
    except (KeyError, TypeError, ValueError) as error:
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

    def build(self, problem: Problem) -> Advice:
        about, rows = read_log(Path(self.presses))
        half_life = Pressing.read({"half_life": about.get("half_life")}, str(self.presses)).half_life
        return Advice("feedback", lambda world, rng: Presses(rows, variables(step=0, row=0)), half_life=half_life)

    def files(self) -> list[Path]:
        return [Path(self.presses)]
