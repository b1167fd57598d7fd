"""Compiles a function for the types of its arguments, and keeps the package's own code on disk."""

import contextlib
import contextvars
import functools
import gc
import hashlib
import pickle
import re
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from bayes_shaping.compiler.parts import OPTIONS, is_ours
from bayes_shaping.compiler.pipelines import LongLoops, ShortLoops

_enabled = contextvars.ContextVar("compiled", default=True)
_known_types: dict[Any, Any] = {}
_one_at_a_time = threading.Lock()


@contextlib.contextmanager
def compiling(enabled: bool) -> Iterator[None]:
    """Unless `enabled`, all that is set up inside runs as plain Python."""
    token = _enabled.set(enabled)
    try:
        yield
    finally:
        _enabled.reset(token)


def compiles() -> bool:
    return _enabled.get() and not numba.config.DISABLE_JIT


def compile_for(function: Callable[..., Any], *arguments: Any, short_loops: bool = False) -> Callable[..., Any]:
    """`function` as machine code that releases the GIL. Call it only with arguments of these types."""
    if not compiles():
        return function
    return compile_signature(function, tuple(map(type_of, arguments)), short_loops).entry_point


def type_of(value: Any) -> Any:
    """`numba.typeof`, remembered. For the parts of a short run, it would take a tenth of the time."""
    if (outline := _outline(value)) not in _known_types:
        _known_types[outline] = numba.typeof(value)
    return _known_types[outline]


def _outline(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray | np.record):
        return type(value), value.dtype, value.ndim, value.flags.num
    return type(value) if isinstance(value, float | np.random.Generator) else numba.typeof(value)


def compile_signature(function: Any, signature: tuple[Any, ...], short_loops: bool = False) -> Any:
    with _one_at_a_time, _without_collecting():
        return _compile(function, signature, short_loops)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """numba makes millions of objects, and the garbage collector would search them all again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@functools.cache
def _compile(function: Any, signature: tuple[Any, ...], short_loops: bool) -> Any:
    # numba's own key misses edits to callees in other files, and its index of signatures is not safe
    # between processes. A name for each signature and state of the sources cures both.
    key = repr(
        (function.__module__, signature, short_loops, numba.config.BOUNDSCHECK, int(numba.config.OPT), _AS_IMPORTED)
    )
    twin = FunctionType(function.__code__, function.__globals__, function.__name__)
    twin.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:20]}"
    dispatcher = numba.njit(nogil=True, pipeline_class=ShortLoops if short_loops else LongLoops, **OPTIONS)(twin)
    # What a user's code depends on cannot be known, and a file that was edited may or may not have been imported.
    if all(map(is_ours, [function, *_classes_in(signature)])) and _kernel_digest() == _AS_IMPORTED:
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


def kernel_sources() -> dict[Path, bytes]:
    """The files that can hold compiled code: those that use the compiler, and the limits that they read."""
    sources = {path: path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py"))}
    return {path: text for path, text in sources.items() if re.search(rb"shaping\.compiler|numba|\nLARGEST", text)}


def _kernel_digest() -> str:
    return hashlib.sha256(b"".join(kernel_sources().values())).hexdigest()


_AS_IMPORTED = _kernel_digest()


def _classes_in(kinds: Any) -> Iterator[type]:
    for kind in kinds:
        kind = getattr(kind, "pointee", kind)
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _classes_in(kind)
