"""Links: parts behind pointers.

The loop is compiled once for each combination of the parts that it holds. A linked part is compiled on
its own, so any list of experts, and either kind of network, runs on the same loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

from bayes_shaping.compiler.cache import compile_for, compile_signature, compiles, type_of
from bayes_shaping.compiler.parts import OPTIONS


class Links(np.ndarray):
    """Rows of a function's address and its part's. The array keeps the parts alive."""

    parts: list[Any]
    storage: list[np.ndarray]


class PlainLinks(list[tuple[Callable[..., float], Any]]):
    """The same, where nothing is compiled."""

    @property
    def parts(self) -> list[Any]:
        return [part for _, part in self]


def links(entry: Callable[..., float], parts: Sequence[Any], *arguments: Any, short_loops: bool = False) -> Any:
    """A row for each part, on which `call` runs `entry(pointer, *arguments)`. The entry can `fetch` its part."""
    if not compiles():
        return PlainLinks((entry, part) for part in parts)
    rows = np.zeros((len(parts), 2), np.int64).view(Links)
    rows.parts, rows.storage = list(parts), []
    for i, part in enumerate(parts):
        address, words, write = _linker(entry, type_of(part), tuple(map(type_of, arguments)), short_loops)
        rows.storage.append(np.zeros(words, np.int64))
        rows[i] = address, rows.storage[i].ctypes.data
        write(part, rows.storage[i].ctypes.data)
    return rows


@functools.cache
def _linker(
    entry: Callable[..., float], kind: Any, arguments: tuple[Any, ...], short_loops: bool
) -> tuple[int, int, Any]:
    result, context = compile_signature(entry, (_Pointer(kind), *arguments), short_loops), cpu_target.target_context
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    words = context.get_abi_sizeof(context.get_value_type(kind)) // 8 + 1
    return address, words, compile_signature(_write, (kind, types.int64)).entry_point


def call(link: Any, arguments: tuple[Any, ...]) -> float:
    """Run a linked part's entry. The arguments must have the types that `links` was given."""
    return (
        link[0](link[1], *arguments)
        if isinstance(link, tuple)
        else compile_for(_enter, link, arguments)(link, arguments)
    )


def bind(entry: Callable[..., float], part: Any, *arguments: Any) -> Callable[[Any], float]:
    """`entry` on one part, as a Python function of a tuple. A call passes one array, not all that the part holds."""
    link = links(entry, [part], *arguments)[0]
    return functools.partial(compile_for(_enter, link, arguments), link)


def fetch(pointer: Any) -> Any:
    return pointer


@type_callable(fetch)
def _type_of_fetched(context: Any) -> Any:
    return lambda pointer: pointer.pointee


@lower_builtin(fetch, types.Integer)
def _compiled_fetch(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(builder.inttoptr(values[0], context.get_value_type(signature.return_type).as_pointer()))


@overload(call, strict=False, jit_options={**OPTIONS, "forceinline": True})
def _compiled_call(link: Any, arguments: Any) -> Any:
    return lambda link, arguments: _jump(link[0], link[1], arguments)


def _enter(link: Any, arguments: tuple[Any, ...]) -> float:
    return call(link, arguments)


def _write(part: Any, address: int) -> None:
    _store(part, address)


class _Pointer(types.Integer):
    def __init__(self, pointee: Any) -> None:
        self.pointee = pointee
        super().__init__(f"Pointer[{pointee}]", bitwidth=64, signed=True)


register_model(_Pointer)(models.IntegerModel)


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
