"""A saved Stable-Baselines3 policy, rebuilt from JSON and arrays. Only the classes listed here are ever made."""

import importlib
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from bayes_shaping import limits
from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.persistence.state import from_array

RECIPE, PARAMETER = "sb3", "sb3_"  # the name of an array of JSON, and the prefix of the policy's own
_SIZES = ("net_arch", "n_critics", "n_quantiles", "features_extractor_kwargs")
_ALLOWED = {
    "stable_baselines3.common.policies": "ActorCriticPolicy ActorCriticCnnPolicy MultiInputActorCriticPolicy",
    "stable_baselines3.dqn.policies": "DQNPolicy CnnPolicy MultiInputPolicy",
    "stable_baselines3.sac.policies": "SACPolicy CnnPolicy MultiInputPolicy",
    "stable_baselines3.td3.policies": "TD3Policy CnnPolicy MultiInputPolicy",
    "sb3_contrib.common.maskable.policies": (
        "MaskableActorCriticPolicy MaskableActorCriticCnnPolicy MaskableMultiInputActorCriticPolicy"
    ),
    "sb3_contrib.qrdqn.policies": "QRDQNPolicy CnnPolicy MultiInputPolicy",
    "sb3_contrib.tqc.policies": "TQCPolicy CnnPolicy MultiInputPolicy",
    "sb3_contrib.crossq.policies": "CrossQPolicy",
    "stable_baselines3.common.torch_layers": "FlattenExtractor NatureCNN CombinedExtractor",
    "torch.nn.modules.activation": "ReLU Tanh ELU LeakyReLU GELU SiLU SELU Mish Sigmoid Softplus",
}


def _check_allowed(module: str, name: str) -> None:
    if name not in _ALLOWED.get(module, "").split():
        raise LookupError(f"{module}:{name} is not one of Stable-Baselines3's own classes")


def as_json(value: Any) -> Any:
    """A policy's class or options. Raises LookupError for what could not be rebuilt."""
    if isinstance(value, type):
        _check_allowed(value.__module__, value.__qualname__)
        return {"class": [value.__module__, value.__qualname__]}
    if isinstance(value, dict):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, bool | int | float | str | None):
        raise LookupError(f"{type(value).__name__} is not JSON")
    return value


def _from_json(value: Any) -> Any:
    if isinstance(value, dict) and "class" in value:
        module, name = value["class"]
        _check_allowed(module, name)
        return getattr(importlib.import_module(module), name)
    if isinstance(value, dict):
        return {key: _from_json(each) for key, each in value.items()}
    return [_from_json(each) for each in value] if isinstance(value, list) else value


def _largest_in(value: Any) -> float:
    if isinstance(value, dict | list):
        return max(map(_largest_in, value.values() if isinstance(value, dict) else value), default=0)
    return value if isinstance(value, int) else 0


def leaves(space: Any) -> list[tuple[Any, Any]]:
    """Each key and its space, or None and the whole. Stable-Baselines3 allows no deeper nesting."""
    return list(space.items()) if isinstance(space, spaces.Dict) else [(None, space)]


def space_as_json(space: Any) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return ["Dict", [[key, space_as_json(each)] for key, each in space.items()]]
    if isinstance(space, spaces.Box):  # the range only tells an image from other arrays
        return ["Box", [float(space.low.min()), float(space.high.max()), list(space.shape), space.dtype.name]]
    if isinstance(space, spaces.MultiDiscrete):
        return ["MultiDiscrete", space.nvec.tolist()]
    return ["Discrete" if isinstance(space, spaces.Discrete) else "MultiBinary", np.asarray(space.n).tolist()]


def _space(kind: str, content: Any) -> Any:
    if kind == "Dict":
        return spaces.Dict([(key, _space(*each)) for key, each in content])
    if kind == "Box":
        low, high, shape, dtype = content
        limits.check_size("The agent's observations", math.prod(shape), "Its file is damaged.")
        return spaces.Box(low, high, tuple(shape), np.dtype(dtype).type)
    kinds = {"Discrete": spaces.Discrete, "MultiDiscrete": spaces.MultiDiscrete, "MultiBinary": spaces.MultiBinary}
    return kinds[kind](content)


