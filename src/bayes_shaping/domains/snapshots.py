"""Copies of a Python environment, and its state between two episodes as bytes that hold no code."""

import collections
import inspect
import io
import pickle
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from bayes_shaping.tasks.normalisers import layers

_REBUILT_BY_RESET = ("Box2D", "pygame")  # libraries whose objects cannot be pickled, and need not be
_PLAIN_DATA: tuple[Any, ...] = (
    *(np.zeros(1), np.zeros((2, 2))[:, 0], np.float64(0), np.random.default_rng(0), np.random.RandomState(0)),
    *(collections.deque(), collections.Counter(), collections.OrderedDict(), range(0), 1j),
)


def copy_of(env: Any) -> Any:
    """None if it cannot be copied. Unlike deepcopy, this copies what its functions enclose."""
    classes: list[type] = []

    class SharingPickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, type):
                return None
            classes.append(value)
            return len(classes) - 1

    class SharingUnpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> type:
            return classes[index]

    try:
        SharingPickler(file := io.BytesIO()).dump(env)
        return SharingUnpickler(io.BytesIO(file.getvalue())).load()
    except Exception:
        return None


class Snapshots:
    """Keeps the attributes that have changed since the environment was new.

    Classes and functions are kept by name. Only those that this environment already holds can be loaded.
    """

    def __init__(self, env: Any) -> None:
        self.layers = layers(env)
        self.known: dict[str, Any] = {}
        self._dump(_PLAIN_DATA)
        self.initial = {key: hash(pickled) for key, pickled in self._attributes()}

    def take(self) -> bytes | None:
        """None if some of its state is out of reach."""
        changed = {}
        for (layer, name), pickled in self._attributes():
            if pickled is None:
                return None
            if hash(pickled) != self.initial.get((layer, name)):
                changed[layer, name] = vars(self.layers[layer])[name]
        return self._dump(changed)

    def put_back(self, snapshot: bytes) -> bool:
        """Returns whether it could."""
        known = self.known
        list(self._attributes())  # to learn the classes that a reset has made

        class NamingUnpickler(pickle.Unpickler):
            def persistent_load(self, name: str) -> Any:
                return known[name]

            def find_class(self, module: str, name: str) -> Any:
                raise pickle.UnpicklingError

        try:
            changed = NamingUnpickler(io.BytesIO(snapshot)).load()
        except Exception:
            return False
        for (layer, name), value in changed.items():
            vars(self.layers[layer])[name] = value
        return True

    def _attributes(self) -> Iterator[tuple[tuple[int, str], bytes | None]]:
        for i, layer in enumerate(self.layers):
            for name, value in list(vars(layer).items()):
                try:
                    yield (i, name), self._dump(value)
                except _Rebuilt:
                    continue
                except Exception:
                    yield (i, name), None

    def _dump(self, content: Any) -> bytes:
        name_of = self._name_of

        class NamingPickler(pickle.Pickler):
            def persistent_id(self, value: Any) -> str | None:
                return name_of(value)

        NamingPickler(file := io.BytesIO()).dump(content)
        return file.getvalue()

    def _name_of(self, value: Any) -> str | None:
        if isinstance(value, gym.Env) and any(value is layer for layer in self.layers):
            name = f"layer {[id(layer) for layer in self.layers].index(id(value))}"
        elif isinstance(value, type | ModuleType) or inspect.isroutine(value):
            line = getattr(getattr(value, "__code__", None), "co_firstlineno", "")
            name = f"{getattr(value, '__qualname__', value.__name__)} {type(value).__name__} {line}"
        elif type(value).__module__.startswith(_REBUILT_BY_RESET) or _is_stream(value):
            raise _Rebuilt
        else:
            return None
        self.known[name] = value
        return name


class _Rebuilt(Exception):
    pass


def _is_stream(value: Any) -> bool:
    """A log that the task writes is no part of its state."""
    return value is sys.stdout or (isinstance(value, io.IOBase) and (value.closed or not value.readable()))
