"""What the loop needs from an expert."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.settings.base import Settings
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.tasks.task import Task


@dataclass(frozen=True)
class Problem:
    """What an expert may know beforehand."""

    domain: Any  # its settings
    task: Task
    protocol: Protocol
    name: str = ""  # its own

    def is_for(self, kind: str) -> bool:
        """Whether the domain's class has this name, or descends from one that does."""
        return any(base.__name__ == kind for base in type(self.domain).__mro__)

    def require(self, kind: str) -> Any:
        if not self.is_for(kind):
            raise InputError(f"it is for domain={kind.lower()}, not domain={self.domain.name}")
        return self.domain


@part
class Potential:
    """A compiled potential, whose answer depends on the coordinates alone. Subclasses are parts."""

    def value(self, observation: Array) -> float:
        raise NotImplementedError

    def for_run(self) -> Self:
        """A copy for one thread, if it writes to any of its arrays."""
        return self


@dataclass(frozen=True)
class Noise:
    """A new uniform draw from ±`limit` each time it is asked."""

    limit: float


# Anything else is a Python function of the task's own observation.
AnyPotential = Potential | Noise | Callable[[Any], Any]


class Expert(Settings):
    scale: float = 1.0
    offset: float = 0.0
    initial: bool = False  # start Q from a potential, in place of shaping with it

    def build(self, problem: Problem) -> Any:
        """A `AnyPotential`, or `Advice` about actions."""
        raise NotImplementedError
