"""Loops over short arrays that allocate nothing, for compiled code."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayes_shaping.compiler.parts import kernel

Array = NDArray[Any]


@kernel
def copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def copy_rows(source: Array, target: Array) -> None:
    for row in range(len(source)):
        copy(source[row], target[row])


@kernel
def fill(target: Array, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@kernel
def add_scaled(source: Array, factor: float, target: Array) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@kernel
def dot(left: Array, right: Array) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def argmax(values: Array) -> int:
    """The index of the largest value; the first, if several tie."""
    highest = values[0]
    for i in range(1, len(values)):
        highest = max(highest, values[i])
    # A search by branches lets the processor guess the answer and run ahead, which halves a step's time.
    for i in range(len(values)):
        if values[i] == highest:
            return i
    return 0


@kernel
def argmax_among(values: Array, barred: Array) -> int:
    """`argmax`, without the indices that are barred. An empty `barred` bars none."""
    if len(barred) == 0:
        return argmax(values)
    best = 0
    for i in range(1, len(values)):
        if barred[best] or (values[i] > values[best] and not barred[i]):
            best = i
    return best


@kernel
def normalise(source: Array, target: Array) -> None:
    """Scale non-negative numbers to sum to 1. All zeros become equal shares."""
    total = 0.0
    for i in range(len(source)):
        total += source[i]
    for i in range(len(source)):
        target[i] = source[i] / total if total > 0 else 1.0 / len(source)


@kernel
def draw(rng: np.random.Generator, count: int) -> int:
    """A uniform integer below `count`."""
    return int(rng.random() * count)


@kernel
def mean_of(table: Array) -> float:
    total = 0.0
    for row in range(len(table)):
        for value in table[row]:
            total += value
    return total / table.size


@kernel
def spread_of(table: Array) -> float:
    """The standard deviation, taken about the first value so that a large offset costs no precision."""
    total = 0.0
    squares = 0.0
    for row in range(len(table)):
        for value in table[row]:
            change = value - table[0, 0]
            total = total + change
            squares = squares + change * change
    return math.sqrt(max(squares / table.size - (total / table.size) ** 2, 0.0))
