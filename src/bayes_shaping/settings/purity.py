"""Reads a user's function without calling it, to tell whether it is pure."""

import builtins
import dis
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from bayes_shaping.settings.digests import DATA
from bayes_shaping.settings.mutations import instructions
from bayes_shaping.settings.user_code import is_users

_CONTAINERS = (tuple, frozenset, list, set, dict)
_PURE_BUILTINS = (
    "abs all any bool dict divmod enumerate filter float frozenset int isinstance len list map max min pow range "
    "reversed round set sorted str sum tuple zip"
)
_PURE_MODULES = ("math", "numpy", "operator", "itertools")
_IMPURE_NAMES = (
    "random load loadtxt genfromtxt fromfile datetime64 append extend insert remove pop popitem clear update add "
    "discard setdefault sort reverse fill put at copyto setitem"
)
_WRITES = ("STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR", "IMPORT_NAME")


def is_pure(function: Any) -> bool:
    """Whether its answer surely depends on its arguments alone, and asking changes nothing. In doubt, it is not."""
    function = getattr(function, "users_code", function)
    torch = sys.modules.get("torch")
    if torch and isinstance(function, torch.nn.Module):
        return all(type(layer).__module__.startswith("torch.nn") for layer in function.modules())
    return all(map(_is_harmless, _reach(function, {})))


def _reach(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """`value` and all that it names."""
    if id(value) in seen:
        return
    seen[id(value)], inside = value, []
    if type(value) in _CONTAINERS:
        inside = list(value.items() if isinstance(value, dict) else value)
    elif isinstance(value, functools.partial):
        inside = [value.func, value.args, tuple(value.keywords.items())]
    elif isinstance(value, CodeType):
        inside = list(value.co_consts)
    elif isinstance(value, FunctionType) and is_users(value.__globals__.get("__file__")):
        inside = [value.__code__, value.__defaults__, value.__kwdefaults__, *_named_by(value)]
    yield value
    for each in inside:
        yield from _reach(each, seen)


def _named_by(function: FunctionType) -> Iterator[Any]:
    """The globals and enclosed variables that it reads, and does not set."""
    steps = list(instructions(function.__code__))
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    attributes = [step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD")]
    scope = vars(builtins) | function.__globals__
    named = {step.argval: scope.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        named[name] = cell.cell_contents if "empty" not in repr(cell) else None
    for name, value in named.items():
        if name not in written:
            yield value
        if isinstance(value, ModuleType) and is_users(getattr(value, "__file__", "")):
            yield from (vars(value).get(attribute) for attribute in attributes)


def _is_harmless(value: Any) -> bool:
    if isinstance(value, CodeType):
        writes = any(
            step.opname in _WRITES or (step.opname == "STORE_DEREF" and step.argval in value.co_freevars)
            for step in dis.get_instructions(value)
        )
        return not writes and set(value.co_names).isdisjoint(_IMPURE_NAMES.split())
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if isinstance(value, ModuleType):
        return value.__name__ in _PURE_MODULES
    if isinstance(value, FunctionType) and is_users(value.__globals__.get("__file__")):
        return True  # its code is judged next
    return (
        isinstance(value, (*DATA, np.ufunc, functools.partial))
        or type(value) in _CONTAINERS
        or any(value is getattr(builtins, name) for name in _PURE_BUILTINS.split())
        or (getattr(value, "__module__", None) == "math")
    )
