"""A user's own advice: a Python function or a torch module."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import AliasChoices, Field

from bayes_shaping.experts.actions import ActionAdvice, ActionExpert, python_rating
from bayes_shaping.experts.base import AnyPotential, Expert, Problem
from bayes_shaping.experts.foreign import check_object, is_q_network
from bayes_shaping.experts.python import Batched
from bayes_shaping.settings.user_code import load_function
from bayes_shaping.tasks.spaces import row_of


class Function(Expert):
    function: str | Callable[..., Any]
    batched: bool = False  # whether it takes a batch of observations, and returns an array

    def build(self, problem: Problem) -> AnyPotential:
        function = load_function(self.function)
        check_object(function)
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
        self.space = space
        self.is_q_network = is_q_network(module)

    def __call__(self, batch: Any, **extras: Any) -> Any:
        import torch

        module = self.users_code
        count = _length(batch)
        if self.is_q_network:  # as its own `predict` prepares them
            return module(module.obs_to_tensor(batch)[0]).amax(1)
        if not isinstance(self.space, gym.spaces.Box):  # images keep their shape
            batch = np.array([gym.spaces.flatten(self.space, row_of(batch, i)) for i in range(count)])
        like = next(module.parameters(), torch.zeros(0))
        return module(torch.as_tensor(batch, dtype=like.dtype, device=like.device)).reshape(count, -1).amax(1)


def _length(batch: Any) -> int:
    if isinstance(batch, dict | tuple):
        return _length(next(iter(batch.values() if isinstance(batch, dict) else batch)))
    return len(batch)


class Rating(ActionExpert):
    """A function of an observation and an action."""

    function: str | Callable[..., Any] = Field(validation_alias=AliasChoices("advice", "potential"))

    def build(self, problem: Problem) -> ActionAdvice:
        function = load_function(self.function)
        check_object(function)
        return self.advise(
            lambda context, candidates, rng: python_rating(problem.name, function, problem.task, context, candidates),
            "blend",
            True,
        )

    def code(self) -> list[Any]:
        return [self.function]
