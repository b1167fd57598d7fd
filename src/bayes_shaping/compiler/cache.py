"""Compiles a function for the types of its arguments, and keeps the result on disk."""

import contextlib
import functools
import hashlib
import pickle
import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

from bayes_shaping.compiler.parts import OPTIONS
from bayes_shaping.compiler.pipelines import ShortLoops

_IMPORT = re.compile(r"^from ([\w.]+) import (.*)|^import ([\w.]+)", re.MULTILINE)
_compiling = threading.Lock()


def compile_for(function: Callable[..., Any], *arguments: Any, short_loops: bool = False) -> Callable[..., Any]:
    """`function` as machine code that releases the GIL. Call it only with arguments of these types."""
    signature = tuple(numba.typeof(argument) for argument in arguments)
    return compile_signature(function, signature, short_loops).entry_point


def compile_signature(function: Any, signature: tuple[Any, ...], short_loops: bool = False) -> Any:
    with _compiling:
        return _compile(function, signature, short_loops)


@functools.cache
def _compile(function: Any, signature: tuple[Any, ...], short_loops: bool) -> Any:
    # numba's own key misses edits to callees in other files, and its index of signatures is not safe
    # between processes. A name for each signature and state of the sources cures both.
    modules = {function.__module__, *_modules_of(signature)}
    key = hashlib.sha256(repr((signature, short_loops)).encode() + source_digest(modules)).hexdigest()[:20]
    twin = FunctionType(function.__code__, function.__globals__, function.__name__)
    twin.__qualname__ = f"{function.__name__}_{key}"
    dispatcher = numba.njit(nogil=True, pipeline_class=ShortLoops if short_loops else Compiler, **OPTIONS)(twin)
    with contextlib.suppress(RuntimeError):  # raised when no folder is writable
        dispatcher._cache = _OptionalCache(twin)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


class _OptionalCache(FunctionCache):
    """A full disk or a damaged entry costs a compilation, and nothing else."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that it can compile, which takes longer than most training.
        rtsys.initialize(context)
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, data)


def source_digest(modules: set[str]) -> bytes:
    """A hash of these modules' files, and of the files that they import from this package or from beside them."""
    sources: dict[str, str] = {}
    while pending := modules - sources.keys():
        for name in pending:
            sources[name] = _source(name)
            modules = modules | _imports(name)
    return hashlib.sha256(repr(sorted(sources.items())).encode()).digest()


def _file(module: str) -> Path | None:
    file = getattr(sys.modules.get(module), "__file__", None)
    return Path(file) if file else None


@functools.cache
def _source(module: str) -> str:
    file = _file(module)
    return file.read_text(encoding="utf-8") if file else uuid.uuid4().hex  # a notebook's code is never reused


@functools.cache
def _imports(module: str) -> set[str]:
    names = set()
    for package, members, plain in _IMPORT.findall(_source(module)):
        names |= {package or plain, *(f"{package}.{member}" for member in re.findall(r"\w+", members))}
    folder = (_file(module) or Path()).parent
    return {
        name for name in names if (file := _file(name)) and (name.startswith("bayes_shaping.") or file.parent == folder)
    }


def _modules_of(kinds: Any) -> Iterator[str]:
    for kind in kinds:
        kind = getattr(kind, "pointee", kind)
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class.__module__
        if isinstance(kind, numba.types.BaseTuple):
            yield from _modules_of(kind)
