"""The settings of learner=sb3, and the model that they describe."""

import copy
import importlib
import inspect
import math
from typing import Annotated, Any, ClassVar

import numpy as np
from gymnasium import spaces
from pydantic import Field
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from bayes_shaping import limits
from bayes_shaping.errors import InputError, brief
from bayes_shaping.experts.sb3_policies import leaves
from bayes_shaping.learners.base import Learner
from bayes_shaping.sb3.shaping import check_algorithm, follows_gradients
from bayes_shaping.settings.base import Count
from bayes_shaping.settings.user_code import load_function
from bayes_shaping.tasks.task import Task

_ALGORITHMS = ("stable_baselines3", "sb3_contrib")
# The options whose values are classes, and where a bare name is looked for.
_CLASSES = {
    "replay_buffer_class": ("stable_baselines3", "stable_baselines3.common.buffers"),
    "rollout_buffer_class": ("stable_baselines3.common.buffers",),
    "features_extractor_class": ("stable_baselines3.common.torch_layers",),
    "activation_fn": ("torch.nn",),
    "optimizer_class": ("torch.optim",),
}
_SET_ELSEWHERE = {"gamma": "domain.gamma", "seed": "seed", "policy": "learner.policy", "env": "domain"}


class Sb3(Learner):
    default_steps: Count
    algorithm: str | type
    policy: str | type | None
    copies: Annotated[int, Field(ge=1, le=4096)]
    normalise: bool = False
    kwargs: dict[str, Any]
    runner: ClassVar = "bayes_shaping.sb3.runner:Sb3Runner"

    def usual_steps(self) -> int:
        return self.default_steps

    def calls_python(self, task: Task) -> bool:
        return True

    @property
    def device(self) -> str:
        return str(self.kwargs.get("device", "cpu"))

    def code(self) -> list[Any]:
        named = [self.algorithm, self.policy, *_classes_in(self.kwargs)]
        return [each for each in named if isinstance(each, str) and ":" in each]

    def kind(self) -> Any:
        return _found(self.algorithm, _ALGORITHMS, "learner.algorithm")

    def check_task(self, task: Task) -> None:
        check_algorithm(self.kind())
        if self.gamma_rises:
            raise InputError("learner=sb3 keeps one discount, so learner.gamma_rises must be false.")
        for key in self.kwargs.keys() & _SET_ELSEWHERE:
            raise InputError(f"Set {_SET_ELSEWHERE[key]}, and not learner.kwargs.{key}.")
        if (self.kwargs.get("replay_buffer_kwargs") or {}).get("copy_info_dict"):
            raise InputError("A checkpoint cannot hold what copy_info_dict keeps. Use bayes_shaping.sb3.Advice.")
        if np.any(getattr(task.action_space, "start", 0)) or np.any(getattr(task.observation_space, "start", 0)):
            raise InputError("Stable-Baselines3 needs Discrete spaces that start at 0.")

    def check_buffer(self, task: Task, features: int) -> None:
        """Each step holds its observations, its action, a few numbers, and the shaping of each feature."""
        seen = sum(
            math.prod(leaf.shape or ()) * (4 if self.normalise else np.dtype(leaf.dtype).itemsize)
            for _, leaf in leaves(task.observation_space)
        )
        rest = 8 * (task.action_coordinates.size + features + 2)
        if follows_gradients(self.kind()):
            what = "The rollout"
            key = "n_steps"
            row = self.copies * (seen + rest)
        else:
            observations = 1 if self.kwargs.get("optimize_memory_usage") else 2
            what = "The replay memory"
            key = "buffer_size"
            row = observations * seen + rest
        if isinstance(rows := self._option(key), int | float) and rows < math.inf:
            remedy = f"Set +learner.kwargs.{key}={limits.ARRAY_BYTES // row} or less."
            limits.check_size(what, int(rows) * row // 8, remedy)

    def _option(self, key: str) -> Any:
        """As given, or else the algorithm's default."""
        signatures = [inspect.signature(kind.__init__).parameters for kind in self.kind().__mro__]
        return self.kwargs.get(key, next((each[key].default for each in signatures if key in each), None))

    def build(self, env: VecEnv, task: Task, seed: int) -> Any:
        algorithm = self.kind()
        options = {"device": "cpu", **_with_classes(copy.deepcopy(self.kwargs))}
        if isinstance(options.get("train_freq"), list):
            options["train_freq"] = tuple(options["train_freq"])
        if isinstance(spread := options.get("action_noise"), int | float):
            zeros = np.zeros(task.action_space.shape or ())
            options["action_noise"] = NormalActionNoise(zeros, zeros + spread)
        if self.normalise:
            env = _normalised(env, self.discount(task))
        policy: Any = self.policy or _usual_policy(task, algorithm)
        policy = load_function(policy) if isinstance(policy, str) and ":" in policy else policy
        try:
            model = algorithm(policy, env, gamma=self.discount(task), seed=seed % 2**32, **options)
        except (TypeError, ValueError, AssertionError, NotImplementedError, RuntimeError, MemoryError) as error:
            raise InputError(f"{algorithm.__name__} cannot be set up for {task.name}: {error!s:.300}") from error
        if not (model.verbose or model.tensorboard_log):
            model.set_logger(Logger(None, []))  # its usual one makes a temporary folder at each call of `learn`
        return model


def _normalised(env: VecEnv, gamma: float) -> VecEnv:
    if not isinstance(env.observation_space, spaces.Box):
        raise InputError("learner.normalise needs observations that are a Box. Flatten them in a wrapper.")
    env = VecNormalize(env, gamma=gamma)
    # Buffers store observations as the space's own type, which would truncate them if it held whole numbers.
    env.observation_space = spaces.Box(-env.clip_obs, env.clip_obs, env.observation_space.shape, np.float32)
    return env


def _usual_policy(task: Task, algorithm: Any) -> str:
    network = "MultiInput" if isinstance(task.observation_space, spaces.Dict) else "Cnn" if task.image else "Mlp"
    recurrent = f"{network}LstmPolicy"
    return recurrent if recurrent in algorithm.policy_aliases else f"{network}Policy"


def _found(name: Any, modules: tuple[str, ...], key: str) -> Any:
    if not isinstance(name, str) or ":" in name:
        return load_function(name)
    for module in modules:
        try:
            if isinstance(found := getattr(importlib.import_module(module), name, None), type):
                return found
        except ImportError:
            raise InputError(f"{key}={name} needs {module}: pip install 'bayes-shaping[sb3]'") from None
    raise InputError(f"{key}={brief(name)} is not in {' or '.join(modules)}. Name your own as module:Class.")


def _classes_in(options: dict[str, Any]) -> list[Any]:
    inner = [each for value in options.values() if isinstance(value, dict) for each in _classes_in(value)]
    return [value for key, value in options.items() if key in _CLASSES] + inner


def _with_classes(options: dict[str, Any]) -> dict[str, Any]:
    for key, value in options.items():
        if isinstance(value, dict):
            _with_classes(value)
        elif key in _CLASSES:
            options[key] = _found(value, _CLASSES[key], key)
    return options
