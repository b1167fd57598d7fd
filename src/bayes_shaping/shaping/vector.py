"""Follows the copies of a task through their resets: for PPO, Stable-Baselines3 and the wrappers alike."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.links import bind
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.shaping.shaper import Shaper
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.tasks.spaces import has_fixed_size

Info = dict[str, Any]


@part
class BufferedStream:
    """The stream of one copy. Each state is first put into its arrays, with the answers of Python's experts."""

    stream: Stream
    started: Array  # the first state of an episode
    started_answers: Array
    reached: Array  # the state that a step led to
    reached_answers: Array

    def begin(self) -> None:
        copy(self.started_answers, self.stream.experts.given)
        self.stream.begin(self.started)

    def restart(self) -> None:
        """`begin`, where something else may have cut the last episode short. One step is only a checker's probe."""
        if self.stream.trajectory.length > 1:
            self.stream.learn(False, True)
        self.begin()

    def step(self, reward: float, terminated: bool, ended: bool) -> float:
        """Returns the shaped reward."""
        copy(self.reached_answers, self.stream.experts.given)
        shaped = self.stream.step(self.reached, reward, terminated)
        if ended or self.stream.trajectory.is_full():
            self.stream.learn(terminated, ended)
        return shaped

    def potential(self) -> float:
        return self.stream.potential


class CopyShaper:
    """Fills a `BufferedStream` from a copy that another library plays. It is also that copy's context."""

    def __init__(self, shaper: Shaper, env: Any = None) -> None:
        self.observation: Any = None
        self.info: Info = {}
        self.env = env
        self.experts = shaper.potentials.python
        self.stream = shaper.add_stream(self, calls_back=False)
        self.coordinates = shaper.task.coordinates if has_fixed_size(shaper.task.observation_space) else None
        self.vector = np.zeros(self.coordinates.size if self.coordinates else 0)
        self.answers = self.stream.experts.given
        self.terms = self.stream.rewards.values[1:]  # the last step's shaping, for each feature
        self.total = 0.0  # of the episode's own rewards
        self.ended = False

    @functools.cached_property
    def _compiled(self) -> tuple[Callable[..., float], Callable[..., float]]:
        buffered = BufferedStream(self.stream, self.vector, self.answers, self.vector, self.answers)
        return bind(buffered, "restart"), bind(buffered, "step", 0.0, False, False)

    def begin(self, observation: Any, info: Info, batched: Any = None) -> None:
        self._consult(observation, info, batched)
        self.total = 0.0
        self.ended = False
        self._compiled[0](())

    def step(
        self, observation: Any, reward: float, terminated: bool, truncated: bool, info: Info, batched: Any = None
    ) -> float:
        if self.ended:  # with no reset since, so the task has reset itself, and this step is no transition
            self.begin(observation, info, batched)
            self.terms.fill(0.0)
            return reward
        if not terminated:
            self._consult(observation, info, batched)
        self.total += reward
        self.ended = terminated or truncated
        shaped = self._compiled[1]((reward, terminated, self.ended))
        if not -math.inf < shaped < math.inf:
            raise InputError("The shaped reward is not finite. Scale the rewards or the experts down.")
        return shaped

    def _consult(self, observation: Any, info: Info, batched: Any) -> None:
        """`batched` holds the answers of the experts that take batches, if they were asked already."""
        self.observation = observation
        self.info = info
        if self.coordinates:
            self.coordinates.encode(observation, self.vector)
        for expert in self.experts:
            is_known = batched is not None and expert.takes_batches
            self.answers[expert.column] = batched[expert.column] if is_known else expert.ask(self)


class VectorShaper:
    """Many such copies, which all feed one posterior. A `batch` holds the same observations as `rows`."""

    def __init__(self, shaper: Shaper, envs: Sequence[Any]) -> None:
        self.shaper = shaper
        self.copies = [CopyShaper(shaper, env) for env in envs]
        self.terms = np.zeros((len(envs), len(self.copies[0].terms)))  # [copy, feature], of the last step
        self.totals = [0.0] * len(envs)  # of each episode, after the last step

    def begin(self, batch: Any, rows: Sequence[Any], infos: Sequence[Info], chosen: Iterable[int]) -> None:
        batched = self.shaper.ask_batched(batch, len(rows))
        for i in chosen:
            self.copies[i].begin(rows[i], infos[i], batched[i])

    def step(
        self,
        batch: Any,
        rows: Sequence[Any],
        infos: Sequence[Info],
        outcomes: Iterable[tuple[float, bool, bool]],
        finals: Mapping[int, tuple[Any, Info]],
    ) -> list[float]:
        """Returns the shaped rewards. `outcomes` are each copy's reward, `terminated` and `truncated`.

        A copy that was reset within this step has its last observation and info in `finals`.
        """
        batched = self.shaper.ask_batched(batch, len(rows))
        shaped = []
        starting = []
        for i, (each, (reward, terminated, truncated)) in enumerate(zip(self.copies, outcomes, strict=True)):
            if each.ended:  # this step was a reset, and no transition
                starting.append(i)
                shaped.append(reward)
                each.terms.fill(0.0)
            elif i in finals:
                starting.append(i)
                shaped.append(each.step(finals[i][0], reward, terminated, truncated, finals[i][1]))
            else:
                shaped.append(each.step(rows[i], reward, terminated, truncated, infos[i], batched[i]))
            self.terms[i] = each.terms
            self.totals[i] = each.total
        for i in starting:  # with the weights that all of this step's endings have left
            self.copies[i].begin(rows[i], infos[i], batched[i])
        return shaped
