"""A user's own potential: a Python function or a torch module."""

import copy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym

from bayes_shaping.experts.base import Expert, Potential, Problem
from bayes_shaping.user_code import load_function, source_files


class Function(Expert):
    function: str | Callable[..., Any]

    def build(self, problem: Problem) -> Potential:
        function = load_function(self.function)
        torch = sys.modules.get("torch")  # a module can exist only if the user has imported torch
        if torch and isinstance(function, torch.nn.Module):
            return ModuleValue(function, problem.task.observation_space)
        return function

    def files(self) -> list[Path]:
        return source_files(self.function)


class ModuleValue:
    """A module's largest output for a batch of one flattened observation, so that Q-networks work too."""

    def __init__(self, module: Any, space: gym.Space[Any]) -> None:
        self.module, self.space = copy.deepcopy(module).eval().requires_grad_(False), space

    def __call__(self, observation: Any) -> Any:
        import torch

        like = next(self.module.parameters(), torch.zeros(0))
        is_box = isinstance(self.space, gym.spaces.Box)  # images keep their shape
        array = observation if is_box else gym.spaces.flatten(self.space, observation)
        return self.module(torch.tensor(array, dtype=like.dtype, device=like.device)[None]).max()
