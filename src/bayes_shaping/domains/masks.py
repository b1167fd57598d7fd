"""A task's action masks, as the flags that a learner reads."""

from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.tasks import boundary
from bayes_shaping.tasks.task import Task


class Masks:
    """There is a flag for each listed action, or else for each value of each dimension in turn."""

    def __init__(self, task: Task, listed: bool) -> None:
        self.listed = listed
        self.space = task.action_space
        self.choices = [len(task.actions)] if listed else task.heads.choices
        coordinates = task.action_coordinates
        if self.choices and coordinates.size > 1:  # a Tuple or a Dict too has a mask for each dimension
            self.space = gym.spaces.MultiDiscrete((coordinates.high - coordinates.low + 1).astype(int))

    def fill(self, legal: Array, mask: Any, ended: bool) -> None:
        if mask is None:
            legal[:] = True
        elif self.listed:
            legal[:] = boundary.read_mask(mask, self.space, len(legal))
        else:
            legal[:] = boundary.read_mask_by_dimension(mask, self.choices)
        options = [legal] if self.listed else np.split(legal, np.cumsum(self.choices)[:-1])
        if all(map(np.count_nonzero, options)):
            return
        if not ended:
            raise InputError("The task's action mask allows no action, in a state that does not end the episode.")
        legal[:] = True
