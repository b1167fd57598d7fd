"""All that the callback has learned and seen, and its file of arrays and JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.experts.foreign import is_baselines_model
from bayes_shaping.persistence import storage
from bayes_shaping.shaping.saved_posterior import SavedPosterior, posterior_as_json, restore_posterior
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.training.episode_log import TRAIN_STEPS, EpisodeLog


@dataclass
class AdviceState:
    shaper: Shaper
    episode_log: EpisodeLog
    identity: str  # by which it knows its own folder of results
    seconds: float = 0.0
    replay: dict[str, Array] = field(default_factory=dict)  # the shaping of the steps in the replay buffer


class SavedAdvice(SavedPosterior):
    identity: str
    gamma: float
    steps: Annotated[int, Field(ge=0, le=2**62)]
    seconds: Annotated[float, Field(ge=0)]
    generator: dict[str, Any]


def _beside(model_file: Path) -> Path:
    """A name that ends in .npz is already the advice's own, unless the model has taken it."""
    if model_file.suffix == ".npz" and not is_baselines_model(model_file):
        return model_file
    return model_file.with_name(model_file.name.removesuffix(".zip") + ".advice.npz")


def write_advice(state: AdviceState, path: Path) -> None:
    shaper = state.shaper
    episode_log = state.episode_log
    path = _beside(path)
    about = {
        **posterior_as_json(shaper),
        "identity": state.identity,
        "gamma": shaper.task.gamma,
        "steps": int(episode_log.steps),
        "seconds": state.seconds,
        "generator": shaper.rng.bit_generator.state,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    storage.write_arrays(path, about, {"rows": episode_log.table.rows(), **state.replay})


def _read(path: Path) -> tuple[SavedAdvice, dict[str, Array]]:
    if not path.is_file():
        raise InputError(f"There is no saved advice at {path}. After learn has ended, advice.save(path) writes it.")
    return SavedAdvice.read_with_arrays(path)


def was_tilted(path: Path) -> bool:
    return "refuted" in _read(_beside(path))[0].state


def read_advice(state: AdviceState, path: Path) -> None:
    """Into a new memory."""
    saved, arrays = _read(path := _beside(path))
    shaper = state.shaper
    episode_log = state.episode_log
    rows = arrays.pop("rows", np.zeros(0))
    if saved.gamma != shaper.task.gamma:
        raise InputError(f"{path} was saved with gamma={saved.gamma}, and the model has {shaper.task.gamma}.")
    restore_posterior(shaper, saved, path)
    columns = episode_log.table.page.shape[1]
    if rows.shape[1:] == (columns - 1,) and rows.dtype == float:  # earlier releases kept no step for each row
        rows = np.column_stack([rows, rows[:, TRAIN_STEPS].cumsum()])
    if rows.dtype != float or rows.shape[1:] != (columns,) or not np.isfinite(rows[:, :3]).all():
        raise storage.damaged(path, "its array rows is missing or misshapen")
    if arrays and not _is_replay(arrays):
        raise storage.damaged(path, "its array terms is missing or misshapen")
    try:
        shaper.rng.bit_generator.state = saved.generator
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise storage.damaged(path, f"generator: {error}") from error
    episode_log.table.turn_page.owner.restore(rows)
    episode_log.episodes = len(rows)
    episode_log.steps = saved.steps
    state.identity = saved.identity
    state.seconds = saved.seconds
    state.replay = arrays


def _is_replay(arrays: dict[str, Array]) -> bool:
    if arrays.keys() != {"terms", "checksum"} or arrays["checksum"].shape != ():
        return False
    return arrays["terms"].dtype == float and bool(np.isfinite(arrays["terms"]).all())
