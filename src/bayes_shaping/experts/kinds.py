"""Turns what users write for `expert` into experts."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.experts.actions import ActionAdvice, AnyAction, RatingFunction, python_rating
from bayes_shaping.experts.base import Expert, Potential, Problem
from bayes_shaping.experts.foreign import check_object
from bayes_shaping.experts.python import PythonExpert
from bayes_shaping.experts.saved import SavedAgent
from bayes_shaping.settings.config import choose, section
from bayes_shaping.tasks.task import Context, Task

# The key that says what kind of advice a user's own expert is.
KINDS = {
    "function": {"_target_": "bayes_shaping.experts.function.Function"},
    "agent": {"_target_": "bayes_shaping.experts.agent.AgentExpert"},
    "advice": {"_target_": "bayes_shaping.experts.function.Rating"},
    "potential": {"_target_": "bayes_shaping.experts.function.Rating", "form": "steer"},
    "demonstrations": {"_target_": "bayes_shaping.experts.demonstrations.Demonstrations"},
    "presses": {"_target_": "bayes_shaping.experts.presses.Replayed"},
}
Experts = Mapping[str, Any] | Sequence[str] | str | None


def read_experts(given: Experts, config_dir: str | Path | None = None) -> dict[str, Expert]:
    """Names of built-in experts, or a mapping from names to functions, saved agents or settings."""
    if not isinstance(given, Mapping):
        names = [given] if isinstance(given, str) else list(given or [])
        if not all(isinstance(name, str) for name in names):
            raise InputError("Give each expert a name, as in experts={'upright': function}.")
        given = section(choose(config_dir, expert=names), "expert") if names else {}
    if len(given) > limits.EXPERTS:
        raise InputError(f"There are {len(given):,} experts, and the limit is {limits.EXPERTS:,}.")
    return {name: _read(name, value) for name, value in given.items()}


def _read(name: Any, value: Any) -> Expert:
    if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= 100):
        raise InputError(f"The expert name {name!r:.120} must be one line of text, of at most 100 characters.")
    if isinstance(value, Expert):
        return value
    with _about(name):
        for each in value.values() if isinstance(value, Mapping) else [value]:
            check_object(each)
    if not isinstance(value, Mapping):
        is_function = callable(value) or (isinstance(value, str) and ":" in value and not Path(value).exists())
        if not (is_function or isinstance(value, str | Path | SavedAgent)):
            raise InputError(f"Expert {name!r} must be a function, a torch module or a saved agent, not {value!r:.80}.")
        value = {"function" if is_function else "agent": value}
    if "_target_" in value:
        return Expert.read(value, f"expert.{name}")
    for key, kind in KINDS.items():
        if key in value:
            return Expert.read({**kind, **value}, f"expert.{name}")
    raise InputError(f"expert.{name} is not among the chosen experts. A new one needs one of: {', '.join(KINDS)}.")


def _as_initial(name: str, potential: Any, task: Task) -> ActionAdvice:
    if isinstance(potential, Potential):
        return ActionAdvice("initial", lambda context, candidates, rng: AnyAction(potential.for_run()))
    if not callable(potential):
        raise InputError("initial=true is for a fixed potential of the state; advice on actions takes form=initial")
    asked = PythonExpert(0, name, potential, 1.0, 0.0)

    def make(context: Context, candidates: Array, rng: Any) -> RatingFunction:
        return python_rating(name, lambda seen, action: asked.ask(context), task, context, candidates)

    return ActionAdvice("initial", make, calls_python=True)


def build_experts(experts: Mapping[str, Expert], problem: Problem) -> dict[str, Any]:
    built = {}
    for name, expert in experts.items():
        with _about(name):
            built[name] = expert.build(replace(problem, name=name))
            if expert.initial:
                built[name] = _as_initial(name, built[name], problem.task)
    return built


@contextlib.contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Expert {name!r} cannot be used: {error}") from error
