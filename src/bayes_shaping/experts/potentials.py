"""Asks all of a job's potentials about a state, each in the fastest way that gives the same answer."""

import contextlib
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import call, links
from bayes_shaping.compiler.parts import is_ours, part
from bayes_shaping.errors import ExpertError
from bayes_shaping.experts.base import AnyPotential, Expert, Noise, Potential
from bayes_shaping.experts.python import PythonExpert, wanted_extras
from bayes_shaping.networks.bins import STRIDE, Bins, make_bins, no_bins
from bayes_shaping.settings.digests import digest
from bayes_shaping.settings.purity import is_pure
from bayes_shaping.tasks.boundary import LARGEST, out_of_range
from bayes_shaping.tasks.spaces import row_of
from bayes_shaping.tasks.task import Context, Task


@part
class PotentialVector:
    answers: Array  # a column per expert; a row for each time that a state is asked about
    scale: Array
    offset: Array
    bins: Bins
    table: Array  # scaled answers for every state of a finite task; otherwise one row
    compiled: Array  # links
    compiled_columns: Array
    noisy: Array  # columns
    noise_limits: Array
    rng: np.random.Generator
    python_columns: Array
    given: Array  # the scaled answers of those columns
    ask_python: PythonCall  # fills `given`
    calls_back: bool  # otherwise it is filled before each question
    untabled: Array  # the columns whose answers have not been checked beforehand
    complain: PythonCall

    def ask(self, observation: Array) -> None:
        first = self.answers[0]
        copy(self.table[self.bins.cell(observation, 0) if len(self.table) > 1 else 0], first)
        for i in range(len(self.compiled)):
            column = self.compiled_columns[i]
            value = call(self.compiled[i], "value", observation)
            first[column] = self.scale[column] * value + self.offset[column]
        for row in range(len(self.answers)):
            if row > 0:
                copy(first, self.answers[row])
            for i in range(len(self.noisy)):
                column = self.noisy[i]
                value = self.noise_limits[i] * (2.0 * self.rng.random() - 1.0)
                self.answers[row, column] = self.scale[column] * value + self.offset[column]
            if self.calls_back:
                self.ask_python.call(0)
            for column in self.python_columns:
                self.answers[row, column] = self.given[column]
            for column in self.untabled:
                if not abs(self.answers[row, column]) < LARGEST:
                    self.complain.call(column)


def _values(potential: Potential, states: Array, out: Array) -> None:
    for i in range(len(states)):
        out[i] = potential.value(states[i])


class Potentials:
    """The experts that are potentials, and the work on them that all of a job's runs share."""

    def __init__(self, task: Task, experts: Mapping[str, Expert], built: Mapping[str, AnyPotential], watched: bool):
        self.task = task
        self.names = list(built)
        self.scale = np.array([experts[name].scale for name in built], float)
        self.offset = np.array([experts[name].offset for name in built], float)
        self.bins, self.cells, self.table = _empty_table(task, len(built))
        self.python: list[PythonExpert] = []
        self.compiled: dict[int, Potential] = {}
        self.noise: dict[int, float] = {}
        # One expert that is not pure may change what another reads.
        self.all_pure = len(self.table) > 1 and not watched and all(map(is_pure, filter(callable, built.values())))
        for column, (name, potential) in enumerate(built.items()):
            scale = experts[name].scale
            offset = experts[name].offset
            if isinstance(potential, Noise):
                self.noise[column] = potential.limit
            elif (values := self._tabulate(name, potential, scale, offset)) is not None:
                self.table[self.cells, column] = values
            elif isinstance(potential, Potential):
                self.compiled[column] = potential
            else:
                self.python.append(PythonExpert(column, name, potential, scale, offset))

    def _tabulate(self, name: str, potential: Any, scale: float, offset: float) -> Array | None:
        """Its scaled answer in every state, if those are surely what it would say when they are visited."""
        states = self.task.states
        if len(self.table) == 1 or states is None:
            return None
        values = np.full(len(states), np.nan)
        if isinstance(potential, Potential):
            if not is_ours(potential):  # it may count its calls, or draw random numbers
                return None
            compile_for(_values, potential, states, values)(potential, states, values)
        elif self.all_pure and not wanted_extras(potential):
            expert = PythonExpert(0, name, potential, 1.0, 0.0)
            with contextlib.suppress(ExpertError):
                before = digest(getattr(potential, "users_code", potential))
                answers = self.ask_about_batch(
                    self.task.coordinates.decode(states),
                    len(states),
                    [expert],
                    np.zeros((len(states), 1)),
                    [{}] * len(states),
                )
                values[:] = answers[:, 0] if digest(getattr(potential, "users_code", potential)) == before else np.nan
        with np.errstate(over="ignore"):
            values = scale * values + offset
        return values if (np.abs(values) < LARGEST).all() else None

    def ask_python(self, context: Context, out: Array) -> None:
        for expert in self.python:
            out[expert.column] = expert.ask(context)

    def ask_about_batch(
        self, batch: Any, count: int, experts: list[PythonExpert], answers: Array, infos: list[Any]
    ) -> Array:
        """Fill these experts' columns of `answers`, and return it."""
        singly = [expert for expert in experts if not expert.takes_batches]
        context = SimpleNamespace(env=None)
        for expert in experts:
            if expert.takes_batches:
                answers[:, expert.column] = expert.ask_batch(batch, count)
        for i in range(count if singly else 0):
            context.observation = row_of(batch, i)
            context.info = infos[i]
            for expert in singly:
                answers[i, expert.column] = expert.ask(context)
        return answers

    def vector(self, context: Context, rng: np.random.Generator, asks: int, calls_back: bool) -> PotentialVector:
        answers = np.zeros((asks, len(self.names)))
        given = np.zeros(len(self.names))
        python_columns = [expert.column for expert in self.python]

        def complain(column: int) -> None:
            raise out_of_range(self.names[column], np.abs(answers[:, column]).max(), context.observation)

        return PotentialVector(
            answers=answers,
            scale=self.scale,
            offset=self.offset,
            bins=self.bins,
            table=self.table,
            compiled=links([potential.for_run() for potential in self.compiled.values()], value=(np.zeros(0),)),
            compiled_columns=np.array(list(self.compiled), np.int64),
            noisy=np.array(list(self.noise), np.int64),
            noise_limits=np.array(list(self.noise.values()), float),
            rng=rng,
            python_columns=np.array(python_columns, np.int64),
            given=given,
            ask_python=PythonCall(lambda _: self.ask_python(context, given)),
            calls_back=calls_back and bool(self.python),
            untabled=np.array([*self.compiled, *self.noise, *python_columns], np.int64),
            complain=PythonCall(complain),
        )


def _empty_table(task: Task, experts: int) -> tuple[Bins, Array, Array]:
    none = no_bins(), np.zeros(0), np.zeros((1, experts))
    if task.states is None:
        return none
    low, high = task.coordinates.low, task.coordinates.high
    if 8 * np.prod(high - low + 1) * experts > limits.ARRAY_BYTES:
        return none
    bins = make_bins(low, high, high - low + 1, [range(len(low))])
    cells = ((task.states - low) @ bins.axes[0, :, STRIDE]).astype(int)
    return bins, cells, np.zeros((bins.starts[-1], experts))