class BaselinesModel:
    """It has a model's `value`, and its `values`: Q, logits, or a continuous action."""

    def __init__(self, arrays: dict[str, Array], outputs: int) -> None:
        recipe = from_array(arrays[RECIPE])
        if not all(np.isfinite(array).all() for name, array in arrays.items() if name not in ("low", "high")):
            raise ValueError("its arrays are not all finite")
        try:
            self.policy = _rebuilt(recipe, arrays)
        except ImportError as error:
            raise InputError(f"This agent needs {error.name}: pip install 'bayes-shaping[sb3]'") from error
        except (LookupError, AssertionError, AttributeError, MemoryError) as error:
            raise ValueError(f"its policy cannot be rebuilt: {error}") from error
        self.shapes = recipe["shapes"]
        self.normalisation = arrays["normalisation"]
        self.states = arrays["states"]
        self.potential = arrays["potential"]
        self.scale = float(arrays["reward_scale"])
        self.spread = self.states.std(axis=0, dtype=float) + 1e-9
        self.values = np.zeros(outputs)
        self.value(np.zeros(len(arrays["low"])))  # which fails if the arrays do not fit together

    def value(self, observation: Array) -> float:
        import torch

        with torch.no_grad():
            value, outputs = self._evaluate(self._as_seen(observation))
        self.values[:] = np.ravel(outputs)
        nearest = np.square((self.states - observation) / self.spread).sum(axis=1).argmin()
        return self.scale * float(value) + float(self.potential[nearest])

    def _as_seen(self, observation: Array) -> Any:
        centre, spread, limit = self.normalisation
        vector = np.clip((observation - centre) / spread, -limit, limit).astype(np.float32)
        pieces = np.split(vector, np.cumsum([math.prod(shape) for shape in self.shapes])[:-1])
        keys = [key for key, _ in leaves(self.policy.observation_space)]
        seen = {key: piece.reshape(1, *shape) for key, piece, shape in zip(keys, pieces, self.shapes, strict=True)}
        return seen.get(None, seen)

    def _evaluate(self, seen: Any) -> tuple[Any, Array]:
        import torch

        policy = self.policy
        tensor = self.policy.obs_to_tensor(seen)[0]
        if isinstance(policy.action_space, spaces.Box):
            action = policy.predict(seen, deterministic=True)[0]
            if hasattr(policy, "predict_values"):
                return policy.predict_values(tensor), action
            estimates = policy.critic(tensor, policy(tensor, deterministic=True))
            return torch.stack(list(estimates)).mean(), action
        if not hasattr(policy, "predict_values"):
            q = policy.q_net(tensor) if hasattr(policy, "q_net") else policy.quantile_net(tensor).mean(dim=1)
            return q.max(), self.scale * q.numpy()
        features = policy.extract_features(tensor)
        hidden = policy.mlp_extractor.forward_actor(features if policy.share_features_extractor else features[0])
        logits = policy.action_net(hidden)[0].numpy()
        # MaskablePPO has a logit for each value of a flag; the others have one for the flag.
        if isinstance(policy.action_space, spaces.MultiBinary) and len(logits) == policy.action_space.n:
            logits = np.column_stack([np.zeros_like(logits), logits])
        return policy.predict_values(tensor), logits


def _rebuilt(recipe: dict[str, Any], arrays: dict[str, Array]) -> Any:
    import torch

    state = {name.removeprefix(PARAMETER): torch.tensor(arrays[name]) for name in arrays if name.startswith(PARAMETER)}
    kind = _from_json(recipe["policy"])
    options = _from_json(recipe["options"])
    widest = max(len(state), *(max(tensor.shape, default=1) for tensor in state.values()))
    if _largest_in([options.get(key) for key in _SIZES]) > widest:  # before any memory is taken for them
        raise ValueError("its policy's sizes are larger than its arrays")
    observations = _space(*recipe["observation_space"])
    actions = _space(*recipe["action_space"])
    if isinstance(actions, spaces.Box):
        low, high = (
            arrays[name].reshape(actions.shape).astype(actions.dtype) for name in ("action_low", "action_high")
        )
        actions = spaces.Box(low, high, dtype=low.dtype.type)
    with torch.random.fork_rng(devices=[]):  # new layers draw their first weights
        policy = kind(observations, actions, lambda _: 0.0, **options)
    policy.load_state_dict(state)
    policy.set_training_mode(False)
    return policy
