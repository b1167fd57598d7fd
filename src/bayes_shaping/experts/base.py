"""What the loop needs from an expert."""

import math
import reprlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayes_shaping.compiler.parts import Array, Fields
from bayes_shaping.domains.base import Domain, Task
from bayes_shaping.errors import ExpertError
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import Settings


@dataclass(frozen=True)
class Problem:
    """What an expert may know beforehand."""

    domain: Domain
    task: Task
    protocol: Protocol
    name: str = ""  # its own


class Formula(Fields):
    """A compiled potential, whose answer depends on the coordinates alone. Subclasses are parts."""

    def value(self, observation: Array) -> float:
        raise NotImplementedError

    def for_run(self) -> Self:
        """A copy for one thread, if it writes to any of its arrays."""
        return self


def evaluate(formula: Formula, observation: Array) -> float:
    """For `compile_for`, to call a formula from Python."""
    return formula.value(observation)


@dataclass(frozen=True)
class Noise:
    """A new uniform draw from ±`limit` each time it is asked."""

    limit: float


# Anything else is a Python function of the task's own observation.
Potential = Formula | Noise | Callable[[Any], Any]


class Expert(Settings):
    scale: float = 1.0
    offset: float = 0.0
    initial: bool = False  # start Q from a potential, in place of shaping with it

    def build(self, problem: Problem) -> Any:
        """A `Potential`, or `Advice` about actions."""
        raise NotImplementedError


def ask(name: str, function: Callable[..., Any], *question: Any) -> float:
    """A Python expert's answer, which must be one finite number."""
    try:
        answer = function(*question)
    except Exception as error:
        raise ExpertError(f"Expert {name!r} raised {type(error).__name__}: {error} {_at(question)}") from error
    try:
        value = float(answer.item() if hasattr(answer, "item") and not isinstance(answer, float) else answer + 0)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        raise ExpertError(
            f"Expert {name!r} must return one finite number, but returned {reprlib.repr(answer)} {_at(question)}"
        )
    return value


def _at(question: tuple[Any, ...]) -> str:
    with np.printoptions(threshold=30, legacy="1.25"):
        return "at " + " and ".join(
            f"{k} {v!r:.300}" for k, v in zip(("observation", "action"), question, strict=False)
        )
