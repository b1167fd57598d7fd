"""The experts and posterior behind a wrapper, and the streams of episodes that share them."""

import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from bayes_shaping import storage
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.links import Linker, call, fetch, links
from bayes_shaping.compiler.parts import Array, part
from bayes_shaping.domains.base import Task
from bayes_shaping.domains.gym import Gym
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Problem, ask
from bayes_shaping.experts.kinds import Experts, build_experts, read_experts
from bayes_shaping.experts.python import as_function
from bayes_shaping.posteriors.base import WINDOW, Posterior
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import Choice, chosen_by
from bayes_shaping.shaping import Shaper, make_shaper

FORMAT_VERSION = 1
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
        self.inlet, self.terms, self.total = inlet, inlet.terms, 0.0
        self.experts, self.encode = (pool.experts, pool.task.coordinates.encode if len(inlet.observation) else None)

    @functools.cached_property
    def send(self) -> Callable[[int, float], float]:
        # Through a link, a call passes one array and not the dozens that the shaper holds.
        link = links([(Linker(_handle, self.inlet, 0, 0.0), self.inlet)])
        return functools.partial(compile_for(_send, link, 0, 0.0), link)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "send"}

    def begin(self, observation: Any) -> None:
        self.consult(observation)
        self.total = 0.0
        self.send(BEGIN, 0.0)

    def step(self, observation: Any, reward: float, terminated: bool, truncated: bool) -> float:
        if not math.isfinite(reward):
            raise InputError(f"The task paid a reward of {reward}.")
        if not terminated:
            self.consult(observation)
        self.total += reward
        return self.send(TERMINATE if terminated else TRUNCATE if truncated else STEP, reward)

    def consult(self, observation: Any) -> None:
        answers = self.inlet.answers
        for column, (name, function, scale, offset) in enumerate(self.experts):
            answers[0, column] = scale * ask(name, function, observation) + offset
        if self.encode:
            self.encode(observation, self.inlet.observation)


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
        domain, protocol = (Gym.named("domain", {"name": "gym", "gamma": gamma}), Protocol.named("protocol", "safe"))
        self.task = Task("the wrapped task", observations, actions, domain.gamma, WINDOW)
        self.posterior = Posterior.named("posterior", posterior or chosen_by("gym", "posterior") or "bmc")
        settings, rng = read_experts(experts), np.random.default_rng(0)
        self.experts = [
            (name, as_function(name, potential, self.task, rng), settings[name].scale, settings[name].offset)
            for name, potential in build_experts(settings, Problem(domain, self.task, protocol)).items()
        ]
        self.names = list(settings)
        self.belief = self.posterior.prepare(self.names, self.task)(rng)
        dimensions = self.task.coordinates.size if self.posterior.reads_observations else 0
        features = len(self.belief.coefficients)
        self.streams = []
        for _ in range(copies):
            shaper = make_shaper(self.belief, dimensions, domain.gamma, WINDOW, zero_terminal=True, reweight=True)
            self.streams.append(
                Stream(self, Inlet(shaper, np.zeros(dimensions), np.zeros((1, len(settings))), np.zeros(features)))
            )

    def report(self) -> dict[str, dict[str, float]]:
        rows = zip(self.posterior.reports, self.belief.report.tolist(), strict=True)
        return {kind: dict(zip(self.names, row, strict=True)) for kind, row in rows}

    def save(self, path: Path) -> None:
        state = {name: np.asarray(value).tolist() for name, value, _ in _state(self.belief)}
        about = {"format_version": FORMAT_VERSION, "posterior": self.posterior.name, "experts": self.names}
        storage.write_json(path, {**about, "state": state})

    def load(self, path: Path) -> None:
        content = storage.read_json(path, FORMAT_VERSION)
        if (content.get("posterior"), content.get("experts")) != (self.posterior.name, self.names):
            raise InputError(
                f"{path} holds posterior={content.get('posterior')} for the experts {content.get('experts')}, "
                f"and this wrapper has posterior={self.posterior.name} for {self.names}."
            )
        try:
            changes = [
                (assign, np.array(content["state"][name], np.asarray(old).dtype).reshape(np.shape(old)))
                for name, old, assign in _state(self.belief)
            ]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged, or is for another task: {error!r}") from error
        for assign, value in changes:
            assign(value)


def _state(owner: Any, prefix: str = "") -> Iterator[tuple[str, Any, Callable[[Any], None]]]:
    """Each array and variable inside a part: its name, its value, and how to set it."""
    for name, value in owner._asdict().items():
        if isinstance(value, tuple):
            yield from _state(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f":
            yield prefix + name, value, functools.partial(np.copyto, value)
        elif isinstance(value, np.void):
            for key in value.dtype.names or ():
                yield f"{prefix}{name}.{key}", value[key], functools.partial(value.__setitem__, key)
