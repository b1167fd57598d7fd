"""Any potential as a Python function of the task's own observation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.domains.base import Task
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Formula, Noise, evaluate


def as_function(name: str, potential: Any, task: Task, rng: np.random.Generator) -> Callable[[Any], Any]:
    if isinstance(potential, Noise):
        return lambda observation: rng.uniform(-potential.limit, potential.limit)
    if isinstance(potential, Formula):
        return _FormulaFunction(potential.for_run(), task)
    if not callable(potential):
        raise InputError(
            f"Expert {name!r} advises on actions. That is safe only if it steers the learner's choice of "
            "action, which a wrapper cannot do. Use bayes_shaping.train, or give a potential."
        )
    return potential


class _FormulaFunction:
    def __init__(self, formula: Formula, task: Task) -> None:
        self.formula, self.task, self.vector = formula, task, np.zeros(task.coordinates.size)
        self.value = compile_for(evaluate, formula, self.vector)

    def __reduce__(self) -> tuple[Any, ...]:
        return _FormulaFunction, (self.formula, self.task)

    def __call__(self, observation: Any) -> float:
        self.task.coordinates.encode(observation, self.vector)
        return self.value(self.formula, self.vector)
