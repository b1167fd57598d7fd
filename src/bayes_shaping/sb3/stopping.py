"""A tilt must know when training ends. Where another callback decides that, the advice is shaped exactly instead."""

from typing import Any

from stable_baselines3.common import callbacks

from bayes_shaping.settings.base import Choice

STOPPERS = (
    callbacks.StopTrainingOnMaxEpisodes,
    callbacks.StopTrainingOnNoModelImprovement,
    callbacks.StopTrainingOnRewardThreshold,
)


def may_stop_training(callback: Any) -> bool:
    inside = [getattr(callback, name, None) for name in ("callback", "callback_on_new_best")]
    inside += callback.callbacks if isinstance(callback, callbacks.CallbackList) else []
    children = [each for each in inside if isinstance(each, callbacks.BaseCallback)]
    return isinstance(callback, STOPPERS) or any(map(may_stop_training, children))


def without_tilt(posterior: Choice | None) -> Choice:
    """A `tilt` that the user gave stands."""
    changes = {"name": posterior} if isinstance(posterior, str) else {"name": "calibrated", **(posterior or {})}
    return {"tilt": None, **changes} if changes["name"] == "calibrated" else changes
