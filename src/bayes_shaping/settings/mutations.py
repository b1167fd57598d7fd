"""Finds what a user's code changes as it runs: its counters, caches and logs, and the state of an environment."""

import collections
import contextlib
import dis
import functools
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from bayes_shaping.settings.user_code import is_users

_MUTATORS = "append appendleft extend insert remove pop popleft popitem clear update add discard setdefault fill"
_CONTAINERS = (list, dict, set, collections.deque, np.ndarray)


class Write(NamedTuple):
    path: tuple[str, ...]  # ("self", "visits") for `self.visits[state] += 1`
    in_place: bool  # otherwise the last name gets a new value


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Also those of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


@functools.cache
def attributes_read(code: CodeType) -> frozenset[str]:
    return frozenset(step.argval for step in instructions(code) if step.opname.endswith(("_ATTR", "_METHOD")))


@functools.cache
def writes(code: CodeType) -> list[Write]:
    found = []
    # The steps of `a.b[c]` that load `a`, load `b` and store all start at the same place in the source.
    paths: dict[Any, tuple[str, ...]] = {}
    for step in instructions(code):
        start = step.positions and (step.positions.lineno, step.positions.col_offset)
        path = paths.get(start, code.co_varnames[:1])  # Python 3.13 may load `self` together with another name
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST"):
            paths[start] = (step.argval,)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            if step.argval in _MUTATORS.split():
                found.append(Write(path, in_place=True))
            paths[start] = (*path, step.argval)
        elif step.opname in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"):
            found.append(Write(path, in_place=True))
        elif step.opname == "STORE_ATTR":
            owner = path[:-1] if path[1:][-1:] == (step.argval,) else path  # `+=` has loaded it first
            found.append(Write((*owner, step.argval), in_place=False))
        elif step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars):
            found.append(Write((step.argval,), in_place=False))
    return found


def scope_of(function: FunctionType) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values of the names that a function takes from outside, and the dictionary or cell in which each lives."""
    code = function.__code__
    scope: dict[str, Any] = {}
    homes: dict[str, Any] = {}
    if is_users(function.__globals__.get("__file__")):
        for step in instructions(code):
            if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL") and not step.argval.startswith("__"):
                scope[step.argval] = function.__globals__.get(step.argval)
                homes[step.argval] = function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it is empty
            scope[name] = cell.cell_contents
            homes[name] = cell
    scope |= zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()), strict=False)
    return scope | (function.__kwdefaults__ or {}), homes


class Mutations:
    """The variables and containers that some code is known to change."""

    def __init__(self) -> None:
        self._variables: set[tuple[int, str]] = set()
        self._containers: dict[int, Any] = {}

    def note(self, code: CodeType, scope: Mapping[str, Any], homes: Mapping[str, Any]) -> None:
        """`scope` and `homes` are as `scope_of` gives them."""
        for path, in_place in writes(code):
            if not path or path[0] not in scope:
                continue
            owner = homes.get(path[0])
            value = scope[path[0]]
            for name in path[1:]:
                owner = value
                value = attributes_of(value).get(name)
            if not in_place:
                self._variables.add((id(owner), path[-1]))
            elif isinstance(value, _CONTAINERS):
                self._containers[id(value)] = value

    def holds(self, owner: Any, name: str, value: Any) -> bool:
        return (id(owner), name) in self._variables or id(value) in self._containers


def attributes_of(value: Any) -> Mapping[str, Any]:
    try:
        return vars(value)
    except TypeError:
        return {}
