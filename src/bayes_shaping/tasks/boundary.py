"""Checks what a user's task or expert hands over. Compiled code trusts only what has passed here.

Observations are checked as they are encoded, in spaces.py, and stored files in storage.py.
"""

import contextlib
import copy
import math
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.errors import ExpertError, InputError, brief

LARGEST = 1e300  # sums and differences of such numbers are still finite
_REAL, _IMMUTABLE = (np.floating, float, int), (int, float, str, np.generic)
_NEW_INTERFACE = (
    "Gymnasium's reset(seed=, options=) returns (observation, info), and its step returns (observation, reward, "
    "terminated, truncated, info). Update the task, or wrap one for the old Gym with the package shimmy."
)


def own_copy(value: Any) -> Any:
    """What a user's code is given, so that it cannot change an array on which anything else relies."""
    if type(value) is np.ndarray:
        return value.copy()
    if isinstance(value, _IMMUTABLE):
        return value
    if type(value) is tuple:
        return tuple(map(own_copy, value))
    return {key: own_copy(each) for key, each in value.items()} if type(value) is dict else copy.deepcopy(value)


def as_number(value: Any) -> float:
    """A number, or an array or tensor that holds one. Anything else is NaN."""
    if isinstance(value, _REAL):
        return float(value) if type(value) is not int or abs(value) < LARGEST else math.inf
    try:
        return float((value.item() if hasattr(value, "item") else value) + 0)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        return math.nan


def read_reward(reward: Any) -> float:
    number = reward if type(reward) is float else as_number(reward)
    if not -LARGEST < number < LARGEST:
        raise InputError(f"The task paid a reward of {brief(reward)}, which is not one finite number.")
    return number


def read_reset(returned: Any) -> tuple[Any, dict[str, Any]]:
    if not (isinstance(returned, tuple | list) and len(returned) == 2 and isinstance(returned[1], dict)):
        raise InputError(f"The task's reset returned {brief(returned)}. {_NEW_INTERFACE}")
    return returned[0], returned[1]


def read_step(returned: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
    try:
        observation, reward, terminated, truncated, info = returned
        terminated = bool(terminated)
        truncated = bool(truncated)
        _ = info.get
    except (TypeError, ValueError, AttributeError, RuntimeError):
        raise InputError(f"The task's step returned {brief(returned)}. {_NEW_INTERFACE}") from None
    return observation, read_reward(reward), terminated, truncated, info


def task_failed(doing: str, error: Exception) -> InputError:
    """An exception from a task's code, with the line that raised it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    text = f"{doing} raised {type(error).__name__}: {str(error).strip():.300} ({place})."
    outdated = any(sign in text for sign in ("values to unpack", "cannot unpack", "argument 'seed'", "`env.reset"))
    return InputError(f"{text} {_NEW_INTERFACE}" if outdated else text)


def check_spaces(env: Any) -> None:
    for name in ("observation_space", "action_space"):
        if not isinstance(space := getattr(env, name, None), gym.Space):
            raise InputError(f"The task's {name} is {brief(space)}. It must be one of gymnasium.spaces, such as Box.")


def flat_mask(mask: Any) -> Any:
    """One row of flags, also from a mask for each dimension. It is empty if the mask holds anything else."""
    try:
        flags = np.ravel(mask)
    except ValueError:  # of different lengths
        flags = np.concatenate([flat_mask(each) for each in mask])
    is_flags = flags.dtype.kind in "biu" or (flags.dtype.kind == "f" and np.isin(flags, (0, 1)).all())
    return flags if is_flags else np.zeros(0, bool)


def read_mask(mask: Any, actions: gym.Space[Any], count: int) -> Any:
    """Which of a finite space's `count` actions are legal.

    A mask has an entry for each action or, as in sb3-contrib, for each value of each dimension in turn.
    """
    legal = flat_mask(mask)
    layouts = f"for each of the {count:,} actions"
    if isinstance(actions, gym.spaces.MultiDiscrete | gym.spaces.MultiBinary):
        values = np.ravel(getattr(actions, "nvec", np.full(actions.shape, 2)))
        if len(legal) == values.sum():
            each = np.split(read_mask_by_dimension(mask, values.tolist()), values.cumsum()[:-1])
            return np.all(np.meshgrid(*each, indexing="ij"), axis=0).ravel()
        layouts += f", or {_by_dimension(values.tolist())}"
    if len(legal) != count:
        raise _misfit(mask, layouts)
    return legal


def read_mask_by_dimension(mask: Any, values: list[int]) -> Any:
    legal = flat_mask(mask)
    is_nested = isinstance(mask, tuple | list) and len(mask) == len(values)
    if len(legal) != sum(values) or (is_nested and [np.size(each) for each in mask] != values):
        raise _misfit(mask, _by_dimension(values))
    return legal


def _by_dimension(values: list[int]) -> str:
    return f"for each value of each dimension in turn ({sum(values):,} in all, for the sizes {brief(values)})"


def _misfit(mask: Any, layouts: str) -> InputError:
    return InputError(f"The task's action mask is {brief(mask)}. It must hold a 0 or 1 {layouts}.")


def ask(name: str, function: Callable[..., Any], *question: Any, **extras: Any) -> float:
    """A Python expert's answer, which must be one finite number."""
    try:
        if len(question) == 1 and not extras:
            answer = function(own_copy(question[0]))
        else:
            answer = function(*map(own_copy, question), **extras)
    except Exception as error:
        raise ExpertError(f"Expert {name!r} raised {type(error).__name__}: {error} {_at(question)}") from error
    if not math.isfinite(value := as_number(answer)):
        raise ExpertError(
            f"Expert {name!r} must return one finite number, but returned {brief(answer)} {_at(question)}"
        )
    return value


def ask_about_batch(name: str, function: Callable[..., Any], batch: Any, count: int, **extras: Any) -> Any:
    """A batched expert's answers, which must be one finite number for each observation."""
    try:
        answers = function(own_copy(batch), **extras)
    except Exception as error:
        raise ExpertError(f"Expert {name!r} raised {type(error).__name__}: {error} {_at((batch,))}") from error
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        values = np.asarray(answers.numpy(force=True) if hasattr(answers, "detach") else answers)
        if values.dtype.kind in "biuf" and np.isfinite(values).all():
            return values.astype(float).reshape(count)
    raise ExpertError(
        f"Expert {name!r} must return a finite number for each of {count} observations, "
        f"but returned {brief(answers)} {_at((batch,))}"
    )


def out_of_range(name: str, value: float, observation: Any) -> ExpertError:
    """For an answer that is not below LARGEST once it is scaled."""
    return ExpertError(f"Expert {name!r} gave {value:g}, with its scale and offset, {_at((observation,))}")


def _at(question: tuple[Any, ...]) -> str:
    return "at " + " and ".join(f"{k} {brief(v)}" for k, v in zip(("observation", "action"), question, strict=False))
