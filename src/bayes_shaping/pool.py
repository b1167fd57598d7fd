"""The experts and posterior behind a wrapper, and the streams of episodes that share them."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping import storage
from bayes_shaping.boundary import LARGEST, ask, out_of_range
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.links import call, fetch, links
from bayes_shaping.compiler.parts import Array, part
from bayes_shaping.config import choose, section
from bayes_shaping.domains.base import Task
from bayes_shaping.domains.gym import Gym
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.kinds import Experts, build_experts, read_experts
from bayes_shaping.experts.python import as_function
from bayes_shaping.posteriors.base import WINDOW, Posterior
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import Choice
from bayes_shaping.shaping import Shaper, make_shaper, spans
from bayes_shaping.spaces import has_fixed_size
from bayes_shaping.state import members

BEGIN, STEP, TRUNCATE, TERMINATE = range(4)


@part
class Inlet:
    """A shaper, with the arrays through which Python feeds it."""

    shaper: Shaper
    observation: Array
    answers: Array
    terms: Array

    def handle(self, event: int, reward: float) -> float:
        if event == BEGIN:
            # The learner or an outer wrapper may cut an episode short. A single step is only a checker's probe.
            if self.shaper.trajectory.now.length > 1:
                self.shaper.learn(False, True)
            self.shaper.begin(self.observation, self.answers)
            return 0.0
        shaped = self.shaper.step(self.observation, self.answers, reward, event == TERMINATE)
        for k in range(len(self.terms)):
            self.terms[k] = self.shaper.signal.rewards[1 + k]
        if event != STEP or self.shaper.trajectory.is_full():
            self.shaper.learn(event == TERMINATE, event != STEP)
        return shaped


def _handle(pointer: Any, event: int, reward: float) -> float:
    return fetch(pointer).handle(event, reward)


def _send(link: Array, event: int, reward: float) -> float:
    return call(link[0], (event, reward))


class Stream:
    """The episodes of one copy of the task."""

    def __init__(self, pool: "Pool", inlet: Inlet) -> None:
        self.inlet, self.terms, self.total, self.ended = inlet, inlet.terms, 0.0, False
        self.experts, self.answers = pool.experts, inlet.answers[0]
        self.coordinates = pool.task.coordinates if len(inlet.observation) else None

    @functools.cached_property
    def send(self) -> Callable[[int, float], float]:
        # Through a link, a call passes one array and not the dozens that the shaper holds.
        link = links(_handle, [self.inlet], 0, 0.0)
        return functools.partial(compile_for(_send, link, 0, 0.0), link)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("send", "terms", "answers")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, terms=state["inlet"].terms, answers=state["inlet"].answers[0])

    def begin(self, observation: Any) -> None:
        self.consult(observation)
        self.total, self.ended = 0.0, False
        self.send(BEGIN, 0.0)

    def step(self, observation: Any, reward: float, terminated: bool, truncated: bool) -> float:
        if self.ended:  # with no reset since, so the task has reset itself, and this step is no transition
            self.begin(observation)
            self.terms.fill(0.0)
            return reward
        if not terminated:
            self.consult(observation)
        self.total += reward
        self.ended = terminated or truncated
        shaped = self.send(TERMINATE if terminated else TRUNCATE if truncated else STEP, reward)
        if not -math.inf < shaped < math.inf:
            raise InputError("The shaped reward is not finite. Scale the rewards or the experts down.")
        return shaped

    def consult(self, observation: Any) -> None:
        if self.coordinates:
            self.coordinates.encode(observation, self.inlet.observation)
        for column, (name, function, scale, offset) in enumerate(self.experts):
            self.answers[column] = answer = scale * ask(name, function, observation) + offset
            if not -LARGEST < answer < LARGEST:
                raise out_of_range(name, answer, observation)


class SavedPosterior(storage.Stored, allow_inf_nan=True):
    posterior: str
    experts: list[str]
    state: dict[str, Any]


class Pool:
    def __init__(
        self,
        observations: gym.Space[Any],
        actions: gym.Space[Any],
        experts: Experts,
        gamma: float,
        posterior: Choice | None,
        copies: int,
    ) -> None:
        changes = {"name": posterior} if isinstance(posterior, str) else dict(posterior or {})
        config = choose(domain="gym", posterior=changes.pop("name", None))
        domain, protocol = (
            Gym.read(section(config, "domain") | {"gamma": gamma}),
            Protocol.read(section(config, "protocol")),
        )
        self.task = Task("the wrapped task", observations, actions, domain.gamma, WINDOW)
        self.posterior = Posterior.read(section(config, "posterior") | changes, "posterior")
        settings, rng = read_experts(experts), np.random.default_rng(0)
        self.experts = [
            (name, as_function(name, potential, self.task, rng), settings[name].scale, settings[name].offset)
            for name, potential in build_experts(settings, Problem(domain, self.task, protocol)).items()
        ]
        self.names = list(settings)
        self.belief = self.posterior.prepare(self.names, self.task)(rng)
        dimensions = self.task.coordinates.size if self.posterior.reads_observations else 0
        size = self.task.coordinates.size if has_fixed_size(observations) else 0
        features = len(self.belief.coefficients)
        self.streams = []
        for _ in range(copies):
            shaper = make_shaper(self.belief, dimensions, domain.gamma, WINDOW, zero_terminal=True, reweight=True)
            self.streams.append(
                Stream(self, Inlet(shaper, np.zeros(size), np.zeros((1, len(settings))), np.zeros(features)))
            )

    def report(self) -> dict[str, dict[str, float]]:
        rows = dict(zip(self.posterior.reports, self.belief.report, strict=True))
        rows["span"] = np.nan_to_num(spans(self.streams[0].inlet.shaper, self.posterior.reports))
        return {kind: dict(zip(self.names, row.tolist(), strict=True)) for kind, row in rows.items()}

    def _state(self) -> dict[str, Array]:
        """The belief's variables, and its arrays of real numbers. The others follow from the settings."""
        arrays = {name: value for name, value in members(self.belief) if isinstance(value, np.ndarray)}
        return {name: array for name, array in arrays.items() if array.dtype.kind == "f" or not array.ndim}

    def save(self, path: Path) -> None:
        about = {"format_version": SavedPosterior.version, "posterior": self.posterior.name, "experts": self.names}
        storage.write_json(path, {**about, "state": {name: array.tolist() for name, array in self._state().items()}})

    def load(self, path: Path) -> None:
        saved, state = SavedPosterior.read(path), self._state()
        if (saved.posterior, saved.experts) != (self.posterior.name, self.names):
            raise InputError(
                f"{path} holds posterior={saved.posterior} for the experts {saved.experts}, "
                f"and this wrapper has posterior={self.posterior.name} for {self.names}."
            )
        values = {name: self._read(saved.state.get(name), name, array) for name, array in state.items()}
        for name, value in values.items():
            if value is None:
                raise storage.damaged(path, f"state.{name} is missing, impossible, or for another task or settings")
        for name, value in values.items():
            state[name][...] = value

    def _read(self, content: Any, name: str, like: Array) -> Array | None:
        try:
            value = np.array(content, float).reshape(like.shape)
        except (TypeError, ValueError, OverflowError):
            return None
        # Compiled code uses these as indices, without checking them.
        if name == "stripes.axes":
            return value if np.array_equal(value, like) else None
        if name == "chosen.boundary":
            return value if value in range(-1, len(self.belief.boundaries)) else None  # type: ignore[attr-defined]
        if like.dtype.kind != "f":
            return value if 0 <= value < 2**53 and value == value.round() else None
        if name == "report" and not (np.isfinite(value).all() and (value >= 0).all() and (value[0] <= 1 + 1e-9).all()):
            return None
        return value if (np.isfinite(value) if name == "coefficients" else ~np.isnan(value)).all() else None
