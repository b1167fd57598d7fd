"""Reads a user's function without calling it, to tell whether it is pure."""

import builtins
import functools
import sys
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from bayes_shaping.settings.digests import DATA
from bayes_shaping.settings.mutations import attributes_read, instructions, scope_of, writes
from bayes_shaping.settings.user_code import is_users

_CONTAINERS = (tuple, frozenset, list, set, dict)
_PURE_BUILTINS = (
    "abs all any bool dict divmod enumerate filter float frozenset int isinstance len list map max min pow range "
    "reversed round set sorted str sum tuple zip"
)
_PURE_MODULES = ("math", "numpy", "operator", "itertools")
_IMPURE_ATTRIBUTES = "random load loadtxt genfromtxt fromfile datetime64 sort reverse put at copyto setitem"


def is_pure(function: Any) -> bool:
    """Whether its answer surely depends on its arguments alone, and asking changes nothing. In doubt, it is not."""
    function = getattr(function, "users_code", function)
    torch = sys.modules.get("torch")
    if torch and isinstance(function, torch.nn.Module):
        return all(type(layer).__module__.startswith("torch.nn") for layer in function.modules())
    return _is_harmless(function, {})


def _is_harmless(value: Any, seen: dict[int, Any]) -> bool:
    if id(value) in seen:
        return True
    seen[id(value)] = value
    if type(value) in _CONTAINERS:
        return all(_is_harmless(each, seen) for each in (value.items() if isinstance(value, dict) else value))
    if isinstance(value, functools.partial):
        return _is_harmless([value.func, value.args, value.keywords], seen)
    if isinstance(value, FunctionType) and is_users(value.__globals__.get("__file__")):
        code = value.__code__
        steps = [step for step in instructions(code) if step.opname in ("LOAD_GLOBAL", "IMPORT_NAME")]
        unknown = {
            step.argval for step in steps if step.opname == "IMPORT_NAME" or step.argval not in value.__globals__
        }
        is_plain = unknown <= set(_PURE_BUILTINS.split()) and attributes_read(code).isdisjoint(
            _IMPURE_ATTRIBUTES.split()
        )
        return is_plain and not writes(code) and _is_harmless(scope_of(value)[0], seen)
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    if isinstance(value, ModuleType):
        return value.__name__ in _PURE_MODULES
    is_builtin = any(value is getattr(builtins, name) for name in _PURE_BUILTINS.split())
    return is_builtin or isinstance(value, (*DATA, np.ufunc)) or getattr(value, "__module__", None) == "math"
