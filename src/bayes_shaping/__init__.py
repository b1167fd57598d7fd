"""Reward shaping from advice of unknown quality, weighed by a Bayesian posterior."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from bayes_shaping.api import check, train
    from bayes_shaping.comparison.api import compare
    from bayes_shaping.comparison.running import Comparison
    from bayes_shaping.errors import ExpertError, InputError
    from bayes_shaping.experts.saved import load_agent
    from bayes_shaping.results.result import Result, load
    from bayes_shaping.shaping.wrappers import AskInside, ShapedReward, VectorShapedReward

_HOMES = {
    "comparison.running": ("Comparison",),
    "api": ("check", "train"),
    "comparison.api": ("compare",),
    "errors": ("ExpertError", "InputError"),
    "experts.saved": ("load_agent",),
    "results.result": ("Result", "load"),
    "shaping.wrappers": ("AskInside", "ShapedReward", "VectorShapedReward"),
}
__all__ = ["AskInside", "Comparison", "ExpertError", "InputError", "Result", "ShapedReward", "VectorShapedReward"]
__all__ += ["check", "compare", "load", "load_agent", "train"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that a wrapper's worker process does not load pandas and matplotlib.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"bayes_shaping.{module}"), name)
    raise AttributeError(f"module 'bayes_shaping' has no attribute {name!r}")


for _id, _domain, _steps in [
    ("Gridworld-v0", "gridworld", 200),
    ("CartPole-v0", "cartpole", 500),
    ("Platformer-v0", "platformer", 600),
    ("Maze-v0", "maze", 400),
    ("MountainCar-v0", "mountaincar", 200),
    ("SoftPole-v0", "softpole", 10_000),
]:
    gymnasium.register(
        f"bayes_shaping/{_id}",
        "bayes_shaping.domains.environment:BuiltInEnv",
        max_episode_steps=_steps,
        kwargs={"domain": _domain},
    )
