"""A hash of a user's object, with all the code and data that it reaches. It is the same in every process."""

import collections
import functools
import hashlib
import inspect
import random
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import BaseModel

from bayes_shaping.settings.mutations import Mutations, attributes_of, attributes_read, scope_of
from bayes_shaping.settings.user_code import is_users_class, is_users_module

DATA = (type(None), bool, int, float, complex, str, bytes, range, slice, np.generic)
_USED_UP = (Iterator, np.random.Generator, np.random.RandomState, random.Random)  # every use changes them
_ENTRIES = frozenset(["__call__", "forward", "step", "reset", "render", "close"])  # the methods that training calls
_BOOKKEEPING = ("_np_random", "_np_random_seed", "_cached_spec", "_abc_impl")
Names = frozenset[str]


def digest(value: Any) -> str:
    """What the code itself changes as it runs is left out, so that using an object does not make it another."""
    mutations = Mutations()
    hashed = hashlib.sha256()
    collections.deque(_atoms(value, mutations), maxlen=0)  # one function may read what a later one writes
    for atom in _atoms(value, mutations):
        hashed.update(np.ascontiguousarray(atom).tobytes() if isinstance(atom, np.ndarray) else f"{atom}\0".encode())
    return hashed.hexdigest()


def _atoms(root: Any, mutations: Mutations) -> Iterator[Any]:
    pending: list[tuple[Any, Names]] = [(root, _ENTRIES)]
    seen: dict[int, tuple[int, Any]] = {}  # it holds each value, so that no id is used twice
    while pending:
        value, called = pending.pop()
        if isinstance(value, (*DATA, np.dtype)):
            yield repr(value)
        elif isinstance(value, np.ndarray) and not (value.dtype.hasobject or value.dtype.names):
            yield from (value.dtype, value.shape, value)
        elif id(value) in seen:
            yield f"again {seen[id(value)][0]}"
        else:
            if not isinstance(value, tuple | frozenset | CodeType):  # Python shares these as it likes
                seen[id(value)] = len(seen), value
            inside, called = _inside(value, called, mutations)
            yield f"{type(value).__qualname__} of {len(inside)}"
            pending += [(each, called) for each in reversed(inside)]


def _inside(value: Any, called: Names, mutations: Mutations) -> tuple[list[Any], Names]:
    """What a value is made of, and the names of the methods that may be called on those parts."""
    if isinstance(value, FunctionType):
        return _of_function(value, mutations), called | attributes_read(value.__code__)
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__], called | {getattr(value, "__name__", "")}
    if (parts := _of_known_kind(value, called, mutations)) is not None:
        return parts, called
    for method in _running(type(value), called):
        mutations.note(method.__code__, dict.fromkeys(method.__code__.co_varnames[:1], value), {})
        called |= attributes_read(method.__code__)
    return [type(value), *_state(value, mutations)], called


def _of_known_kind(value: Any, called: Names, mutations: Mutations) -> list[Any] | None:
    kind = type(value)
    torch = sys.modules.get("torch")
    if kind in (tuple, list):
        return list(value)
    if kind in (set, frozenset):
        return sorted(repr(each) if isinstance(each, DATA) else digest(each) for each in value)
    if kind is dict:  # one that was made from a set has another order in each process
        is_named = all(isinstance(key, str) for key in value)
        return [(key, value[key]) for key in (sorted(value) if is_named else value)]
    if isinstance(value, np.ndarray):  # records have padding, which holds anything
        return [value[name] for name in value.dtype.names] if value.dtype.names else [value.tolist()]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_varnames, value.co_consts]
    if isinstance(value, ModuleType):
        read = {name: each for name, each in vars(value).items() if name in called and is_users_module(value)}
        return [value.__name__, _lasting(vars(value), _lasting(value, read, mutations), mutations)]
    if isinstance(value, type):
        return _of_class(value, mutations)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, BaseModel):
        return [kind, vars(value)]
    if isinstance(value, _USED_UP) or kind.__name__ == "MjData":
        return []
    if "__wrapped__" in attributes_of(value) and not is_users_class(kind):  # a cache, or a compiled function
        return [value.__wrapped__]
    if torch and isinstance(value, torch.Tensor):
        numbers = value.detach().cpu().to_dense()
        return [numbers.float().numpy() if numbers.dtype == torch.bfloat16 else numbers.numpy()]
    if torch and isinstance(value, torch.jit.ScriptModule):
        return [getattr(value, "code", ""), dict(value.state_dict())]
    if kind.__module__.startswith(("stable_baselines3", "sb3_contrib")):  # the rest is clocks and buffers
        policy = attributes_of(value).get("policy", value)
        return [str(policy), dict(policy.state_dict())] if hasattr(policy, "state_dict") else None
    if kind.__name__ in ("KDTree", "cKDTree", "BallTree") and not is_users_class(kind):  # they hold addresses
        return [np.asarray(value.data)]
    if kind.__module__.startswith("pandas") and hasattr(value, "axes"):
        return [[list(axis) for axis in value.axes], value.to_numpy()]
    return None


def _of_function(function: FunctionType, mutations: Mutations) -> list[Any]:
    code = function.__code__
    scope, homes = scope_of(function)
    mutations.note(code, scope, homes)
    read = {name: value for name, value in scope.items() if not mutations.holds(homes.get(name), name, value)}
    return [code, read, _lasting(function, vars(function), mutations)]


def _of_class(kind: type, mutations: Mutations) -> list[Any]:
    if not is_users_class(kind):
        return [kind.__module__, kind.__qualname__]
    members = {name: each for name, each in vars(kind).items() if inspect.isfunction(each) or name[:2] != "__"}
    return [kind.__bases__, _lasting(kind, members, mutations)]


def _running(kind: type, called: Names) -> list[FunctionType]:
    """The methods that those names lead to. Only the user's and Gymnasium's are trusted to show what they change."""
    bases = [base for base in kind.__mro__ if is_users_class(base) or base.__module__.startswith("gymnasium")]
    bases = list(kind.__mro__) if issubclass(kind, gym.Env) else bases
    methods = [
        (name, inspect.unwrap(each))
        for base in bases
        for name, each in vars(base).items()
        if inspect.isfunction(each) and name != "__init__"
    ]
    found: list[FunctionType] = []
    while new := [each for name, each in methods if name in called and inspect.isfunction(each) and each not in found]:
        found += new
        called = called.union(*(attributes_read(each.__code__) for each in new))
    return found


def _state(value: Any, mutations: Mutations) -> list[Any]:
    """What pickling would keep. What it refuses, such as a lock or a connection, counts by its attributes alone."""
    attributes = _lasting(value, attributes_of(value), mutations)
    if isinstance(value, gym.Env):  # many are pickled as their constructor's arguments
        return [attributes]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:
        return [attributes]
    if isinstance(reduced, str):
        return [reduced]
    _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    state = _lasting(value, state, mutations) if isinstance(state, dict) else state
    return [arguments, state or None, list(items or ()), list(pairs or ())]


def _lasting(owner: Any, attributes: Mapping[str, Any], mutations: Mutations) -> dict[str, Any]:
    def is_cached(name: Any) -> bool:
        return isinstance(getattr(type(owner), str(name), None), functools.cached_property)

    return {
        name: value
        for name, value in attributes.items()
        if not (name in _BOOKKEEPING or is_cached(name) or mutations.holds(owner, name, value))
    }
