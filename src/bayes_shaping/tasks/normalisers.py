"""The running statistics that a task's wrappers keep, as one vector for all the copies of a run.

A copy's wrappers are given the vector before each step. Only a copy that trains hands it back changed.
"""

import collections
import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.errors import InputError
from bayes_shaping.tasks.boundary import read_reward

PREFIX = "statistics."  # of a saved agent's arrays
MOMENTS = ("count", "mean", "var")
_OF_RETURNS = re.compile(r"\._?(ret|rew)\w*\.var$")  # as in MyWrapper.0.return_rms.var


def layers(env: Any) -> list[Any]:
    """Its wrappers, from the outside in, and then the task itself."""
    return [env, *layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def _named_wrappers(env: Any) -> dict[str, Any]:
    """From the inside out. Names count within a class, so that a wrapper for drawing changes none."""
    counts: dict[str, Iterator[int]] = collections.defaultdict(itertools.count)
    wrappers = [(type(each).__name__, each) for each in reversed(layers(env)[:-1])]
    return {f"{kind}.{next(counts[kind])}": each for kind, each in wrappers}


def _numbers(holder: Any, name: str) -> dict[str, Array]:
    """Copies of its numeric attributes."""
    found = {}
    for key, value in getattr(holder, "__dict__", {}).items():
        if isinstance(value, int | float | np.number | np.ndarray) and np.asarray(value).dtype.kind in "iuf":
            found[f"{name}.{key}"] = np.array(value)
    return found


def running_moments(env: Any) -> dict[str, Array]:
    """Those of any object like Gymnasium's RunningMeanStd."""
    found: dict[str, Array] = {}
    for name, wrapper in _named_wrappers(env).items():
        for key, value in vars(wrapper).items():
            numbers = _numbers(value, f"{name}.{key}")
            wanted = [f"{name}.{key}.{each}" for each in MOMENTS]
            if not isinstance(value, gym.Env) and numbers.keys() >= set(wanted):
                found |= {each: numbers[each].astype(float) for each in wanted}
    return found


def own_numbers(env: Any) -> dict[str, Array]:
    """All that could be statistics, in the wrappers of observations or rewards that are not Gymnasium's."""
    found: dict[str, Array] = {}
    for name, wrapper in _named_wrappers(env).items():
        transforms = isinstance(wrapper, gym.ObservationWrapper | gym.RewardWrapper)
        if transforms and not type(wrapper).__module__.startswith("gymnasium."):
            found |= _numbers(wrapper, name)
            for key, value in vars(wrapper).items():
                if not (isinstance(value, gym.Env | gym.Space) or callable(value)):
                    found |= _numbers(value, f"{name}.{key}")
    return found


def remembered(
    new: dict[str, Array], first: dict[str, Array], played: dict[str, Array], second: dict[str, Array]
) -> dict[str, Array]:
    """The statistics among `own_numbers`: when new, after a reset, after some steps, and after the same reset."""
    names = [name for name in second if name in first and name in played]
    changed = {name for name in names if not np.array_equal(first[name], played[name], equal_nan=True)}
    lasting = {name for name in changed if not np.array_equal(first[name], second[name], equal_nan=True)}
    keepers = {_wrapper_of(name) for name in lasting}
    found = {}
    for name in names:
        # A largest value seen may not have changed yet. What a reset puts back belongs to the episode.
        if _wrapper_of(name) in keepers and name not in changed - lasting:
            with contextlib.suppress(ValueError):  # it grows, as a log does
                start = np.broadcast_to(new.get(name, first[name]), second[name].shape)
                found[name] = start.astype(float if second[name].dtype.kind == "f" else int)
    return found


def _wrapper_of(name: str) -> str:
    return ".".join(name.split(".")[:2])


class Statistics:
    """`values` are those of the run in progress. A task that calls Python has one run at a time."""

    def __init__(self, initial: Mapping[str, Array], env: Any = None) -> None:
        self.initial = dict(initial)
        self.fixed: Array | None = None  # a saved agent's values, for play that is no part of a run
        kinds = gym.RewardWrapper | gym.wrappers.NormalizeReward
        of_rewards = [name for name, wrapper in _named_wrappers(env).items() if isinstance(wrapper, kinds)]
        self.observed = [name for name in initial if _wrapper_of(name) not in of_rewards]
        scaling = {_wrapper_of(name) for name in initial if name not in self.observed or _OF_RETURNS.search(name)}
        self.scaler = next((name for name in _named_wrappers(env) if name in scaling), None)  # the innermost
        ends = np.cumsum([0, *(array.size for array in initial.values())])
        self.places = dict(zip(initial, itertools.starmap(slice, itertools.pairwise(ends.tolist())), strict=True))
        holders = [name.removesuffix(".var") for name in initial if name.endswith(".var") and name.count(".") == 3]
        self.moments = [each for each in holders if all(f"{each}.{key}" in initial for key in MOMENTS)]
        self.begin([])

    @classmethod
    def of_agent(cls, arrays: Mapping[str, Array]) -> "Statistics":
        return cls({name.removeprefix(PREFIX): array for name, array in arrays.items() if name.startswith(PREFIX)})

    def begin(self, training: list[Any]) -> None:
        """Start a run on these environments."""
        self.training = training
        self.values = self.new_values()
        self.latest = self.values  # those behind the last observation that any copy gave

    def new_values(self) -> Array:
        return np.concatenate([np.zeros(0), *self.initial.values()], axis=None)

    def link(self, env: Any, values: Array | None = None, learns: bool | None = None) -> "Link | None":
        """By default, to the run's own values, which only its environments for training may change."""
        if not self.initial:
            return None
        learns = any(env is each for each in self.training) if learns is None else learns
        return Link(self, env, self.values if values is None else values, learns)

    def link_apart(self, env: Any) -> "Link | None":
        """For play that is no part of a run."""
        return self.link(env, self.new_values(), True) if self.fixed is None else self.link(env, self.fixed, False)

    def fix(self, agents: "Statistics") -> None:
        self.fixed = self.new_values() if agents.initial else None
        for name, array in agents.initial.items():
            if self.fixed is None or name not in self.initial or array.shape != self.initial[name].shape:
                raise _lacking(name)
            self.fixed[self.places[name]] = array.ravel()

    def merge(self, rows: Array) -> None:
        """Take in what copies learned side by side, each from `values`. Only moments add up; the rest are copy 0's."""
        merged = rows[0].copy()
        for holder in self.moments:
            count, mean, var = (self.places[f"{holder}.{key}"] for key in MOMENTS)
            before = self.values
            others = len(rows) - 1
            moved = rows[:, mean] - before[mean]  # sums around the old mean lose no precision
            merged[count] = rows[:, count].sum(0) - others * before[count]
            total = np.maximum(merged[count], np.finfo(float).tiny)
            shift = (rows[:, count] * moved).sum(0) / total
            squares = (rows[:, count] * (rows[:, var] + moved**2)).sum(0) - others * before[count] * before[var]
            merged[mean] = before[mean] + shift
            merged[var] = np.maximum(squares / total - shift**2, 0.0)
        self.values[:] = merged

    def array(self, name: str, values: Array) -> Array:
        return values[self.places[name]].reshape(self.initial[name].shape).astype(self.initial[name].dtype)

    def for_agent(self) -> dict[str, Array]:
        return {PREFIX + name: self.array(name, self.values) for name in self.observed}

    def state(self) -> dict[str, Array]:
        return {"values": self.values}

    def restore(self, state: Mapping[str, Array]) -> None:
        self.values[:] = state["values"]


def _lacking(name: str) -> InputError:
    return InputError(f"The agent learned under the wrapper {name.split('.')[0]}, which this task lacks.")


class Link:
    """Between one environment's wrappers and a vector of statistics."""

    def __init__(self, statistics: Statistics, env: Any, values: Array, learns: bool) -> None:
        self.statistics = statistics
        self.values = values
        self.learns = learns
        wrappers = _named_wrappers(env)
        for name in statistics.initial:
            if _wrapper_of(name) not in wrappers:
                raise _lacking(name)
        self.paths = {name: (wrappers[_wrapper_of(name)], *name.split(".")[2:]) for name in statistics.initial}
        keepers = [each for name, each in wrappers.items() if name in map(_wrapper_of, statistics.initial)]
        self.switches = [each for each in keepers if hasattr(each, "update_running_mean")]
        self.meter = _Meter(wrappers[statistics.scaler]) if statistics.scaler else None

    def _attributes(self) -> Iterator[tuple[str, Any, str]]:
        """Looked up each time, because a checkpoint may replace the object that holds them."""
        for name, (wrapper, *inner, key) in self.paths.items():
            yield name, getattr(wrapper, inner[0]) if inner else wrapper, key

    def give(self) -> None:
        for name, holder, key in self._attributes():
            array = self.statistics.array(name, self.values)
            vars(holder)[key] = array if array.ndim else array.item()

    def around(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call the environment's `reset` or `step`."""
        self.give()
        frozen = [] if self.learns else [each for each in self.switches if each.update_running_mean]
        for wrapper in frozen:
            wrapper.update_running_mean = False
        try:
            with self.meter or contextlib.nullcontext():
                returned = method(*arguments, **options)
        finally:
            for wrapper in frozen:
                wrapper.update_running_mean = True
        if self.learns:
            for name, holder, key in self._attributes():
                self.values[self.statistics.places[name]] = np.ravel(getattr(holder, key))
        self.statistics.latest = self.values
        return returned


class _Meter(gym.Wrapper[Any, Any, Any, Any]):
    """Sums the rewards that reach a normaliser. It is put in for one call, so the user's task stays as it was."""

    def __init__(self, normaliser: Any) -> None:
        super().__init__(normaliser.env)
        self.normaliser = normaliser
        self.paid = 0.0

    def __enter__(self) -> Any:
        self.paid = 0.0
        self.normaliser.env = self

    def __exit__(self, *error: Any, **options: Any) -> Any:
        self.normaliser.env = self.env

    def step(self, action: Any) -> Any:
        returned = self.env.step(action)
        self.paid += read_reward(returned[1])
        return returned


class Frozen(gym.Wrapper[Any, Any, Any, Any]):
    """A task whose wrappers keep a saved agent's statistics."""

    def __init__(self, env: Any, statistics: Statistics) -> None:
        super().__init__(env)
        self.link = Link(statistics, env, statistics.values, learns=False)
        self.link.give()
        for wrapper in self.link.switches:
            wrapper.update_running_mean = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.link.around(self.env.reset, seed=seed, options=options)

    def step(self, action: Any) -> Any:
        return self.link.around(self.env.step, action)


def translator(env: Any, today: Statistics, then: Statistics) -> Callable[[Any], Any] | None:
    """From what `env` shows to what it showed with other statistics, if NormalizeObservation is its last change."""
    kinds = gym.ObservationWrapper | gym.wrappers.FrameStackObservation
    name, last = [("", None), *(pair for pair in _named_wrappers(env).items() if isinstance(pair[1], kinds))][-1]
    mean = f"{name}.obs_rms.mean"
    var = f"{name}.obs_rms.var"
    if not (isinstance(last, gym.wrappers.NormalizeObservation) and {mean, var} <= then.initial.keys()):
        return None
    epsilon = last.epsilon

    def translate(observation: Any) -> Any:
        raw = observation * np.sqrt(today.array(var, today.latest) + epsilon) + today.array(mean, today.latest)
        return (raw - then.initial[mean]) / np.sqrt(then.initial[var] + epsilon)

    return translate
