"""A shaper's posterior as a JSON file."""

import contextlib
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import is_ours
from bayes_shaping.errors import InputError
from bayes_shaping.persistence import storage
from bayes_shaping.persistence.state import members
from bayes_shaping.posteriors.regression import XX, XY, YY
from bayes_shaping.shaping.shaper import Shaper


class SavedPosterior(storage.Stored, allow_inf_nan=True):
    version: ClassVar[int] = 2
    posterior: str
    experts: list[str]
    state: dict[str, Any]


# The format of `state`. Each key holds the field or the variable of the same name, unless it is in _PLACES.
_EVIDENCE = "evidence.logs evidence.returns.samples evidence.returns.centre evidence.returns.squares"
_CALIBRATED = (
    "regression.sums regression.totals regression.products regression.lasting regression.origin "
    "regression.correlations regression.overlap regression.slopes weights "
    "now.started now.followed now.informed now.survives now.episodes now.best"
)
_KEYS = {  # beside `coefficients` and `report`, by the class of the posterior's state
    "Fixed": "",
    "Dirichlet": _EVIDENCE,
    "OnlineDirichlet": _EVIDENCE,
    "Average": f"{_EVIDENCE} log_weights",
    "Fade": "now.episodes",
    "DiscountedUcb": "pulls earnings bounds now.least now.most",
    "Calibration": _CALIBRATED,
    "Regions": f"{_CALIBRATED} stripes.axes crossings sides chosen.boundary",
    "Agreement": "products correlations overlap convincing mix earned refuted left_out blocks.recent blocks.ever "
    "terms.pays terms.must_lead_there terms.is_closed",
}
_PLACES = {"now.": "variables.", "chosen.": "variables.", "evidence.returns.": "evidence.variables."}


def _state(shaper: Shaper) -> dict[str, Array]:
    """The arrays behind the keys. A user's own posterior stores its variables and real arrays, by their names."""
    kind = type(shaper.posterior_state)
    arrays = {name: value for name, value in members(shaper.posterior_state) if isinstance(value, np.ndarray)}
    if not (is_ours(kind) and kind.__qualname__ in _KEYS):
        return {name: array for name, array in arrays.items() if array.dtype.kind == "f" or not array.ndim}
    return {key: arrays[_place_of(key)] for key in ["coefficients", "report", *_KEYS[kind.__qualname__].split()]}


def _place_of(key: str) -> str:
    for start, place in _PLACES.items():
        if key.startswith(start):
            return place + key.removeprefix(start)
    return key


def posterior_as_json(shaper: Shaper) -> dict[str, Any]:
    about = {"format_version": SavedPosterior.version, "posterior": shaper.posterior.name, "experts": shaper.names}
    return {**about, "state": {name: array.tolist() for name, array in _state(shaper).items()}}


def save_posterior(shaper: Shaper, path: Path) -> None:
    storage.write_json(path, posterior_as_json(shaper))


def load_posterior(shaper: Shaper, path: Path) -> None:
    restore_posterior(shaper, SavedPosterior.read(path), path)


def restore_posterior(shaper: Shaper, saved: SavedPosterior, path: Path) -> None:
    state = _state(shaper)
    if (saved.posterior, saved.experts) != (shaper.posterior.name, shaper.names):
        raise InputError(
            f"{path} holds posterior={saved.posterior} for the experts {saved.experts}, "
            f"and not posterior={shaper.posterior.name} for {shaper.names}."
        )
    content = _from_version_1(saved.state, state) if saved.format_version == 1 else saved.state
    for name, array in state.items():
        if not _is_possible(content.get(name), name, array, shaper.posterior_state):
            raise storage.damaged(path, f"state.{name} is missing, impossible, or for another task or settings")
    for name, array in state.items():
        array[...] = np.reshape(content[name], array.shape)


def _from_version_1(content: dict[str, Any], state: dict[str, Array]) -> dict[str, Any]:
    """Its regression had two more totals, and kept only recent evidence, with nothing of how the experts overlap."""
    if "regression.totals" not in state:
        return content
    added = {
        f"regression.{name}": 0 * state[f"regression.{name}"]
        for name in ("products", "correlations", "overlap", "slopes")
    }
    with contextlib.suppress(TypeError, ValueError, IndexError):  # such a file is then found to be damaged
        added["regression.totals"] = np.array(content.get("regression.totals"))[:, :-2]
        sums = np.array(content.get("regression.sums"), float)
        squares = added["regression.totals"][:, [YY]]
        added["regression.lasting"] = sums[:, XY] / np.maximum(np.sqrt(sums[:, XX] * squares), 1e-300)
    return content | added


def _is_possible(content: Any, name: str, like: Array, posterior_state: Any) -> bool:
    try:
        value = np.array(content).reshape(like.shape).astype(float, casting="safe")
    except (TypeError, ValueError):
        return False
    # Compiled code uses these two as indices, without checking them.
    if name == "stripes.axes":
        return np.array_equal(value, like)
    if name == "chosen.boundary":
        return value in range(-1, len(posterior_state.boundaries))
    if like.dtype.kind != "f":
        return bool(0 <= value < 2**53 and value == value.round())
    if name == "report":
        return bool(np.isfinite(value).all() and (value >= 0).all() and (value[0] <= 1 + 1e-9).all())
    return bool((np.isfinite(value) if name == "coefficients" else ~np.isnan(value)).all())
