"""A saved agent's arrays as a compiled value function."""

import itertools
from typing import Self

import numpy as np

from bayes_shaping.compiler.parts import part
from bayes_shaping.core import storage
from bayes_shaping.core.arrays import Array, argmax, copy, fill
from bayes_shaping.core.bins import AXIS, LAST, STRIDE, Bins
from bayes_shaping.core.errors import InputError
from bayes_shaping.core.inputs import Inputs
from bayes_shaping.core.neighbours import Neighbours, make_neighbours
from bayes_shaping.core.perceptron import WEIGHTS, Perceptron, make_perceptron
from bayes_shaping.experts.base import Formula


class Model(Formula):
    """A shaped learner holds Q − Φ, so `value` adds back the Φ that was saved with it."""

    values: Array  # of each action, in the state last given to `value`


@part
class TableModel(Model):
    bins: Bins
    q: Array
    potential: Array

    def value(self, observation: Array) -> float:
        potential = 0.0
        fill(self.values, 0.0)
        for grid in range(len(self.bins.axes)):
            cell = self.bins.cell(observation, grid)
            potential += self.potential[cell]
            for action in range(len(self.values)):
                self.values[action] += self.q[cell, action]
        return self.values[argmax(self.values)] + potential

    def for_run(self) -> Self:
        return type(self)(self.values.copy(), self.bins, self.q, self.potential)


@part
class NetworkModel(Model):
    compressed: Array
    network: Perceptron
    inputs: Inputs
    states: Neighbours
    potential: Array  # at each of the states

    def value(self, observation: Array) -> float:
        self.inputs.compress(observation, self.compressed)
        self.inputs.expand(self.compressed, self.network.inputs[0])
        self.network.forward(WEIGHTS, 0, 0, 1)
        copy(self.network.outputs[0, : len(self.values)], self.values)
        return self.values[argmax(self.values)] + self.potential[self.states.nearest(self.compressed, np.inf)[0]]

    def for_run(self) -> Self:
        scratch = self.values.copy(), self.compressed.copy(), self.network.copied()
        return type(self)(*scratch, self.inputs, self.states, self.potential)


def is_users_module(arrays: dict[str, Array]) -> bool:
    return any(name.startswith("module_") for name in arrays)


def make_model(arrays: dict[str, Array], actions: int, source: str) -> Model:
    if is_users_module(arrays):
        raise InputError(
            "This agent is a torch module of your own. Load its arrays named module_* with load_state_dict, "
            "and use the module itself."
        )
    try:
        with np.errstate(all="ignore"):
            return (_table if "q" in arrays else _network)(arrays, actions)
    except (KeyError, ValueError, IndexError, TypeError) as error:
        raise storage.damaged(source, f"it has no array {error}" if type(error) is KeyError else error) from error


def _require(*conditions: object) -> None:
    # Compiled code does not check its indices.
    if not all(conditions):
        raise ValueError("its arrays do not fit together")


def _table(arrays: dict[str, Array], actions: int) -> Model:
    axes, q, potential = (np.array(arrays[name], float, order="C") for name in ("axes", "q", "potential"))
    starts = np.array(arrays["starts"], np.int64)
    _require(
        starts.ndim == potential.ndim == 1, np.isfinite(q).all(), not np.isinf(potential).any(), axes.shape[2:] == (5,)
    )
    _require(axes.ndim == 3, np.isfinite(axes).all(), q.shape == (len(potential), actions), starts.min() >= 0)
    _require(axes[..., [AXIS, LAST, STRIDE]].min() >= 0, axes[..., AXIS].max() < len(arrays["low"]))
    _require(
        len(starts) == len(axes) + 1,
        (starts[:-1] + (np.ceil(axes[..., LAST]) * axes[..., STRIDE]).sum(1) < len(q)).all(),
    )
    # It knows nothing of the cells that it never visited; they get its lowest value.
    lowest = np.nanmin(q.max(axis=1) + potential) if np.isfinite(potential).any() else 0.0
    return TableModel(np.zeros(actions), Bins(axes, starts), q, np.where(np.isnan(potential), lowest, potential))


def _network(arrays: dict[str, Array], actions: int) -> Model:
    layers = [
        arrays[name] for name in itertools.takewhile(arrays.__contains__, map("layer_{}".format, itertools.count()))
    ]
    slots, size = np.array(arrays["slots"], np.int64), len(arrays["low"])
    inputs = Inputs(
        slots,
        arrays["one_hot"].astype(bool),
        arrays["centre"].astype(float),
        arrays["factor"].astype(float),
        not arrays["one_hot"].any(),
    )
    _require(layers, all(layer.ndim == 2 and np.isfinite(layer).all() for layer in layers), np.isfinite(arrays["leak"]))
    widths = [slots[-1]] + [layer.shape[1] for layer in layers]
    _require([len(layer) - 1 for layer in layers] + [actions] == widths, slots[0] == 0, np.diff(slots).min() > 0)
    _require(inputs.one_hot.shape == inputs.centre.shape == inputs.factor.shape == slots[1:].shape == (size,))
    states, potential = arrays["states"].astype(float), arrays["potential"].astype(float)
    _require(potential.ndim == 1, np.isfinite(potential).all(), np.isfinite(states).all())
    _require(states.shape == (len(potential), size), np.isfinite([inputs.centre, inputs.factor]).all())
    neighbours = make_neighbours(states if np.ptp(potential) > 0 else states[:1])
    network = make_perceptron([layer.astype(np.float32) for layer in layers], float(arrays["leak"]))
    return NetworkModel(np.zeros(actions), np.zeros(size), network, inputs, neighbours, potential)
