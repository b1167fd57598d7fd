"""What the loop needs from an expert that advises on actions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_shaping.boundary import ask
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import Array, part
from bayes_shaping.domains.base import Task, World
from bayes_shaping.experts.base import Expert, Formula
from bayes_shaping.settings import Share

Rated = Literal["steer", "blend", "pies", "look_ahead", "look_back", "initial", "dpba", "reward", "potential"]
Form = Literal["feedback", Rated]
# The first four bias the actions of training, and are weighed by their evidence.
FEEDBACK, STEER, BLEND, PIES, LOOK_AHEAD, LOOK_BACK, INITIAL, DPBA, REWARD, POTENTIAL = range(10)


class Rater:
    """Gives a number to an action in a state. Subclasses are parts."""

    def rate(self, observation: Array, action: int) -> float:
        raise NotImplementedError


def rating(rater: Rater, observation: Array, action: int) -> float:
    """For `compile_for`, to call a rater from Python."""
    return rater.rate(observation, action)


@dataclass(frozen=True)
class Advice:
    """An action expert, ready for a job."""

    form: Form
    make: Callable[[World, np.random.Generator], Rater]  # for each run
    calls_python: bool = False
    lr: float = 0.0  # β, where a potential is learned
    gamma: float | None = None
    half_life: float = 1.0  # of a press, in episodes


class ActionExpert(Expert):
    """An expert whose ratings can be used in any form."""

    form: Rated | None = None  # null: the default for its kind
    lr: Share = 0.5
    gamma: Share | None = None

    def advise(self, rater: Rater, default: Form = "blend") -> Advice:
        return Advice(self.form or default, lambda world, rng: rater, False, self.lr, self.gamma)


@part
class AskPython(Rater):
    python: PythonCall
    answer: Array

    def rate(self, observation: Array, action: int) -> float:
        self.python.call(action)
        return self.answer[0]


def python_rater(name: str, function: Callable[[Any, Any], Any], task: Task, world: World) -> Rater:
    answer, actions = np.zeros(1), task.actions

    def rate(action: int) -> None:
        answer[0] = ask(name, function, task.observation_of(world), actions[action])

    return AskPython(PythonCall(rate), answer)


@part
class AnyAction(Rater):
    """Rates the state alone."""

    formula: Formula

    def rate(self, observation: Array, action: int) -> float:
        return self.formula.value(observation)
