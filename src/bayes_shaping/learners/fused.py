"""A multilayer perceptron with its backward pass and Adam in one kernel, which allocates nothing.

Everything lies in one float32 array. Rows are padded to whole SIMD vectors; padding is zero and stays
zero, because its gradient is zero.
"""

import itertools
import math
from typing import Any

import numpy as np

from bayes_shaping.compiler.parts import Array, kernel, part
from bayes_shaping.compiler.vectors import LANES, fma, load, splat, sqrt, store, transpose_block, where_positive
from bayes_shaping.learners.matmul import BACKWARD, FORWARD, PLAIN, ROWS, matmul
from bayes_shaping.learners.network import COPY_TO_TARGET, EVALUATE_TARGET, FIT, Network, block_of, make_network

BETA1, BETA2 = 0.9, 0.999
# Layer 0 is the input. Weights are [inputs, step], and are followed by the bias.
_LAYER = np.dtype([(name, np.int64) for name in ("width", "step", "weights", "bias", "turned", "outputs", "deltas")])
_WHOLE = ("batch", "block", "epochs", "parameters", "targets")
_REAL = ("lr", "epsilon", "l2", "clip", "leak", "beta1_power", "beta2_power")
_STATE = np.dtype([(name, np.int64) for name in _WHOLE] + [(name, np.float64) for name in _REAL])
# Five copies of the parameters start the array.
GRADIENT, MOMENT, SQUARE, TARGET = 1, 2, 3, 4


@kernel
def _forward(memory: Array, layers: Array, state: Any, copy: int, source: int, row: int, rows: int) -> None:
    shift = copy * state["parameters"]
    for i in range(1, len(layers)):
        below, layer = layers[i - 1], layers[i]
        matmul(
            memory,
            (layer["outputs"] + row * layer["step"], layer["step"]),
            (below["outputs"] + (source if i == 1 else row) * below["step"], below["step"], 1),
            (layer["weights"] + shift, layer["step"]),
            (rows, layer["width"], below["width"]),
            FORWARD,
            layer["bias"] + shift,
            np.float32(state["leak"] if i < len(layers) - 1 else 1.0),
        )


@kernel
def _backward(memory: Array, layers: Array, state: Any) -> None:
    """The gradient of the mean squared error over the batch and all outputs."""
    top, batch, gradient = layers[len(layers) - 1], state["batch"], GRADIENT * state["parameters"]
    zero, factor = splat(np.float32(0), LANES), splat(np.float32(2.0 / (batch * top["width"])), LANES)
    for at in range(0, batch * top["step"], LANES):
        error = load(memory, top["outputs"] + at, zero) - load(memory, state["targets"] + at, zero)
        store(memory, top["deltas"] + at, error * factor)
    leak = np.float32(state["leak"])
    for i in range(len(layers) - 1, 0, -1):
        below, layer = layers[i - 1], layers[i]
        step, inputs, width = layer["step"], below["width"], layer["width"]
        deltas, turned_inputs = (layer["deltas"], step), (below["outputs"], 1, below["step"])
        matmul(
            memory, (gradient + layer["weights"], step), turned_inputs, deltas, (inputs, width, batch), PLAIN, 0, leak
        )
        for column in range(0, width, LANES):
            total = zero
            for row in range(batch):
                total = total + load(memory, layer["deltas"] + row * step + column, zero)
            store(memory, gradient + layer["bias"] + column, total)
        if i > 1:
            for column in range(0, width, LANES):
                for row in range(0, inputs, ROWS):
                    source, target = (
                        layer["weights"] + row * step + column,
                        layer["turned"] + column * below["step"] + row,
                    )
                    transpose_block(memory, source, step, target, below["step"])
            out, turned = (below["deltas"], below["step"]), (layer["turned"], below["step"])
            matmul(
                memory,
                out,
                (layer["deltas"], step, 1),
                turned,
                (batch, inputs, width),
                BACKWARD,
                below["outputs"],
                leak,
            )


@kernel
def _clipping(memory: Array, state: Any) -> float:
    """The factor that brings the gradient's norm down to `clip`."""
    if state["clip"] == 0:
        return 1.0
    size = state["parameters"]
    squares = splat(np.float32(0), 16)  # a fixed width, so that the sum is the same on any processor
    for at in range(GRADIENT * size, (GRADIENT + 1) * size, 16):
        gradient = load(memory, at, squares)
        squares = fma(gradient, gradient, squares)
    store(memory, len(memory) - 16, squares)
    total = 0.0
    for lane in range(len(memory) - 16, len(memory)):
        total += memory[lane]
    return min(1.0, state["clip"] / (math.sqrt(total) + 1e-6))


@kernel
def _constant(value: float) -> Any:
    return splat(np.float32(value), LANES)


