"""SIMD vectors of floats for numba, which otherwise will not keep a matrix tile in registers.

Offsets count floats from the start of a flat array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

# Every lane is computed alike, so results do not depend on the width.
LANES = 16 if "+avx512f" in get_host_cpu_features() else 8


class _Vector(types.Type):
    def __init__(self, width: int, bits: int = 32) -> None:
        self.width = width
        self.bits = bits
        super().__init__(f"Vector{width}x{bits}")

    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.bits == 32 else ir.DoubleType(), self.width)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, kind.llvm())


def _in_python(plain: Callable[..., Any]) -> Callable[[Any], Any]:
    """Give an intrinsic a meaning outside compiled code, where a vector is a NumPy array."""

    def attach(compiled: Any) -> Any:
        compiled.__class__ = type("Intrinsic", (type(compiled),), {"__call__": staticmethod(plain)})
        return compiled

    return attach


def _pointer(context: Any, builder: Any, signature: Any, values: Any, target: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), target.as_pointer())


def _spread(builder: Any, scalar: Any, kind: _Vector) -> Any:
    first = builder.insert_element(kind.llvm()(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.width)(None))


def _builtin(builder: Any, name: str, kind: _Vector, values: Any) -> Any:
    shape = ir.FunctionType(kind.llvm(), [kind.llvm()] * len(values))
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{kind.width}f32")
    return builder.call(function, values)


@_in_python(lambda scalar, width: np.full(width, scalar))
@intrinsic(prefer_literal=True)
def splat(typing: Any, scalar: Any, width: Any) -> Any:
    """`scalar` in each of `width` lanes. The width must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = _Vector(width.literal_value, scalar.bitwidth)
    return kind(scalar, width), lambda _, builder, __, values: _spread(builder, values[0], kind)


@_in_python(lambda array, offset, like: array[offset : offset + len(like)].copy())
@intrinsic
def load(typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """A vector as wide as `like`, from consecutive floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values, like.llvm()), align=4)

    return like(array, types.intp, like), emit


@_in_python(lambda array, offset, like: np.full_like(like, array[offset]))
@intrinsic
def broadcast(typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """A vector as wide as `like`, with one float in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        scalar = builder.load(_pointer(context, builder, signature, values, like.llvm().element))
        return _spread(builder, scalar, like)

    return like(array, types.intp, like), emit


@_in_python(lambda array, offset, vector: np.copyto(array[offset : offset + len(vector)], vector))
@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, signature, values, vector.llvm()), align=4)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), emit


@_in_python(lambda a, b, c: a * b + c)
@intrinsic
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c. In double precision it is not fused, so that it is the same on every processor."""
    if a.bits == 64:
        return a(a, b, c), lambda _, builder, __, values: builder.fadd(builder.fmul(*values[:2]), values[2])
    return a(a, b, c), lambda _, builder, __, values: _builtin(builder, "fmuladd", a, values)


@intrinsic
def sqrt(typing: Any, a: Any) -> Any:
    return a(a), lambda _, builder, __, values: _builtin(builder, "sqrt", a, values)


@_in_python(lambda test, yes, no: np.where(test > 0, yes, no))
@intrinsic
def where_positive(typing: Any, test: Any, yes: Any, no: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", values[0], test.llvm()(None)), values[1], values[2])

    return test(test, yes, no), emit


@intrinsic
def transpose_block(typing: Any, array: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    """Copy 4 rows of LANES floats into LANES rows of 4."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def at(start: Any, step: Any, row: int, width: int) -> Any:
            offset = builder.add(start, builder.mul(step, step.type(row)))
            return _pointer(context, builder, signature, [values[0], offset], _Vector(width).llvm())

        def pick(left: Any, right: Any, lanes: list[int]) -> Any:
            return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

        rows = [builder.load(at(values[1], values[2], row, LANES), align=4) for row in range(4)]
        both = list(range(2 * LANES))
        upper = pick(rows[0], rows[1], both)
        lower = pick(rows[2], rows[3], both)
        turned = pick(upper, lower, [row * LANES + lane for lane in range(LANES) for row in range(4)])
        for lane in range(LANES):
            column = pick(turned, turned, list(range(4 * lane, 4 * lane + 4)))
            builder.store(column, at(values[3], values[4], lane, 4), align=4)
        return context.get_dummy_value()

    return types.none(array, *[types.intp] * 4), emit


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return a(a, b), lambda _, builder, __, values: getattr(builder, instruction)(*values)

    overload(operation, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, _Vector) and a == b else None
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
