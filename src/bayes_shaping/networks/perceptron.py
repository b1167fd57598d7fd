"""A multilayer perceptron and its forward pass: for learners, saved agents and experts alike.

Everything lies in one flat array. Rows are padded to whole SIMD vectors, and the padding stays zero.
"""

import itertools
from typing import Any, Self

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.compiler.vectors import LANES, fma, load, splat, store, where_positive
from bayes_shaping.networks.matmul import FORWARD, ROWS, matmul

# Layer 0 is the input. Weights are [inputs, step], and are followed by the bias.
_LAYER = np.dtype([(name, np.int64) for name in ("width", "step", "weights", "bias", "turned", "outputs", "deltas")])
# For training, five copies of the parameters start the array.
WEIGHTS, GRADIENT, MOMENT, SQUARE, TARGET = range(5)


@kernel
def _tanh(x: Any, like: Any) -> Any:
    """Lambert's continued fraction, to nine terms. It is within 1e-5. `like` is a float of the same kind."""

    def constant(value: float) -> Any:
        return splat(type(like)(value), LANES)

    x = where_positive(x - constant(6.3), constant(6.3), where_positive(constant(-6.3) - x, constant(-6.3), x))
    s = x * x
    top = fma(fma(fma(s + constant(990), s, constant(135135)), s, constant(4729725)), s, constant(34459425))
    bottom = fma(fma(fma(constant(45), s, constant(13860)), s, constant(945945)), s, constant(16216200))
    return x * top / fma(bottom, s, constant(34459425))


@part
class Perceptron:
    memory: Array
    layers: Array  # where each layer's matrices start
    parameters: int
    leak: Any  # the slope of the leaky ReLU, as the memory's kind of float
    tanh: bool  # in place of the leaky ReLU
    inputs: Array  # views of the memory, with a row for each state
    outputs: Array

    def forward(self, copy: int, source: int, row: int, rows: int) -> None:
        """From the inputs at `source` to the outputs at `row`, by one of the copies of the parameters."""
        shift = copy * self.parameters
        last = len(self.layers) - 1
        for i in range(1, last + 1):
            below = self.layers[i - 1]
            layer = self.layers[i]
            out = layer["outputs"] + row * layer["step"], layer["step"]
            weights = layer["weights"] + shift, layer["step"]
            inputs = below["outputs"] + (source if i == 1 else row) * below["step"], below["step"], 1
            shape = (rows, layer["width"], below["width"])
            slope = self.leak if i < last else type(self.leak)(1)
            matmul(self.memory, out, inputs, weights, shape, FORWARD, layer["bias"] + shift, slope)
            if self.tanh and i < last:
                for at in range(out[0], out[0] + rows * layer["step"], LANES):
                    store(self.memory, at, _tanh(load(self.memory, at, splat(slope, LANES)), slope))

    def matrices(self) -> list[Array]:
        """Each layer's [inputs + 1, outputs], whose last row is the bias."""
        return [np.vstack(self.weights(i)) for i in range(1, len(self.layers))]

    def weights(self, i: int) -> tuple[Array, Array]:
        layer = self.layers[i]
        matrix = rows_of(self.memory, layer, "weights", self.layers[i - 1]["width"])
        return matrix[:, : layer["width"]], rows_of(self.memory, layer, "bias", 1)[:, : layer["width"]]

    def copied(self) -> Self:
        """One with the same weights, for another thread."""
        return make_perceptron(self.matrices(), None if self.tanh else self.leak, len(self.inputs))  # type: ignore[return-value]


def rows_of(memory: Array, layer: Any, matrix: str, count: int) -> Array:
    return memory[layer[matrix] : layer[matrix] + count * layer["step"]].reshape(count, -1)


def round_up(number: Any, unit: int = ROWS) -> Any:
    return -(-number // unit) * unit


def make_perceptron(matrices: list[Array], leak: float | None, rows: int = 1, batch: int = 0) -> Perceptron:
    """It computes in the matrices' kind of float, on up to `rows` states. A `batch` makes room for training.

    With no `leak`, its units are tanh.
    """
    layers = np.zeros(len(matrices) + 1, _LAYER)
    rows = round_up(rows)
    used = 0

    def take(size: int) -> int:
        nonlocal used
        used += round_up(size, 16)
        return used - round_up(size, 16)

    layers["width"] = [len(matrices[0]) - 1] + [matrix.shape[1] for matrix in matrices]
    # Rows a large power of two apart would compete for the same few cache lines.
    layers["step"] = [step + 16 * (step % 128 == 0) for step in round_up(layers["width"], 16)]
    for below, layer in itertools.pairwise(layers):
        layer["weights"], layer["bias"] = take(round_up(below["width"]) * layer["step"]), take(layer["step"])
    parameters = used
    take(TARGET * parameters if batch else 0)
    for i, layer in enumerate(layers):
        layer["turned"] = take(layer["step"] * layers[i - 1]["step"] if batch and i > 1 else 0)
        layer["outputs"], layer["deltas"] = take(rows * layer["step"]), take(round_up(batch) * layer["step"])
    unaligned = np.zeros(used + 32, matrices[0].dtype)
    memory = unaligned[-unaligned.ctypes.data % 64 // unaligned.itemsize :][: used + 16]  # the last 16 are scratch
    ends = [rows_of(memory, layers[i], "outputs", rows) for i in (0, -1)]
    perceptron = Perceptron(
        memory, layers, int(parameters), memory.dtype.type(1 if leak is None else leak), leak is None, *ends
    )
    for i, matrix in enumerate(matrices, 1):
        perceptron.weights(i)[0][:] = matrix[:-1]
        perceptron.weights(i)[1][:] = matrix[-1]
    return perceptron
