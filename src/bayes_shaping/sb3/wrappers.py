"""Finds the task itself beneath the wrappers of a VecEnv."""

import contextlib
from typing import Any

import numpy as np
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize, VecTransposeImage

from bayes_shaping.errors import InputError, caution

_REARRANGING = (VecFrameStack, VecTransposeImage)
_KNOWN = (VecNormalize, *_REARRANGING, vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder)


class VecWrappers:
    """A wrapper of the user's own may change anything, so what it gives counts as the task."""

    def __init__(self, env: VecEnv) -> None:
        self.wrappers: list[VecEnvWrapper] = []  # from the outside in
        while isinstance(env, _KNOWN):
            self.wrappers.append(env)
            env = env.venv
        self.source = env
        while isinstance(env, VecEnvWrapper) and isinstance(env.venv, VecEnv):  # an adapter wraps something else
            env = env.venv
        self.base = env
        self.normalisers = [each for each in self.wrappers if isinstance(each, VecNormalize)]
        self.rearranges = any(isinstance(each, _REARRANGING) for each in self.wrappers)

    def check(self) -> None:
        if vec_env.unwrap_vec_normalize(self.source):
            raise InputError(
                f"{type(self.source).__name__} lies outside VecNormalize, so the task's own observations and rewards "
                "cannot be told. Put VecNormalize outside it."
            )
        if self._copies_have("save_posterior"):
            raise InputError("The task is inside ShapedReward, so it would be shaped twice. Remove that wrapper.")
        if self._copies_have("obs_rms") or self._copies_have("return_rms"):
            caution("Each copy normalises for itself, so the experts get normalised values. Use VecNormalize instead.")

    def _copies_have(self, name: str) -> bool:
        with contextlib.suppress(NotImplementedError, AttributeError):
            return self.base.has_attr(name)
        return False

    def name(self) -> str:
        """The task's id, or else its class. Its `spec` may hold lambdas, which a subprocess could not send."""
        with contextlib.suppress(NotImplementedError, AttributeError):
            nested = self.base.env_method("__str__", indices=[0])[0]  # as in <Monitor<CartPoleEnv<CartPole-v1>>>
            return nested.rpartition("<")[2].rstrip(">").removesuffix(" instance")
        return type(self.base).__name__

    def reset_info(self, copy: int) -> dict[str, Any]:
        """An adapter need not keep any."""
        infos = getattr(self.base, "reset_infos", None)
        return infos[copy] if infos else {}

    def undo(self, observations: Any) -> Any:
        """The task's latest observations, from those that the model was given."""
        for wrapper in self.wrappers:
            if isinstance(wrapper, VecNormalize):
                observations = wrapper.get_original_obs()
            elif isinstance(wrapper, VecFrameStack):
                observations = _newest_frames(wrapper.stacked_obs, observations)
            elif isinstance(wrapper, VecTransposeImage) and not wrapper.skip:
                observations = _channels_last(wrapper, observations)
        return observations

    def reward_scale(self) -> float:
        """What VecNormalize divides rewards by. Until the task pays anything that is nearly 0, and 1 stands in."""
        scaling = [each for each in self.normalisers if each.norm_reward and each.ret_rms.mean != 0]
        return float(np.prod([np.sqrt(each.ret_rms.var + each.epsilon) for each in scaling])) if scaling else 1.0


def _newest_frames(stack: Any, observations: Any) -> Any:
    if isinstance(observations, dict):
        return {key: _newest_frames(stack.sub_stacked_observations[key], each) for key, each in observations.items()}
    return np.split(observations, stack.n_stack, axis=stack.stack_dimension)[-1]


def _channels_last(wrapper: VecTransposeImage, observations: Any) -> Any:
    if isinstance(observations, dict):
        return observations | {key: np.moveaxis(observations[key], 1, -1) for key in wrapper.image_space_keys}
    return np.moveaxis(observations, 1, -1)
