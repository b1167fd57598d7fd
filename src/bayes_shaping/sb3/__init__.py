"""Advice under Stable-Baselines3: `model.learn(steps, callback=Advice(experts))`."""

import importlib.util

if not importlib.util.find_spec("stable_baselines3"):
    raise ImportError("This needs Stable-Baselines3: pip install 'bayes-shaping[sb3]'")

from bayes_shaping.sb3.callback import Advice

__all__ = ["Advice"]
