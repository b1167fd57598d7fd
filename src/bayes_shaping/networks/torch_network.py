"""A learner's network as any torch module, on any device."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.networks import network
from bayes_shaping.networks.convolution import Convolutional
from bayes_shaping.networks.perceptron import round_up
from bayes_shaping.persistence.state import seeded


@part
class Torch:
    python: PythonCall
    arrays: PythonCall
    rows: Array

    def perform(self, operation: int, rows: int) -> None:
        self.rows[0] = rows
        self.python.call(operation)

    def export(self) -> dict[str, Array]:
        return self.arrays.call(0)


class Trainable:
    """An optimiser and its modules, for a checkpoint."""

    def __init__(self, optimiser: torch.optim.Optimizer, *modules: torch.nn.Module) -> None:
        self.optimiser, self.modules = optimiser, torch.nn.ModuleList(modules)

    def state(self) -> dict[str, Array]:
        tensors = {f"module {name}": tensor for name, tensor in self.modules.state_dict().items()}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{index} {name}": tensor for name, tensor in moments.items()}
        return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}

    def restore(self, state: Mapping[str, Array]) -> None:
        groups: dict[str, dict[str, torch.Tensor]] = {}
        for key, array in state.items():
            group, _, name = key.partition(" ")
            groups.setdefault(group, {})[name] = torch.tensor(array)
        self.modules.load_state_dict(groups.pop("module"))
        moments = {int(index): tensors for index, tensors in groups.items()}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})


class TorchPerceptron(torch.nn.Sequential):
    """The same network as the fused kernel's."""


def as_layers(weights: list[Array], leak: float | None) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for matrix in weights:
        linear: Any = torch.nn.utils.skip_init(torch.nn.Linear, len(matrix) - 1, matrix.shape[1])
        linear.weight.data, linear.bias.data = torch.tensor(matrix[:-1].T.copy()), torch.tensor(matrix[-1])
        layers += [linear, torch.nn.Tanh() if leak is None else torch.nn.LeakyReLU(leak)]
    return TorchPerceptron(*layers[:-1])


def seeded_module(factory: Callable[..., Any], inputs: int, actions: int, seed: int) -> torch.nn.Module:
    try:
        with seeded(seed):
            module = copy.deepcopy(factory) if isinstance(factory, torch.nn.Module) else factory(inputs, actions)
        shape = tuple(module.cpu().eval()(torch.zeros(2, inputs)).shape)
    except Exception as error:
        raise InputError(f"learner.network failed on {inputs} inputs with {type(error).__name__}: {error}") from error
    if shape != (2, actions):
        raise InputError(f"learner.network gave shape {shape} for 2 states and {actions} outputs.")
    return module


def make_torch(
    module: torch.nn.Module, shape: tuple[int, int], device: str, batch: int, **settings: Any
) -> network.Network:
    """`shape` is (inputs, actions), and `settings` are as for `make_fused`."""
    try:
        module = module.to(device).eval()
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"learner.device={device}: {str(error).splitlines()[0]}") from error
    target, block = copy.deepcopy(module), round_up(batch)
    inputs = torch.zeros(2 * block, shape[0])
    outputs, targets = torch.zeros(3 * block, shape[1]), torch.zeros(block, shape[1])
    groups: list[dict[str, Any]] = [
        {"params": [p for p in module.parameters() if p.ndim > 1], "weight_decay": 2 * settings["l2"]},
        {"params": [p for p in module.parameters() if p.ndim <= 1]},
    ]
    adam = torch.optim.Adam(groups, settings["lr"], eps=settings["epsilon"], fused=device in ("cpu", "cuda"))
    lr, rows = np.array([settings["lr"]]), np.zeros(1, np.int64)

    prepared: list[torch.Tensor] = []  # the outputs of PREPARE, with their graph

    def forward_for_learning() -> torch.Tensor:
        learned = module.train()(inputs[: rows[0]].to(device))
        module.eval()
        return learned

    def learn(of_targets: bool) -> None:
        given = targets[: rows[0]].to(device)
        for group in adam.param_groups:
            group["lr"] = float(lr[0])
        for _ in range(settings["epochs"]):
            adam.zero_grad()
            learned = prepared.pop() if prepared else forward_for_learning()
            torch.nn.functional.mse_loss(learned, given).backward() if of_targets else learned.backward(given)
            if settings["clip"]:
                torch.nn.utils.clip_grad_norm_(module.parameters(), settings["clip"])
            adam.step()

    def perform(operation: int) -> None:
        if operation in (network.FIT, network.DESCEND):
            learn(operation == network.FIT)
        elif operation == network.PREPARE:
            prepared.append(forward_for_learning())
            outputs[: rows[0]] = prepared[0].detach()
        elif operation == network.COPY_TO_TARGET:
            target.load_state_dict(module.state_dict())
        elif operation == network.EVALUATE_TARGET:
            with torch.no_grad():
                outputs[2 * block :] = target(inputs[block:].to(device))
        else:
            with torch.no_grad():
                outputs[: rows[0]] = module(inputs[: rows[0]].to(device))

    engine = Torch(PythonCall(perform, Trainable(adam, module, target)), PythonCall(lambda _: _arrays(module)), rows)
    return network.make_network(inputs.numpy(), outputs.numpy(), targets.numpy(), lr, engine)


def _arrays(module: torch.nn.Module) -> dict[str, Array]:
    if not isinstance(module, TorchPerceptron):
        prefix = "conv" if isinstance(module, Convolutional) else "module"
        return {f"{prefix}_{key}": value.numpy(force=True) for key, value in module.state_dict().items()}
    return {
        f"layer_{i}": np.vstack([layer.weight.numpy(force=True).T, layer.bias.numpy(force=True)])
        for i, layer in enumerate(layer for layer in module if isinstance(layer, torch.nn.Linear))
    }
