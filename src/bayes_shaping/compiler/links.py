"""Links: parts behind pointers.

The loop is compiled once for each combination of the parts that it holds. A linked part is compiled on
its own, so any list of experts, and either kind of network, runs on the same loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, overload, register_model

from bayes_shaping.compiler.cache import compile_signature
from bayes_shaping.compiler.parts import Array


class Linker:
    """Links parts of one type to `entry(pointer, *arguments) -> float`, which can `fetch` the part."""

    def __init__(self, entry: Callable[..., float], part: Any, *arguments: Any) -> None:
        kind, context = numba.typeof(part), cpu_target.target_context
        result = compile_signature(entry, (_Pointer(kind), *map(numba.typeof, arguments)))
        self.address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
        self.words = context.get_abi_sizeof(context.get_value_type(kind)) // 8 + 1
        self.write = compile_signature(_write, (kind, types.int64)).entry_point


class _Links(np.ndarray):
    parts: list[Any]
    storage: list[Array]


def links(linked: Sequence[tuple[Linker, Any]]) -> Array:
    """A row for each part, to pass to `call`. The array keeps the parts alive, in its attribute `parts`."""
    rows = np.zeros((len(linked), 2), np.int64).view(_Links)
    rows.parts = [part for _, part in linked]
    rows.storage = [np.zeros(linker.words, np.int64) for linker, _ in linked]
    for i, (linker, part) in enumerate(linked):
        rows[i] = linker.address, rows.storage[i].ctypes.data
        linker.write(part, rows.storage[i].ctypes.data)
    return rows


def call(link: Array, arguments: tuple[Any, ...]) -> float:
    """Run a linked part's entry. The arguments must have the types that its Linker was given."""
    return _caller(tuple(map(numba.typeof, arguments)))(np.asarray(link), arguments)


@overload(call, strict=False, jit_options={"_nrt": False, "forceinline": True})
def _compiled_call(link: Any, arguments: Any) -> Any:
    return lambda link, arguments: _jump(link[0], link[1], arguments)


@functools.cache
def _caller(kinds: tuple[Any, ...]) -> Any:
    return compile_signature(_enter, (types.int64[::1], types.BaseTuple.from_types(kinds))).entry_point


def _enter(link: Array, arguments: tuple[Any, ...]) -> float:
    return call(link, arguments)


def _write(part: Any, address: int) -> None:
    _store(part, address)


class _Pointer(types.Integer):
    def __init__(self, pointee: Any) -> None:
        self.pointee = pointee
        super().__init__(f"Pointer[{pointee}]", bitwidth=64, signed=True)


register_model(_Pointer)(models.IntegerModel)


@intrinsic
def fetch(typing: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(pointer.pointee).as_pointer()))

    return pointer.pointee(pointer), emit


@intrinsic
def _store(typing: Any, part: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[0], builder.inttoptr(values[1], values[0].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(part, types.int64), emit


@intrinsic
def _jump(typing: Any, address: Any, pointer: Any, arguments: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, (types.int64, *arguments)
        callee = builder.inttoptr(values[0], convention.get_function_type(types.float64, kinds).as_pointer())
        unpacked = [values[1], *cgutils.unpack_tuple(builder, values[2])]
        status, result = convention.call_function(builder, callee, types.float64, kinds, unpacked)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, types.int64, arguments), emit
