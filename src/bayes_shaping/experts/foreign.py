"""Refuses the objects and files of other libraries that would be misread as advice."""

import functools
import zipfile
from pathlib import Path
from typing import Any

from bayes_shaping.errors import InputError

_LIBRARIES = ("stable_baselines3", "sb3_contrib", "sbx")
_INSTEAD = (
    "Give a function of the observation that returns the model's value, or a DQN's model.q_net. "
    "A model that trains with bayes_shaping.sb3.Advice also leaves an agent, advice.result.agent."
)


def is_q_network(value: Any) -> bool:
    """Stable-Baselines3's, which is the only one of its objects whose largest output is a value."""
    return "QNetwork" in _library_classes(value)


def check_object(value: Any) -> None:
    while isinstance(value, functools.partial):
        value = value.func
    owner = getattr(value, "__self__", None)
    if owner is None:
        is_agent = not {"BaseAlgorithm", "BaseModel"}.isdisjoint(_library_classes(value))
        is_misread = (is_agent or _is_theirs(type(value))) and not is_q_network(value)
        name = type(value).__name__
    else:
        method = getattr(value, "__name__", "")
        is_misread = bool(_library_classes(owner)) and (_is_theirs(value) or method in ("predict", "forward"))
        name = f"{type(owner).__name__}.{method}"
    if is_misread:
        raise InputError(f"Stable-Baselines3's {name} does not turn an observation into a value. {_INSTEAD}")


def _is_theirs(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).partition(".")[0] in _LIBRARIES


def _library_classes(value: Any) -> list[str]:
    """By name, so that the library is never imported."""
    return [kind.__name__ for kind in type(value).__mro__ if _is_theirs(kind)]


def is_baselines_model(path: Path) -> bool:
    return "_stable_baselines3_version" in _entries(path)


def check_agent_file(path: Path) -> None:
    """A sound file of another kind must not be called a damaged agent."""
    if is_baselines_model(path):
        raise InputError(f"{path} is a Stable-Baselines3 model, and not a saved agent. Load it yourself. {_INSTEAD}")
    entries = _entries(path)
    is_other = "about.npy" not in entries and "low.npy" not in entries if entries else path.suffix != ".npz"
    if path.is_file() and (is_other or path.name.endswith(".advice.npz")):
        raise InputError(f"{path} is not a saved agent. Give a folder of results, or one of its agents/seed_N.npz.")


def _entries(path: Path) -> list[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.namelist()
    except Exception:  # whoever reads the file says what is wrong with it
        return []
