"""A perceptron's backward pass and Adam in one kernel, which allocates nothing."""

import math
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.compiler.vectors import LANES, fma, load, splat, sqrt, store, transpose_block, where_positive
from bayes_shaping.networks.matmul import BACKWARD, PLAIN, ROWS, matmul
from bayes_shaping.networks.network import Network, make_network
from bayes_shaping.networks.perceptron import (
    GRADIENT,
    MOMENT,
    SQUARE,
    TARGET,
    WEIGHTS,
    Perceptron,
    make_perceptron,
    round_up,
)

BETA1, BETA2 = 0.9, 0.999
QUADRUPLE = 4 * LANES


@kernel
def _constant(value: float) -> Any:
    return splat(np.float32(value), LANES)


@part
class Fused:
    net: Perceptron
    targets: Array  # flat, and laid out like the outputs
    lr: Array
    epsilon: float
    l2: float
    clip: float  # 0 for none
    beta1_power: float = variable(1.0)
    beta2_power: float = variable(1.0)

    def forward(self, rows: int, by_target: bool, to_learn: bool) -> None:
        copy, source, row = (TARGET, rows, 2 * rows) if by_target else (WEIGHTS, 0, 0)
        self.net.forward(copy, source, row, rows)

    def learn(self, rows: int, of_targets: bool) -> None:
        self.measure_errors(rows, of_targets)
        self.backward(rows)
        self.descend()

    def copy_to_target(self) -> None:
        memory, size = self.net.memory, self.net.parameters
        for at in range(0, size, LANES):
            store(memory, TARGET * size + at, load(memory, WEIGHTS * size + at, _constant(0.0)))

    def measure_errors(self, batch: int, of_targets: bool) -> None:
        """The gradient of the mean squared error over the batch and all outputs; or the one that was given."""
        memory = self.net.memory
        top = self.net.layers[len(self.net.layers) - 1]
        factor = _constant(2.0 / (batch * top["width"]))
        for at in range(0, batch * top["step"], LANES):
            given = load(self.targets, at, factor)
            error = (load(memory, top["outputs"] + at, factor) - given) * factor if of_targets else given
            store(memory, top["deltas"] + at, error)

    def backward(self, batch: int) -> None:
        memory = self.net.memory
        layers = self.net.layers
        leak = self.net.leak
        gradient = GRADIENT * self.net.parameters
        for i in range(len(layers) - 1, 0, -1):
            below = layers[i - 1]
            layer = layers[i]
            step = layer["step"]
            inputs = below["width"]
            width = layer["width"]
            out = (gradient + layer["weights"], step)
            turned_inputs = (below["outputs"], 1, below["step"])
            matmul(memory, out, turned_inputs, (layer["deltas"], step), (inputs, width, batch), PLAIN, 0, leak)
            wide = width // QUADRUPLE * QUADRUPLE
            self.sum_deltas(layer, batch, 0, wide, splat(np.float32(0), QUADRUPLE), QUADRUPLE)
            self.sum_deltas(layer, batch, wide, width, _constant(0.0), LANES)
            if i > 1:
                self.turn_weights(below, layer)
                out = (below["deltas"], below["step"])
                deltas = (layer["deltas"], step, 1)
                turned = layer["turned"], below["step"]
                matmul(
                    memory,
                    out,
                    deltas,
                    turned,
                    (batch, inputs, width),
                    PLAIN if self.net.tanh else BACKWARD,
                    below["outputs"],
                    leak,
                )
                if self.net.tanh:
                    self.through_tanh(below, batch)

    def sum_deltas(self, layer: Any, batch: int, start: int, end: int, zero: Any, lanes: int) -> None:
        """The gradient of some columns of the bias."""
        for column in range(start, end, lanes):
            total = zero
            for row in range(batch):
                total = total + load(self.net.memory, layer["deltas"] + row * layer["step"] + column, zero)
            store(self.net.memory, GRADIENT * self.net.parameters + layer["bias"] + column, total)

    def through_tanh(self, layer: Any, batch: int) -> None:
        memory = self.net.memory
        zero = _constant(0.0)
        for at in range(0, batch * layer["step"], LANES):
            unit = load(memory, layer["outputs"] + at, zero)
            delta = load(memory, layer["deltas"] + at, zero)
            store(memory, layer["deltas"] + at, delta - delta * unit * unit)

    def turn_weights(self, below: Any, layer: Any) -> None:
        for column in range(0, layer["width"], LANES):
            for row in range(0, below["width"], ROWS):
                source = layer["weights"] + row * layer["step"] + column
                target = layer["turned"] + column * below["step"] + row
                transpose_block(self.net.memory, source, layer["step"], target, below["step"])

    def descend(self) -> None:
        self.beta1_power = max(self.beta1_power * BETA1, 1e-30)
        self.beta2_power = max(self.beta2_power * BETA2, 1e-30)
        clipping = self.clipping() if self.clip else 1.0
        for i in range(1, len(self.net.layers)):
            layer = self.net.layers[i]
            self.adam(layer["weights"], layer["bias"], clipping, self.l2)
            self.adam(layer["bias"], layer["bias"] + layer["step"], clipping, 0.0)

    def clipping(self) -> float:
        """The factor that brings the gradient's norm down to `clip`."""
        memory, size = self.net.memory, self.net.parameters
        squares = splat(np.float32(0), 16)  # a fixed width, so that the sum is the same on any processor
        for at in range(GRADIENT * size, (GRADIENT + 1) * size, 16):
            gradient = load(memory, at, squares)
            squares = fma(gradient, gradient, squares)
        store(memory, len(memory) - 16, squares)
        total = 0.0
        for lane in range(len(memory) - 16, len(memory)):
            total += memory[lane]
        return min(1.0, self.clip / (math.sqrt(total) + 1e-6))

    def adam(self, start: int, end: int, clipping: float, l2: float) -> None:
        memory = self.net.memory
        size = self.net.parameters
        root = math.sqrt(1 - self.beta2_power)
        zero = _constant(0.0)
        decay = _constant(2 * l2)
        keep = _constant(clipping)
        lr = _constant(self.lr[0] * root / (1 - self.beta1_power))
        epsilon = _constant(self.epsilon * root)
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

    def export(self) -> dict[str, Array]:
        return {f"layer_{i}": matrix for i, matrix in enumerate(self.net.matrices())}


def make_fused(
    matrices: list[Array], batch: int, leak: float | None, lr: float, epochs: int, **settings: Any
) -> Network:
    """`settings` are epsilon, l2 and clip."""
    block = round_up(batch)
    net = make_perceptron(matrices, leak, 3 * block, batch)
    targets = np.zeros_like(net.outputs[:block])
    rate = np.array([lr])
    engine = Fused(net, targets.ravel(), rate, **settings)
    network = make_network(net.inputs[: 2 * block], net.outputs, targets, rate, epochs, engine)
    net.memory[TARGET * net.parameters :][: net.parameters] = net.memory[: net.parameters]
    return network
