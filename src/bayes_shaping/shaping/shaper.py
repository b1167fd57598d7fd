"""One posterior and its experts, behind any number of streams of episodes."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.links import links
from bayes_shaping.compiler.pipelines import SHORT_LOOP
from bayes_shaping.experts.potentials import Potentials, PotentialVector
from bayes_shaping.posteriors.base import WINDOW, Posterior, PosteriorState, Unshaped, make_trajectory
from bayes_shaping.settings.protocol import Protocol
from bayes_shaping.shaping.stream import Stream, shaping
from bayes_shaping.tasks.rewards import make_reward_vector
from bayes_shaping.tasks.task import Context


class Shaper:
    def __init__(self, potentials: Potentials, posterior: Posterior, protocol: Protocol, rng: np.random.Generator):
        self.potentials = potentials
        self.posterior = posterior
        self.protocol = protocol
        self.rng = rng
        self.task = potentials.task
        self.names = potentials.names
        self.posterior_state = posterior.initial_state(self.names, self.task, rng)
        self.channels = (
            1 + len(self.posterior_state.coefficients) if protocol.reweight and self.posterior_state.changes() else 1
        )
        self.streams: list[Stream] = []

    def keep_terms(self) -> None:
        """Streams added from now on split their shaping by feature, even where the weights are fixed."""
        self.channels = 1 + len(self.posterior_state.coefficients)

    def add_stream(self, context: Context, calls_back: bool, noted: tuple[Array, Array] | None = None) -> Stream:
        """Unless it `calls_back` to Python's experts, their answers are put in `experts.given` before each step.

        `noted` are the arrays for its `changes` and `levels`.
        """
        task = self.task
        features = len(self.posterior_state.coefficients)
        dimensions = task.coordinates.size if self.posterior.reads_observations else 0
        trajectory = make_trajectory(min(task.max_steps, WINDOW), dimensions, len(self.names), float(task.gamma))
        trajectory.values.fill(np.nan)  # for `spans`
        vector = self.potentials.vector(context, self.rng, 1 if self.protocol.ask_once else 3, calls_back)
        coefficients, before, after = np.zeros((3, features))
        changes, levels = noted or np.zeros((2, features if isinstance(self.posterior_state, Unshaped) else 0))
        update = links([self.posterior_state], short_loops=len(self.names) <= SHORT_LOOP, update=(trajectory,))
        stream = Stream(
            experts=vector,
            posterior_state=self.posterior_state,
            trajectory=trajectory,
            update=update,
            rewards=make_reward_vector(self.channels),
            coefficients=coefficients,
            before=before,
            after=after,
            gamma=trajectory.gamma,
            zero_terminal=self.protocol.zero_terminal,
            changes=changes,
            levels=levels,
        )
        self.streams.append(stream)
        return stream

    def ask_batched(self, batch: Any, count: int) -> Any:
        """For each member of the batch, the answers of the experts that take batches."""
        experts = [expert for expert in self.potentials.python if expert.takes_batches]
        if not experts:
            return [None] * count
        return self.potentials.ask_about_batch(batch, count, experts, np.zeros((count, len(self.names))), [])

    def terms_of(self, left: Any, reached: Any, terminal: Array) -> Array:
        """[step, feature]: the shaping of a batch of steps that no stream took, such as relabelled ones."""
        after = np.zeros((len(terminal), len(self.posterior_state.coefficients)))
        going_on = ~terminal
        before = self._features(left, len(terminal))
        if going_on.any():  # experts are never asked about a terminal state
            after[going_on] = self._features(_rows(reached, going_on), int(going_on.sum()))
        return shaping(before, after, self.task.gamma)

    def _features(self, batch: Any, count: int) -> Array:
        potentials = self.potentials
        vectors = self.task.coordinates.encode_batch(batch, count)
        given = np.zeros((count, len(self.names)))
        potentials.ask_about_batch(batch, count, potentials.python, given, [{}] * count)
        features = np.zeros((count, len(self.posterior_state.coefficients)))
        self._fill_features(np.ascontiguousarray(vectors), given, features)
        return features

    @functools.cached_property
    def _fill_features(self) -> Callable[[Array, Array, Array], None]:
        vector = self.potentials.vector(SimpleNamespace(observation="in a replayed step"), self.rng, 1, False)
        rows = np.zeros((2, 2))
        return functools.partial(
            compile_for(_features_of, vector, self.posterior_state, rows, rows, rows), vector, self.posterior_state
        )

    def report(self) -> dict[str, dict[str, float]]:
        rows = {
            **dict(zip(self.posterior.reports, self.posterior_state.report, strict=True)),
            "span": spans(self.streams[0], self.posterior),
        }
        return {kind: dict(zip(self.names, row.tolist(), strict=True)) for kind, row in rows.items()}


def _features_of(
    vector: PotentialVector, posterior_state: PosteriorState, observations: Array, given: Array, out: Array
) -> None:
    for i in range(len(observations)):
        copy(given[i], vector.given)
        vector.ask(observations[i])
        posterior_state.features(observations[i], vector.answers[0], out[i])


def _rows(batch: Any, chosen: Array) -> Any:
    return {key: each[chosen] for key, each in batch.items()} if isinstance(batch, dict) else batch[chosen]


def spans(stream: Stream, posterior: Posterior) -> Array:
    """How far each expert's term of the potential ranges over recent states. A tiny weight can still add much."""
    posterior_state, values, kinds = stream.posterior_state, stream.trajectory.values, posterior.reports
    slopes = (
        posterior_state.report[kinds.index("scale")]
        if "scale" in kinds
        else posterior_state.coefficients[: values.shape[1]]
    )
    return np.abs(slopes) * np.fmax(np.fmax.reduce(values) - np.fmin.reduce(values), 0.0)
