"""A user's own advice: a Python function or a torch module."""

import copy
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
from pydantic import AliasChoices, Field

from bayes_shaping.core.user_code import load_function
from bayes_shaping.experts.actions import ActionExpert, Advice, python_rater
from bayes_shaping.experts.base import Expert, Potential, Problem


class Function(Expert):
    function: str | Callable[..., Any]

    def build(self, problem: Problem) -> Potential:
        function = load_function(self.function)
        torch = sys.modules.get("torch")  # a module can exist only if the user has imported torch
        if torch and isinstance(function, torch.nn.Module):
            return ModuleValue(function, problem.task.observation_space)
        return function

    def code(self) -> list[Any]:
        return [self.function]


class ModuleValue:
    """A module's largest output for a batch of one flattened observation, so that Q-networks work too."""

    def __init__(self, module: Any, space: gym.Space[Any]) -> None:
        self.users_code, self.space = copy.deepcopy(module).eval().requires_grad_(False), space
        # Stable-Baselines3's networks flatten for themselves.
        self.takes_observations = hasattr(module, "features_extractor") and hasattr(module, "observation_space")

    def __call__(self, observation: Any) -> Any:
        import torch

        like = next(self.users_code.parameters(), torch.zeros(0))

        def batch(array: Any) -> Any:
            return torch.tensor(array, dtype=like.dtype, device=like.device)[None]

        if self.takes_observations and isinstance(observation, dict):
            return self.users_code({key: batch(value) for key, value in observation.items()}).max()
        as_it_is = self.takes_observations or isinstance(self.space, gym.spaces.Box)  # images keep their shape
        return self.users_code(batch(observation if as_it_is else gym.spaces.flatten(self.space, observation))).max()


class Rating(ActionExpert):
    """A function of an observation and an action."""

    function: str | Callable[..., Any] = Field(validation_alias=AliasChoices("advice", "potential"))

    def build(self, problem: Problem) -> Advice:
        function = load_function(self.function)
        return self.advise(
            lambda observe, rng: python_rater(problem.name, function, problem.task, observe), "blend", True
        )

    def code(self) -> list[Any]:
        return [self.function]
