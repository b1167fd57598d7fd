"""A model in training as arrays and JSON. Stable-Baselines3's own files hold pickles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.save_util import recursive_getattr

from bayes_shaping.arrays import Array
from bayes_shaping.persistence.state import as_array, from_array
from bayes_shaping.sb3.shaping import Shaping

_COUNTERS = ["num_timesteps", "_episode_num", "_n_updates", "_current_progress_remaining"]
_COUNTERS += ["_n_calls", "exploration_rate"]  # DQN's


class ModelState:
    def __init__(self, shaping: Shaping) -> None:
        self.model, self.replay, self.tilter = shaping.model, shaping.replay, shaping.tilter

    def state(self) -> dict[str, Array]:
        model, arrays = self.model, dict[str, Array]()
        content = {
            "parameters": model.get_parameters(),
            "variables": {name: recursive_getattr(model, name) for name in model._get_torch_save_params()[1]},
            "counters": {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)},
            "random_actions": model.action_space.np_random.bit_generator.state,
            "kept": self.tilter and self.tilter.kept,
        }
        if self.replay:
            buffer = self.replay.buffer
            content["buffer"] = {"pos": buffer.pos, "full": buffer.full}
            arrays |= self._buffer_arrays()
        for name, moments in self._moments().items():
            arrays |= {f"{name}.{key}": np.asarray(value) for key, value in vars(moments).items()}
        return {"content": as_array(_packed(content, arrays)), **arrays}

    def restore(self, state: Mapping[str, Array]) -> None:
        model, content = self.model, _unpacked(from_array(state["content"]), state)
        model.set_parameters(content["parameters"], device=model.device)
        for name in model._get_torch_save_params()[1]:
            recursive_getattr(model, name).data.copy_(content["variables"][name])
        vars(model).update({name: content["counters"][name] for name in _COUNTERS if hasattr(model, name)})
        model.action_space.np_random.bit_generator.state = content["random_actions"]
        if self.tilter:
            self.tilter.kept = content["kept"]
        for name, moments in self._moments().items():
            vars(moments).update({key: state[f"{name}.{key}"].copy() for key in vars(moments)})
        if self.replay:
            buffer = self.replay.buffer
            buffer.pos, buffer.full = content["buffer"]["pos"], content["buffer"]["full"]
            for name, array in self._buffer_arrays().items():
                array[...] = state[name]

    def _moments(self) -> dict[str, Any]:
        """VecNormalize's."""
        normaliser = self.model.get_vec_normalize_env()
        return {"returns": normaliser.ret_rms, "observations": normaliser.obs_rms} if normaliser else {}

    def _buffer_arrays(self) -> dict[str, Array]:
        """Views of the rows in use."""
        assert self.replay
        buffer, found = self.replay.buffer, {}
        for name, value in {**vars(buffer), "terms": self.replay.terms}.items():
            for key, array in value.items() if isinstance(value, dict) else [("", value)]:
                if isinstance(array, np.ndarray) and array.dtype != object:
                    found[f"buffer.{name}.{key}"] = array[: buffer.size() + 1] if array.ndim > 1 else array
        return found


def _packed(value: Any, arrays: dict[str, Array]) -> Any:
    """As JSON, with each tensor moved to `arrays`. An optimiser's keys are integers, so a dict becomes pairs."""
    if isinstance(value, torch.Tensor):
        name = f"tensor.{len(arrays)}"
        arrays[name] = value.numpy(force=True)
        return {"tensor": name}
    if isinstance(value, dict):
        return {"pairs": [[key, _packed(each, arrays)] for key, each in value.items()]}
    if isinstance(value, list | tuple):
        return [_packed(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpacked(value: Any, arrays: Mapping[str, Array]) -> Any:
    if isinstance(value, list):
        return [_unpacked(each, arrays) for each in value]
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return torch.tensor(arrays[value["tensor"]])
    return {key: _unpacked(each, arrays) for key, each in value["pairs"]}
