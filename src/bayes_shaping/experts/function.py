"""A user's own advice: a Python function or a torch module."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import AliasChoices, Field

from bayes_shaping.core.spaces import row_of
from bayes_shaping.core.user_code import load_function
from bayes_shaping.experts.actions import ActionExpert, Advice, python_rater
from bayes_shaping.experts.base import Expert, Potential, Problem
from bayes_shaping.experts.python import Batched


class Function(Expert):
    function: str | Callable[..., Any]
    batched: bool = False  # whether it takes a batch of observations, and returns an array

    def build(self, problem: Problem) -> Potential:
        function = load_function(self.function)
        torch = sys.modules.get("torch")  # a module can exist only if the user has imported torch
        if torch and isinstance(function, torch.nn.Module):
            return ModuleValue(function, problem.task.observation_space)
        return Batched(function) if self.batched else function

    def code(self) -> list[Any]:
        return [self.function]


class ModuleValue(Batched):
    """A module's largest output for each flattened observation, so that Q-networks work too."""

    def __init__(self, module: Any, space: gym.Space[Any]) -> None:
        self.users_code: Any = copy.deepcopy(module).eval().requires_grad_(False)
        # Stable-Baselines3's networks flatten for themselves, and images keep their shape.
        self.as_it_is = hasattr(module, "features_extractor") or isinstance(space, gym.spaces.Box)
        self.space = space

    def __call__(self, batch: Any, **context: Any) -> Any:
        import torch

        like = next(self.users_code.parameters(), torch.zeros(0))

        def tensor(array: Any) -> Any:
            return torch.as_tensor(array, dtype=like.dtype, device=like.device)

        if not self.as_it_is:
            batch = np.array([gym.spaces.flatten(self.space, row_of(batch, i)) for i in range(_length(batch))])
        outputs = self.users_code(
            {k: tensor(v) for k, v in batch.items()} if isinstance(batch, dict) else tensor(batch)
        )
        return outputs.reshape(_length(batch), -1).amax(1)


def _length(batch: Any) -> int:
    if isinstance(batch, dict | tuple):
        return _length(next(iter(batch.values() if isinstance(batch, dict) else batch)))
    return len(batch)


class Rating(ActionExpert):
    """A function of an observation and an action."""

    function: str | Callable[..., Any] = Field(validation_alias=AliasChoices("advice", "potential"))

    def build(self, problem: Problem) -> Advice:
        function = load_function(self.function)
        return self.advise(
            lambda view, candidates, rng: python_rater(problem.name, function, problem.task, view, candidates),
            "blend",
            True,
        )

    def code(self) -> list[Any]:
        return [self.function]
