"""What the loop needs from an expert."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from bayes_shaping.compiler.parts import Array, Fields
from bayes_shaping.domains.base import Domain, Task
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
