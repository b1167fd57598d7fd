"""What the loop needs from an expert that advises on actions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import part
from bayes_shaping.experts.base import Expert, Potential
from bayes_shaping.experts.python import extras_of, wanted_extras
from bayes_shaping.settings.base import Share
from bayes_shaping.tasks.boundary import ask
from bayes_shaping.tasks.task import Context, Task

Rated = Literal["steer", "blend", "pies", "look_ahead", "look_back", "initial", "dpba", "reward", "potential"]
Form = Literal["feedback", Rated]
LONGEST_DELAY = 256  # steps, between an action and a press that is about it
CANDIDATES = 8  # the actions that are rated in a state, where there are too many to list


@part
class RatingFunction:
    """Gives a number to an action in a state. Subclasses are parts.

    The action is a place in the task's list or, if that has none, a row of the candidates that it was made with.
    """

    def rate(self, observation: Array, action: int) -> float:
        raise NotImplementedError


@dataclass(frozen=True)
class ActionAdvice:
    """An action expert, ready for a job."""

    form: Form
    make: Callable[[Context, Array, np.random.Generator], RatingFunction]  # for each stream of episodes
    calls_python: bool = False
    lr: float = 0.0  # β, where a potential is learned
    gamma: float | None = None
    half_life: float = 1.0  # of a press, in episodes


class ActionExpert(Expert):
    """An expert whose ratings can be used in any form."""

    form: Rated | None = None  # null: the default for its kind
    lr: Share = 0.5
    gamma: Share | None = None

    def advise(self, rating_function: Any, default: Form = "blend", calls_python: bool = False) -> ActionAdvice:
        """`rating_function` is a part that all streams can share, or a function that makes one for each."""
        make = rating_function if callable(rating_function) else lambda context, candidates, rng: rating_function
        return ActionAdvice(self.form or default, make, calls_python, self.lr, self.gamma)


@part
class AskPython(RatingFunction):
    python: PythonCall
    answer: Array

    def rate(self, observation: Array, action: int) -> float:
        self.python.call(action)
        return self.answer[0]


def python_rating(
    name: str, function: Callable[..., Any], task: Task, context: Context, candidates: Array
) -> RatingFunction:
    answer = np.zeros(1)
    wants = wanted_extras(function)
    decode = task.action_coordinates.decode
    actions = task.actions if task.lists_actions else None

    def rate(place: int) -> None:
        action = actions[place] if actions else decode(candidates[place])
        answer[0] = ask(name, function, context.observation, action, **(extras_of(context, wants) if wants else {}))

    return AskPython(PythonCall(rate), answer)


@part
class AnyAction(RatingFunction):
    """Rates the state alone."""

    potential: Potential

    def rate(self, observation: Array, action: int) -> float:
        return self.potential.value(observation)
