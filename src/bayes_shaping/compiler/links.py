"""Links: parts behind pointers.

A loop is compiled once for each combination of the parts that it holds. A linked part is compiled on its own, so any
list of experts, and either kind of network, runs on the same loop.

    potentials = links([near, far], value=(observation,))  # each method, with arguments of the right types
    call(potentials[0], "value", observation)  # in compiled code
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.random import generator_core  # noqa: F401 (lays out a Generator, even if nothing is compiled anew)

from bayes_shaping.compiler.cache import compile_signature, compiles, type_of


class Links(np.ndarray):
    """A record for each part, of its address and those of its methods. The array keeps the parts alive."""

    parts: list[Any]
    storage: list[np.ndarray]


class PlainLinks(list[Any]):
    """Where nothing is compiled, a link is the part itself."""

    @property
    def parts(self) -> list[Any]:
        return self


def links(parts: Sequence[Any], short_loops: bool = False, **methods: tuple[Any, ...]) -> Any:
    if not compiles():
        return PlainLinks(parts)
    rows = np.zeros(len(parts), _record_of(*methods)).view(Links)
    rows.parts = list(parts)
    rows.storage = []
    for i, part in enumerate(parts):
        kind = type_of(part)
        rows.storage.append(_stored(part, kind))
        entries = [_compiled(kind, name, type_of(arguments), short_loops) for name, arguments in methods.items()]
        rows[i] = rows.storage[i].ctypes.data, *map(_address_of, entries)
    return rows


def call(link: Any, method: str, *arguments: Any) -> float:
    """The arguments must have the types that `links` was given. Compiled, a method that returns nothing gives 0."""
    return getattr(link, method)(*arguments)


def bind(part: Any, method: str, *arguments: Any) -> Callable[[tuple[Any, ...]], float]:
    """A compiled method that Python calls with a tuple. A call passes one address, not all that the part holds."""
    if not compiles():
        return lambda arguments: getattr(part, method)(*arguments)
    kind = type_of(part)
    storage = _stored(part, kind)
    entry = _compiled(kind, method, type_of(arguments), False)
    bound = functools.partial(entry.entry_point, storage.ctypes.data)
    vars(bound)["keeps_alive"] = part, storage
    return bound


@functools.cache
def _record_of(*methods: str) -> np.dtype[Any]:
    return np.dtype([(name, np.int64) for name in ("part", *methods)], align=True)


def _stored(part: Any, kind: Any) -> np.ndarray:
    """The part, laid out as compiled code holds it."""
    words, write = _writer(kind)
    storage = np.zeros(words, np.int64)
    write(part, storage.ctypes.data)
    return storage


@functools.cache
def _writer(kind: Any) -> tuple[int, Any]:
    context = cpu_target.target_context
    words = context.get_abi_sizeof(context.get_value_type(kind)) // 8 + 1
    return words, compile_signature(_write, (kind, types.int64)).entry_point


@functools.cache
def _compiled(kind: Any, method: str, arguments: Any, short_loops: bool) -> Any:
    return compile_signature(_entry, (_Pointer(kind, method), arguments), short_loops)


def _address_of(entry: Any) -> int:
    return entry.library.get_pointer_to_function(entry.fndesc.llvm_func_name)


def _entry(pointer: Any, arguments: tuple[Any, ...]) -> float:
    return _invoke(pointer, arguments)


def _write(part: Any, address: int) -> None:
    _store(part, address)


class _Pointer(types.Integer):
    """To a part. The type also says which of its methods is meant."""

    def __init__(self, pointee: Any, method: str) -> None:
        self.pointee = pointee
        self.method = method
        super().__init__(f"Pointer[{pointee}.{method}]", bitwidth=64, signed=True)


register_model(_Pointer)(models.IntegerModel)


@intrinsic
def _store(typing: Any, part: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[0], builder.inttoptr(values[1], values[0].type.as_pointer()))
        return context.get_dummy_value()

    return types.none(part, types.int64), emit


@intrinsic
def _invoke(typing: Any, pointer: Any, arguments: Any) -> Any:
    method = typing.resolve_value_type(getattr(pointer.pointee.instance_class, pointer.method))
    called = method.get_call_type(typing, (pointer.pointee, *arguments), {})

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part = builder.load(builder.inttoptr(values[0], context.get_value_type(pointer.pointee).as_pointer()))
        result = context.get_function(method, called)(builder, [part, *cgutils.unpack_tuple(builder, values[1])])
        if called.return_type == types.none:
            return context.get_constant(types.float64, 0.0)
        return context.cast(builder, result, called.return_type, types.float64)

    return types.float64(pointer, arguments), emit


@infer_global(call)
class _CallType(AbstractTemplate):
    prefer_literal = True

    def generic(self, args: Any, keywords: Any) -> Any:
        link, method, *arguments = args
        if isinstance(method, types.StringLiteral):
            return types.float64(link, method, *map(types.unliteral, arguments))


@lower_builtin(call, types.Record, types.StringLiteral, types.VarArg(types.Any))
def _jump(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    link, method, *kinds = signature.args
    part, entry = (
        context.get_getattr(link, name)(context, builder, link, values[0], name)
        for name in ("part", method.literal_value)
    )
    convention = context.call_conv
    parameters = types.int64, types.Tuple(kinds)
    arguments = context.make_tuple(builder, parameters[1], values[2:])
    callee = builder.inttoptr(entry, convention.get_function_type(types.float64, parameters).as_pointer())
    status, result = convention.call_function(builder, callee, types.float64, parameters, [part, arguments])
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result
