"""A matrix product for small matrices, with the activation fused in. All operands lie in one flat array."""

from collections.abc import Callable
from typing import Any

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel
from bayes_shaping.compiler.vectors import LANES, broadcast, fma, load, splat, store, where_positive

ROWS = 4  # of a tile
FORWARD = 0  # add a bias, then apply the leaky ReLU
BACKWARD = 1  # multiply by the leaky ReLU's derivative at the stored activations
PLAIN = 2
WIDEST = 4 * LANES if LANES == 16 else 2 * LANES  # what the registers hold

Matrix = tuple[int, int]  # start, step between rows


@kernel
def _put(memory: Array, at: int, total: Any, mode: int, shift: int, slope: Any) -> None:
    if mode == FORWARD:
        total = where_positive(total, total, total * slope)
    elif mode == BACKWARD:
        total = where_positive(load(memory, at + shift, total), total, total * slope)
    store(memory, at, total)


def _strip_of(width: int) -> Callable[..., None]:
    def strip(
        memory: Array, out: Matrix, a: Any, b: Matrix, shape: Any, column: int, mode: int, extra: int, leak: Any
    ) -> None:
        zero = splat(leak - leak, width)
        slope = splat(leak, width)
        first = load(memory, extra + column, zero) if mode == FORWARD else zero
        for row in range(0, shape[0], ROWS):
            c0 = c1 = c2 = c3 = first
            left = a[0] + row * a[1]
            right = b[0] + column
            for _ in range(shape[2]):
                line = load(memory, right, zero)
                c0 = fma(broadcast(memory, left, zero), line, c0)
                c1 = fma(broadcast(memory, left + a[1], zero), line, c1)
                c2 = fma(broadcast(memory, left + 2 * a[1], zero), line, c2)
                c3 = fma(broadcast(memory, left + 3 * a[1], zero), line, c3)
                left += a[2]
                right += b[1]
            at = out[0] + row * out[1] + column
            _put(memory, at, c0, mode, extra - out[0], slope)
            _put(memory, at + out[1], c1, mode, extra - out[0], slope)
            _put(memory, at + 2 * out[1], c2, mode, extra - out[0], slope)
            _put(memory, at + 3 * out[1], c3, mode, extra - out[0], slope)

    strip.__qualname__ = f"strip_{width}"
    return kernel(strip)


_wide, _double, _single = _strip_of(WIDEST), _strip_of(2 * LANES), _strip_of(LANES)


@kernel
def _tall(
    memory: Array, out: Matrix, a: Any, b: Matrix, shape: Any, column: int, mode: int, extra: int, leak: Any
) -> int:
    """One vector wide, four sums would wait on each other, so this keeps eight. Returns the rows that it did."""
    zero = splat(leak - leak, LANES)
    slope = splat(leak, LANES)
    rows = shape[0] // (2 * ROWS) * 2 * ROWS
    first = load(memory, extra + column, zero) if mode == FORWARD else zero
    for row in range(0, rows, 2 * ROWS):
        c0 = c1 = c2 = c3 = c4 = c5 = c6 = c7 = first
        left = a[0] + row * a[1]
        right = b[0] + column
        for _ in range(shape[2]):
            line = load(memory, right, zero)
            c0 = fma(broadcast(memory, left, zero), line, c0)
            c1 = fma(broadcast(memory, left + a[1], zero), line, c1)
            c2 = fma(broadcast(memory, left + 2 * a[1], zero), line, c2)
            c3 = fma(broadcast(memory, left + 3 * a[1], zero), line, c3)
            c4 = fma(broadcast(memory, left + 4 * a[1], zero), line, c4)
            c5 = fma(broadcast(memory, left + 5 * a[1], zero), line, c5)
            c6 = fma(broadcast(memory, left + 6 * a[1], zero), line, c6)
            c7 = fma(broadcast(memory, left + 7 * a[1], zero), line, c7)
            left += a[2]
            right += b[1]
        for k, total in enumerate((c0, c1, c2, c3, c4, c5, c6, c7)):
            _put(memory, out[0] + (row + k) * out[1] + column, total, mode, extra - out[0], slope)
    return rows


@kernel
def matmul(
    memory: Array,
    out: Matrix,
    a: tuple[int, int, int],
    b: Matrix,
    shape: tuple[int, int, int],
    mode: int,
    extra: int,
    leak: Any,
) -> None:
    """out = a b, where `a` is (start, step between rows, step between columns), so it can be transposed.

    `shape` is (rows, columns, inner size); rows are rounded up to ROWS and columns to LANES. `extra` is
    the start of the bias or of the activations, which are laid out like `out`.
    """
    column = 0
    while shape[1] - column > WIDEST - LANES:
        _wide(memory, out, a, b, shape, column, mode, extra, leak)
        column += WIDEST
    if shape[1] - column > LANES:
        _double(memory, out, a, b, shape, column, mode, extra, leak)
        column += 2 * LANES
    if shape[1] > column:
        done = _tall(memory, out, a, b, shape, column, mode, extra, leak)
        rest = (out[0] + done * out[1], out[1])
        rest_of_a = (a[0] + done * a[1], a[1], a[2])
        shift = done * out[1] if mode == BACKWARD else 0
        _single(memory, rest, rest_of_a, b, (shape[0] - done, shape[1], shape[2]), column, mode, extra + shift, leak)
