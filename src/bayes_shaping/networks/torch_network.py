"""A learner's network as any torch module, on any device."""

import copy
from collections.abc import Callable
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
from bayes_shaping.tasks.seeding import seeded


@part
class Torch:
    """Each call takes a number of rows."""

    evaluate: PythonCall
    evaluate_target: PythonCall
    evaluate_to_learn: PythonCall
    fit: PythonCall
    descend: PythonCall
    update_target: PythonCall  # its owner is the `Trainable`

    def forward(self, rows: int, by_target: bool, to_learn: bool) -> None:
        if by_target:
            self.evaluate_target.call(rows)
        elif to_learn:
            self.evaluate_to_learn.call(rows)
        else:
            self.evaluate.call(rows)

    def learn(self, rows: int, of_targets: bool) -> None:
        (self.fit if of_targets else self.descend).call(rows)

    def copy_to_target(self) -> None:
        self.update_target.call(0)

    def export(self) -> dict[str, Array]:
        return _arrays(self.update_target.owner.module)


class Trainable:
    """A module, its target network and its optimiser. `settings` are as for `make_fused`."""

    def __init__(self, module: torch.nn.Module, shape: tuple[int, int], device: str, block: int, settings: Any) -> None:
        self.module = module
        self.target = copy.deepcopy(module)
        self.device = device
        self.clip = settings["clip"]
        self.inputs = torch.zeros(2 * block, shape[0])
        self.outputs = torch.zeros(3 * block, shape[1])
        self.targets = torch.zeros(block, shape[1])
        self.lr = np.array([settings["lr"]])
        self.graph: torch.Tensor | None = None  # the outputs that are about to be learned from
        groups: list[dict[str, Any]] = [
            {"params": [p for p in module.parameters() if p.ndim > 1], "weight_decay": 2 * settings["l2"]},
            {"params": [p for p in module.parameters() if p.ndim <= 1]},
        ]
        self.adam = torch.optim.Adam(groups, settings["lr"], eps=settings["epsilon"], fused=device in ("cpu", "cuda"))

    @torch.no_grad()
    def evaluate(self, rows: int) -> None:
        self.outputs[:rows] = self.module(self.inputs[:rows].to(self.device))

    @torch.no_grad()
    def evaluate_target(self, rows: int) -> None:
        block = len(self.targets)
        self.outputs[2 * block :] = self.target(self.inputs[block:].to(self.device))

    def evaluate_to_learn(self, rows: int) -> None:
        self.graph = self._in_training_mode(rows)
        self.outputs[:rows] = self.graph.detach()

    def _in_training_mode(self, rows: int) -> torch.Tensor:
        outputs = self.module.train()(self.inputs[:rows].to(self.device))
        self.module.eval()
        return outputs

    def learn(self, rows: int, of_targets: bool) -> None:
        outputs = self._in_training_mode(rows) if self.graph is None else self.graph
        self.graph = None
        given = self.targets[:rows].to(self.device)
        for group in self.adam.param_groups:
            group["lr"] = float(self.lr[0])
        self.adam.zero_grad()
        if of_targets:
            torch.nn.functional.mse_loss(outputs, given).backward()
        else:
            outputs.backward(given)
        if self.clip:
            torch.nn.utils.clip_grad_norm_(self.module.parameters(), self.clip)
        self.adam.step()

    def state(self) -> list[Any]:
        return [each.state_dict() for each in (self.module, self.target, self.adam)]

    def restore(self, state: list[Any]) -> None:
        self.module.load_state_dict(state[0])
        self.target.load_state_dict(state[1])
        self.adam.load_state_dict(state[2])


class TorchPerceptron(torch.nn.Sequential):
    """The same network as the fused kernel's."""


def as_layers(weights: list[Array], leak: float | None) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for matrix in weights:
        linear: Any = torch.nn.utils.skip_init(torch.nn.Linear, len(matrix) - 1, matrix.shape[1])
        linear.weight.data = torch.tensor(matrix[:-1].T.copy())
        linear.bias.data = torch.tensor(matrix[-1])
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
    trainable = Trainable(module, shape, device, round_up(batch), settings)
    engine = Torch(
        evaluate=PythonCall(trainable.evaluate),
        evaluate_target=PythonCall(trainable.evaluate_target),
        evaluate_to_learn=PythonCall(trainable.evaluate_to_learn),
        fit=PythonCall(lambda rows: trainable.learn(rows, of_targets=True)),
        descend=PythonCall(lambda rows: trainable.learn(rows, of_targets=False)),
        update_target=PythonCall(lambda _: trainable.target.load_state_dict(module.state_dict()), trainable),
    )
    inputs, outputs, targets = (each.numpy() for each in (trainable.inputs, trainable.outputs, trainable.targets))
    return network.make_network(inputs, outputs, targets, trainable.lr, settings["epochs"], engine)


def _arrays(module: torch.nn.Module) -> dict[str, Array]:
    if not isinstance(module, TorchPerceptron):
        prefix = "conv" if isinstance(module, Convolutional) else "module"
        return {f"{prefix}_{key}": value.numpy(force=True) for key, value in module.state_dict().items()}
    return {
        f"layer_{i}": np.vstack([layer.weight.numpy(force=True).T, layer.bias.numpy(force=True)])
        for i, layer in enumerate(layer for layer in module if isinstance(layer, torch.nn.Linear))
    }
