"""How a saved agent turns its network's outputs into an action."""

from typing import Any

import numpy as np
from gymnasium import spaces

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.tasks.boundary import read_mask

_OF_POLICIES = {"value_scale", "choices", "action_centre"}  # arrays that a learner of Q does not save


class Chooser:
    """From a saved agent's `about` and arrays."""

    def __init__(self, about: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.arrays = arrays
        self.is_policy = bool(_OF_POLICIES & arrays.keys())
        self.about = about
        self.options = about.get("action_values") or [about["actions"]]  # of each dimension
        self.is_continuous = "action_centre" in arrays
        self.by_dimension = "choices" in arrays and len(arrays["choices"]) > 1
        self.outputs = (
            len(arrays["action_centre"])
            if self.is_continuous
            else sum(self.options)
            if self.by_dimension
            else about["actions"]
        )

    def masked(self, outputs: Array, mask: Any) -> Array:
        if mask is None or self.is_continuous:
            return outputs
        if self.by_dimension and np.size(mask) == self.about["actions"] != len(outputs):
            joint = np.reshape(mask, self.options)
            axes = set(range(len(self.options)))
            mask = np.concatenate([joint.any(axis=tuple(axes - {axis})) for axis in sorted(axes)])
        space = spaces.Discrete(len(outputs)) if self.by_dimension else spaces.MultiDiscrete(self.options)
        legal = read_mask(mask, space, len(outputs))
        if not legal.any():
            raise InputError("The action mask allows no action.")
        return np.where(legal, outputs, -np.inf)

    def coordinates(self, outputs: Array) -> Array:
        """Of the greedy action."""
        low = self.arrays["action_low"]
        high = self.arrays["action_high"]
        if self.is_continuous:
            return np.clip(self.arrays["action_centre"] + self.arrays["action_scale"] * outputs, low, high)
        if self.by_dimension:
            return low + [each.argmax() for each in np.split(outputs, np.cumsum(self.options)[:-1])]
        return low + np.unravel_index(outputs.argmax(), self.options)

    def action(self, outputs: Array) -> Any:
        if not self.is_policy:
            return int(outputs.argmax())
        vector = self.coordinates(outputs)
        shape = self.about["action_shape"]
        if shape == [] and not self.is_continuous:
            return int(vector[0])
        return vector.astype(np.float32 if self.is_continuous else np.int64).reshape(-1 if shape is None else shape)
