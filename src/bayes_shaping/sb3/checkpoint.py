"""A model in training, for `capture`. Stable-Baselines3's own files hold pickles."""

from typing import Any

import numpy as np
from stable_baselines3.common.save_util import recursive_getattr

from bayes_shaping.arrays import Array
from bayes_shaping.sb3 import private
from bayes_shaping.sb3.shaping import Shaping

_COUNTERS = "num_timesteps", "exploration_rate", *private.COUNTERS


class ModelState:
    def __init__(self, shaping: Shaping) -> None:
        self.model = shaping.model
        self.replay = shaping.replay
        self.tilter = shaping.tilter

    def state(self) -> dict[str, Any]:
        model = self.model
        return {
            "parameters": model.get_parameters(),
            "variables": {name: recursive_getattr(model, name) for name in private.variable_names(model)},
            "counters": {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)},
            "random_actions": model.action_space.np_random.bit_generator.state,
            "kept": self.tilter and self.tilter.kept,
            "moments": [vars(each) for each in self._moments()],
            "buffer": self.replay and [self.replay.buffer.pos, self.replay.buffer.full, self._buffer_arrays()],
        }

    def restore(self, state: dict[str, Any]) -> None:
        model = self.model
        model.set_parameters(state["parameters"], device=model.device)
        for name in private.variable_names(model):
            recursive_getattr(model, name).data.copy_(state["variables"][name])
        vars(model).update({name: state["counters"][name] for name in _COUNTERS if hasattr(model, name)})
        model.action_space.np_random.bit_generator.state = state["random_actions"]
        if self.tilter:
            self.tilter.kept = state["kept"]
        for moments, saved in zip(self._moments(), state["moments"], strict=True):
            vars(moments).update(saved)
        if self.replay:
            self.replay.buffer.pos, self.replay.buffer.full, arrays = state["buffer"]
            for name, array in self._buffer_arrays().items():
                array[...] = arrays[name]

    def _moments(self) -> list[Any]:
        normaliser = self.model.get_vec_normalize_env()
        return [normaliser.ret_rms, normaliser.obs_rms] if normaliser else []

    def _buffer_arrays(self) -> dict[str, Array]:
        """Views of the rows in use."""
        assert self.replay
        buffer = self.replay.buffer
        found = {}
        for name, value in {**vars(buffer), "terms": self.replay.terms}.items():
            for key, array in value.items() if isinstance(value, dict) else [("", value)]:
                if isinstance(array, np.ndarray) and array.dtype != object:
                    found[f"buffer.{name}.{key}"] = array[: buffer.size() + 1] if array.ndim > 1 else array
        return found
