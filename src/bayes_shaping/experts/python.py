"""A user's function as it is asked: about one state or a batch, and with `info` or `env` if it takes them."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.tasks.boundary import ask, ask_about_batch, own_copy
from bayes_shaping.tasks.task import Context

EXTRAS = ("info", "env")
ANSWERS = "expert_answers"  # the key of `info` under which AskInside passes answers out


def wanted_extras(function: Any) -> tuple[str, ...]:
    """Its parameters named `info` or `env` that have no default."""
    try:
        parameters = inspect.signature(getattr(function, "users_code", function)).parameters
    except (TypeError, ValueError):  # some built-in functions have no signature
        return ()
    return tuple(name for name in EXTRAS if name in parameters and parameters[name].default is inspect.Parameter.empty)


def extras_of(context: Context, wants: Sequence[str]) -> dict[str, Any]:
    if "env" in wants and context.env is None:
        raise InputError(
            "An expert takes env, and no live environment can be reached. A compiled domain and EnvPool have none. "
            "Under a vector wrapper, put bayes_shaping.AskInside(env, experts) around each copy."
        )
    return {name: context.env if name == "env" else own_copy(context.info) for name in wants}


class Batched:
    """Marks a function that takes a batch of observations, and returns an array."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.users_code = function

    def __call__(self, batch: Any, **extras: Any) -> Any:
        return self.users_code(batch, **extras)


class PythonExpert:
    def __init__(self, column: int, name: str, function: Any, scale: float, offset: float) -> None:
        self.column = column
        self.name = name
        self.scale = scale
        self.offset = offset
        self.wants = wanted_extras(function)
        self.is_batched = isinstance(function, Batched)
        # One that looks at the live task must be asked before that moves on, so about one state at a time.
        self.takes_batches = self.is_batched and not self.wants
        first = (
            next(iter(inspect.signature(getattr(function, "users_code", function)).parameters)) if self.wants else ""
        )
        self.function = (
            (lambda _, **extras: getattr(function, "users_code", function)(**extras))
            if first in self.wants
            else function
        )

    def ask(self, context: Context) -> float:
        """Its scaled answer about one state."""
        if not (self.wants or self.is_batched):
            return self.scale * ask(self.name, self.function, context.observation) + self.offset
        if "env" in self.wants and self.name in context.info.get(ANSWERS, ()):
            return self.scale * float(context.info[ANSWERS][self.name]) + self.offset
        extras = extras_of(context, self.wants)
        if self.is_batched:
            return self.ask_batch(as_batch(context.observation), 1, **{key: [each] for key, each in extras.items()})[0]
        return self.scale * ask(self.name, self.function, context.observation, **extras) + self.offset

    def ask_batch(self, batch: Any, count: int, **extras: list[Any]) -> Array:
        with np.errstate(over="ignore"):
            return self.scale * ask_about_batch(self.name, self.function, batch, count, **extras) + self.offset


def as_batch(observation: Any) -> Any:
    if isinstance(observation, dict):
        return {key: as_batch(value) for key, value in observation.items()}
    return tuple(map(as_batch, observation)) if isinstance(observation, tuple) else np.asarray(observation)[None]
