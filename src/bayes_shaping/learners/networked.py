"""The settings that DQN and PPO share: which network they learn, and where."""

import itertools
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.compiler.cache import compiles
from bayes_shaping.learners.base import Learner
from bayes_shaping.networks.fused import make_fused
from bayes_shaping.networks.network import Network
from bayes_shaping.settings.base import Count, NonNegative
from bayes_shaping.settings.user_code import load_function
from bayes_shaping.tasks.task import Task


class Networked(Learner):
    hidden: list[Count]
    clip: NonNegative
    backend: Literal["auto", "torch"]
    device: str
    network: str | Callable[..., Any] | None

    def code(self) -> list[Any]:
        return [self.network] if self.network else []

    def calls_python(self, task: Task) -> bool:
        chosen = self.backend == "torch" or self.device != "cpu" or self.network is not None
        return chosen or task.image is not None or not compiles()

    def make_network(
        self,
        task: Task,
        inputs: int,
        outputs: int,
        initial: Callable[[list[int]], list[Array]],
        batch: int,
        rng: np.random.Generator,
        last_gain: float = 1.0,
        **settings: Any,
    ) -> Network:
        """`initial` gives a perceptron's matrices from its widths. `settings` are as for `make_fused`."""
        widths = [inputs, *self.hidden, outputs]
        is_perceptron = not (self.network or task.image)
        size = 3 * sum(n * m for n, m in itertools.pairwise(widths)) * is_perceptron + 2 * batch * sum(widths)
        limits.check_size("The network", size, "Lower learner.hidden or learner.batch.")
        if not self.calls_python(task):
            return make_fused(initial(widths), batch, clip=self.clip, **settings)
        from bayes_shaping.networks import torch_network
        from bayes_shaping.networks.convolution import Convolutional

        if is_perceptron:
            module = torch_network.as_layers(initial(widths), settings["leak"])
        else:
            factory = load_function(self.network or (lambda _, outputs: Convolutional(task.image, outputs, last_gain)))
            module = torch_network.seeded_module(factory, inputs, outputs, int(rng.integers(2**63)))
        return torch_network.make_torch(module, (inputs, outputs), self.device, batch, clip=self.clip, **settings)
