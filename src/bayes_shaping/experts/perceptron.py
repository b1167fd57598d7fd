"""A trained network, evaluated on one state."""

from typing import Self

import numpy as np

from bayes_shaping.compiler.parts import Array, part


@part
class Perceptron:
    weights: Array  # every layer's [inputs + 1, outputs] matrix, end to end; the last row is the bias
    widths: Array
    leak: float
    units: Array  # a row for each layer: the caller fills the first, and `forward` the others

    def forward(self) -> None:
        at, last = 0, len(self.widths) - 1
        for layer in range(last):
            inputs, width = self.widths[layer], self.widths[layer + 1]
            out, bias = self.units[layer + 1], self.weights[at + inputs * width :]
            for j in range(width):
                out[j] = bias[j]
            for i in range(inputs):
                value, row = self.units[layer, i], self.weights[at + i * width :]
                for j in range(width):
                    out[j] += value * row[j]
            for j in range(width if layer + 1 < last else 0):
                out[j] = max(out[j], self.leak * out[j])
            at += (inputs + 1) * width

    def copied(self) -> Self:
        return type(self)(self.weights, self.widths, self.leak, self.units.copy())


def make_perceptron(layers: list[Array], leak: float) -> Perceptron:
    widths = np.array([len(layers[0]) - 1] + [layer.shape[1] for layer in layers])
    weights = np.concatenate([layer.ravel() for layer in layers], dtype=float)
    return Perceptron(weights, widths, leak, np.zeros((len(widths), widths.max())))
