"""A saved agent's arrays as a compiled value function."""

import itertools
import math
from typing import Any, Self

import numpy as np

from bayes_shaping.arrays import Array, argmax, copy, fill
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Potential
from bayes_shaping.experts.sb3_policies import RECIPE, BaselinesModel
from bayes_shaping.networks.bins import AXIS, LAST, STRIDE, Bins
from bayes_shaping.networks.inputs import Inputs
from bayes_shaping.networks.neighbours import Neighbours, make_neighbours
from bayes_shaping.networks.perceptron import WEIGHTS, Perceptron, make_perceptron
from bayes_shaping.persistence import storage


@part
class Model(Potential):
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

    def evaluate(self, observation: Array) -> float:
        """Fill `values`, and return the potential."""
        self.inputs.compress(observation, self.compressed)
        self.inputs.expand(self.compressed, self.network.inputs[0])
        self.network.forward(WEIGHTS, 0, 0, 1)
        copy(self.network.outputs[0, : len(self.values)], self.values)
        return self.potential[self.states.nearest(self.compressed, np.inf)[0]]

    def for_run(self) -> Self:
        scratch = {"values": self.values.copy(), "compressed": self.compressed.copy(), "network": self.network.copied()}
        return self._replace(**scratch)  # type: ignore[attr-defined]

    def value(self, observation: Array) -> float:
        potential = self.evaluate(observation)
        return self.values[argmax(self.values)] + potential


@part
class PolicyModel(NetworkModel):
    """`values` are the actor's outputs."""

    critic: Perceptron
    value_scale: float

    def value(self, observation: Array) -> float:
        potential = self.evaluate(observation)
        copy(self.network.inputs[0], self.critic.inputs[0])
        self.critic.forward(WEIGHTS, 0, 0, 1)
        return self.value_scale * self.critic.outputs[0, 0] + potential

    def for_run(self) -> Self:
        return NetworkModel.for_run(self)._replace(critic=self.critic.copied())  # type: ignore[attr-defined]


class ImageModel:
    """The default convolutional networks, in torch. It has a model's `values` and `value`."""

    def __init__(self, arrays: dict[str, Array], outputs: int, image: list[int]) -> None:
        import torch

        from bayes_shaping.networks.convolution import Convolutional

        def load(prefix: str, outputs: int) -> Any:
            with torch.device("meta"):
                module = Convolutional(image, outputs)
            state = {
                k.removeprefix(prefix): torch.tensor(v, dtype=torch.float32)
                for k, v in arrays.items()
                if k.startswith(prefix)
            }
            module.load_state_dict(state, assign=True)
            return lambda vector: module(torch.tensor(vector[None], dtype=torch.float32))[0].numpy(force=True)

        _require(math.prod(image) == len(arrays["low"]))
        self.network = load("conv_", outputs)
        self.critic = load("critic_conv_", 1) if "value_scale" in arrays else None
        self.scale = float(arrays.get("value_scale", 1))
        self.potential = arrays["potential"].item()
        self.values = np.zeros(outputs)

    def value(self, observation: Array) -> float:
        self.values[:] = self.network(observation)
        return float(self.scale * self.critic(observation)[0] if self.critic else self.values.max()) + self.potential


def is_users_module(arrays: dict[str, Array]) -> bool:
    return any(name.startswith("module_") for name in arrays)


def make_model(arrays: dict[str, Array], actions: int, image: Any, source: str) -> Any:
    if is_users_module(arrays):
        raise InputError(
            "This agent is a torch module of your own, or needs a history of observations. "
            "Load its arrays named module_* with load_state_dict, "
            "and use the module itself."
        )
    try:
        with np.errstate(all="ignore"):
            if RECIPE in arrays:
                return BaselinesModel(arrays, actions)
            if "q" in arrays:
                return _table(arrays, actions)
            return ImageModel(arrays, actions, image) if image else _network(arrays, actions)
    except InputError:
        raise
    except (KeyError, ValueError, IndexError, TypeError, RuntimeError) as error:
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


def _perceptron(arrays: dict[str, Array], prefix: str, inputs: int, outputs: int) -> Perceptron:
    names = itertools.takewhile(arrays.__contains__, (f"{prefix}layer_{i}" for i in itertools.count()))
    layers = [arrays[name].astype(np.float32) for name in names]
    leak = None if "value_scale" in arrays else float(arrays["leak"])
    _require(layers, all(layer.ndim == 2 and np.isfinite(layer).all() for layer in layers), math.isfinite(leak or 0))
    _require([len(layer) - 1 for layer in layers] + [outputs] == [inputs] + [layer.shape[1] for layer in layers])
    return make_perceptron(layers, leak)


def _network(arrays: dict[str, Array], actions: int) -> Model:
    slots = np.array(arrays["slots"], np.int64)
    size = len(arrays["low"])
    inputs = Inputs(
        slots,
        arrays["one_hot"].astype(bool),
        arrays["centre"].astype(float),
        arrays["factor"].astype(float),
        float(arrays.get("limit", np.inf)),
        not arrays["one_hot"].any(),
    )
    _require(slots[0] == 0, np.diff(slots).min() > 0, inputs.limit > 0)
    _require(inputs.one_hot.shape == inputs.centre.shape == inputs.factor.shape == slots[1:].shape == (size,))
    states = arrays["states"].astype(float)
    potential = arrays["potential"].astype(float)
    _require(potential.ndim == 1, np.isfinite(potential).all(), np.isfinite(states).all())
    _require(states.shape == (len(potential), size), np.isfinite([inputs.centre, inputs.factor]).all())
    neighbours = make_neighbours(states if np.ptp(potential) > 0 else states[:1])
    shared = (
        np.zeros(actions),
        np.zeros(size),
        _perceptron(arrays, "", slots[-1], actions),
        inputs,
        neighbours,
        potential,
    )
    if "value_scale" not in arrays:
        return NetworkModel(*shared)
    _require(np.isfinite(arrays["value_scale"]))
    return PolicyModel(*shared, _perceptron(arrays, "critic_", slots[-1], 1), float(arrays["value_scale"]))