@kernel
def _adam(memory: Array, state: Any, start: int, end: int, clipping: float, l2: float) -> None:
    size, root = state["parameters"], math.sqrt(1 - state["beta2_power"])
    zero, decay, keep = _constant(0.0), _constant(2 * l2), _constant(clipping)
    lr, epsilon = (_constant(state["lr"] * root / (1 - state["beta1_power"])), _constant(state["epsilon"] * root))
    for at in range(start, end, LANES):
        weight = load(memory, at, zero)
        gradient = fma(load(memory, at + GRADIENT * size, zero), keep, decay * weight)
        moment = fma(load(memory, at + MOMENT * size, zero), _constant(BETA1), _constant(1 - BETA1) * gradient)
        # The moments of dead units would decay into denormals, which are slow on many processors.
        moment = where_positive(fma(moment, moment, _constant(-1e-30)), moment, zero)
        square = fma(load(memory, at + SQUARE * size, zero), _constant(BETA2), _constant(1e-33))
        square = fma(_constant(1 - BETA2) * gradient, gradient, square)
        store(memory, at + MOMENT * size, moment)
        store(memory, at + SQUARE * size, square)
        store(memory, at, weight - lr * moment / (sqrt(square) + epsilon))


@kernel
def _descend(memory: Array, layers: Array, state: Any) -> None:
    state["beta1_power"] = max(state["beta1_power"] * BETA1, 1e-30)
    state["beta2_power"] = max(state["beta2_power"] * BETA2, 1e-30)
    clipping = _clipping(memory, state)
    for i in range(1, len(layers)):
        layer = layers[i]
        _adam(memory, state, layer["weights"], layer["bias"], clipping, state["l2"])
        _adam(memory, state, layer["bias"], layer["bias"] + layer["step"], clipping, 0.0)


@part
class Fused:
    memory: Array
    layers: Array
    state: Any

    def perform(self, operation: int) -> None:
        memory, layers, state = self.memory, self.layers, self.state
        if operation == COPY_TO_TARGET:
            for at in range(0, state["parameters"], LANES):
                store(memory, TARGET * state["parameters"] + at, load(memory, at, _constant(0.0)))
            return
        copy, source, row, rows = 0, 0, 0, state["block"]
        if operation == EVALUATE_TARGET:
            copy, source, row = TARGET, rows, 2 * rows
        elif operation != FIT:
            rows = max(1, operation * rows)
        for epoch in range(state["epochs"] if operation == FIT else 1):
            if operation != FIT or epoch > 0:
                _forward(memory, layers, state, copy, source, row, rows)
            if operation == FIT:
                _backward(memory, layers, state)
                _descend(memory, layers, state)

    def weights(self, i: int) -> tuple[Array, Array]:
        layer, inputs = self.layers[i], self.layers[i - 1]["width"]
        matrix, bias = self.rows(layer["weights"], inputs, i), self.rows(layer["bias"], 1, i)
        return matrix[:, : layer["width"]], bias[:, : layer["width"]]

    def rows(self, start: int, count: int, i: int) -> Array:
        return self.memory[start : start + count * self.layers[i]["step"]].reshape(count, -1)

    def export(self) -> dict[str, Array]:
        return {f"layer_{i - 1}": np.vstack(self.weights(i)) for i in range(1, len(self.layers))}


def _round_up(number: Any, unit: int) -> Any:
    return -(-number // unit) * unit


def make_fused(weights: list[Array], batch: int, epochs: int, **settings: float) -> Network:
    """`weights` holds a matrix for each layer, [inputs + 1, outputs], whose last row is the bias.

    `settings` are lr, epsilon, l2, clip (0 for none) and leak.
    """
    layers, block, used = np.zeros(len(weights) + 1, _LAYER), block_of(batch), 0

    def take(size: int) -> int:
        nonlocal used
        used += _round_up(size, 16)
        return used - _round_up(size, 16)

    layers["width"] = [len(weights[0]) - 1] + [matrix.shape[1] for matrix in weights]
    # Rows a large power of two apart would compete for the same few cache lines.
    layers["step"] = [step + 16 * (step % 128 == 0) for step in _round_up(layers["width"], 16)]
    for below, layer in itertools.pairwise(layers):
        layer["weights"], layer["bias"] = take(block_of(below["width"]) * layer["step"]), take(layer["step"])
    parameters = used
    take(TARGET * parameters)
    for i, layer in enumerate(layers):
        layer["turned"] = take(layer["step"] * layers[i - 1]["step"] * (i > 1))
        layer["outputs"], layer["deltas"] = take(3 * block * layer["step"]), take(block * layer["step"])
    state = np.zeros(1, _STATE)
    targets = take(block * layers[-1]["step"])
    values = {"batch": batch, "block": block, "epochs": epochs, "parameters": parameters, "targets": targets}
    for name, value in {**values, **settings, "beta1_power": 1, "beta2_power": 1}.items():
        state[name] = value
    unaligned = np.zeros(used + 32, np.float32)
    memory = unaligned[-unaligned.ctypes.data % 64 // 4 :][: used + 16]
    engine = Fused(memory, layers, state[0])
    for i, matrix in enumerate(weights, 1):
        engine.weights(i)[0][:], engine.weights(i)[1][:] = matrix[:-1], matrix[-1]
    inputs, outputs = (
        engine.rows(layers[0]["outputs"], 2 * block, 0),
        engine.rows(layers[-1]["outputs"], 3 * block, -1),
    )
    network = make_network(inputs, outputs, engine.rows(targets, block, -1), state.view(float)[len(_WHOLE) :], engine)
    network.run(COPY_TO_TARGET)
    return network
