"""Many copies of a task, stepped together. A copy whose episode ends starts the next within the same step."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.cache import compiles, compiling
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import call, links
from bayes_shaping.compiler.parts import part
from bayes_shaping.domains.adapter import RESET, GymAdapter
from bayes_shaping.domains.gym import Gym, GymTask, trial
from bayes_shaping.domains.masks import Masks
from bayes_shaping.domains.pooled import masks_in
from bayes_shaping.errors import InputError, caution
from bayes_shaping.experts.potentials import Potentials
from bayes_shaping.experts.python import PythonExpert
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.shaping.vector import BufferedStream
from bayes_shaping.tasks.boundary import LARGEST, read_reward, task_failed
from bayes_shaping.tasks.seeding import seeded
from bayes_shaping.tasks.spaces import row_of
from bayes_shaping.tasks.task import Context, Decoded, Task
from bayes_shaping.training.processes.subprocesses import CannotStart, Processes

REACHED, STARTED = range(2)
REWARD, TERMINATED, TRUNCATED, SCORE, STEPS = range(5)  # an adapter's outcome, and the episode's length
FEW_COORDINATES = 64  # a new process checks so many in plain Python, which saves it the compiler's start
STEP = -1  # any other request is for a reset, after that many steps of an earlier sitting


@part
class VectorEnvironment:
    actions: Array  # [copy, coordinate]; or, where actions are listed, one column of their places
    reached: Array  # [copy, coordinate]: what the last step led to
    started: Array  # and, where that ended an episode, the first state of the next
    outcomes: Array  # [copy, REWARD and so on]
    legal: Array  # [copy, action], for the next step; no columns if the task can have no mask
    environments: Array  # links to a `CompiledCopy` for each, if the task is compiled
    python: PythonCall
    calls_python: bool
    max_steps: int

    def reset(self, steps_so_far: int) -> None:
        for i in range(len(self.environments)):
            call(self.environments[i], "reset")
        if self.calls_python:
            self.python.call(steps_so_far)

    def step(self) -> None:
        for i in range(len(self.environments)):
            call(self.environments[i], "step")
            outcome = self.outcomes[i]
            outcome[TRUNCATED] = outcome[TRUNCATED] or outcome[STEPS] == self.max_steps
            if self.has_ended(i):
                call(self.environments[i], "reset")
        if self.calls_python:
            self.python.call(STEP)

    def has_ended(self, i: int) -> bool:
        return self.outcomes[i, TERMINATED] != 0 or self.outcomes[i, TRUNCATED] != 0


@part
class CompiledCopy:
    """A compiled environment, with its rows of the vector's arrays."""

    environment: Any
    action: Array
    reached: Array
    started: Array
    outcome: Array

    def reset(self) -> None:
        self.environment.reset()
        self.outcome[STEPS] = 0
        copy(self.environment.observation, self.started)

    def step(self) -> None:
        outcome = self.outcome
        outcome[REWARD], outcome[TERMINATED], outcome[TRUNCATED] = self.act()
        outcome[SCORE] = outcome[REWARD]
        outcome[STEPS] += 1
        copy(self.environment.observation, self.reached)

    def act(self) -> tuple[float, bool, bool]:
        return self.environment.step(self.action)


@part
class ListedCopy(CompiledCopy):
    def act(self) -> tuple[float, bool, bool]:
        return self.environment.step(int(self.action[0]))


class Backend:
    """Python's side of some copies. This one, for compiled environments, only asks the experts."""

    def __init__(self, task: Task, potentials: Potentials | None, count: int) -> None:
        self.task = task
        self.count = count
        self.potentials = potentials
        self.experts = potentials.python if potentials else []
        self.actions = np.zeros((count, 1 if task.heads.are_listed else task.action_coordinates.size))
        self.observations = np.zeros((2, count, task.coordinates.size))
        self.answers = np.zeros((2, count, len(potentials.names) if potentials else 0))
        self.outcomes = np.zeros((count, STEPS + 1))
        self.legal = np.ones((count, sum(task.heads.choices) if task.masked else 0), bool)
        self.statistics = np.zeros((count, len(task.statistics.values)))  # of each copy's wrappers
        self.current = np.zeros((count, task.coordinates.size))  # the loop keeps this for the advisers

    def vector(self, environments: Sequence[Any] = ()) -> VectorEnvironment:
        kind = ListedCopy if self.task.heads.are_listed else CompiledCopy
        reached, started = self.observations
        copies = list(map(kind, environments, self.actions, reached, started, self.outcomes))
        return VectorEnvironment(
            actions=self.actions,
            reached=reached,
            started=started,
            outcomes=self.outcomes,
            legal=self.legal,
            environments=links(copies, reset=(), step=()),
            python=PythonCall(self.handle, self),
            calls_python=bool(self.experts or not environments),
            max_steps=self.task.max_steps,
        )

    def buffered(self, i: int, stream: Stream) -> BufferedStream:
        started = self.observations[STARTED, i], self.answers[STARTED, i]
        reached = self.observations[REACHED, i], self.answers[REACHED, i]
        return BufferedStream(stream, *started, *reached)

    def context(self, i: int) -> Context:
        """Of the state from which a copy is about to act."""
        return Decoded(self.current[i], self.task.coordinates)

    def handle(self, request: int) -> None:
        teaches = self.potentials is not None and self.statistics.size > 0  # a tester has no potentials
        if self.statistics.size:
            self.statistics[:] = self.task.statistics.values
        self.step() if request == STEP else self.reset(int(request))
        if teaches:
            self.task.statistics.merge(self.statistics)
        if not self.experts:
            return
        if request == STEP:
            self.ask(REACHED, np.flatnonzero(self.outcomes[:, TERMINATED] == 0))
        ended = np.flatnonzero(self.outcomes[:, TERMINATED] + self.outcomes[:, TRUNCATED])
        self.ask(STARTED, ended if request == STEP else np.arange(self.count))

    def step(self) -> None:
        pass

    def reset(self, steps_so_far: int) -> None:
        pass

    def ask(self, slot: int, rows: Array) -> None:
        if self.potentials and len(rows):
            batch = self.task.coordinates.decode(self.observations[slot, rows])
            asked = self.experts, self.answers[slot, rows], self.infos_of(slot, rows)
            self.answers[slot, rows] = self.potentials.ask_about_batch(batch, len(rows), *asked)

    def infos_of(self, slot: int, rows: Array) -> list[dict[str, Any]]:
        return [{}] * len(rows)

    def take_those_asked_singly(self) -> list[PythonExpert]:
        """Only the experts that take batches are then left to `ask`."""
        singly = [expert for expert in self.experts if not expert.takes_batches]
        self.experts = [expert for expert in self.experts if expert.takes_batches]
        return singly

    def shares_with(self, other: Any) -> bool:
        return False

    def close(self) -> None:
        pass


class SyncBackend(Backend):
    """Python environments, in turn. An expert sees each before it is reset, and a batched one all together."""

    def __init__(self, task: Task, potentials: Potentials | None, envs: list[Any], seeds: list[int], owned: bool):
        super().__init__(task, potentials, len(envs))
        self.seeds = seeds
        self.adapters = [GymAdapter(env, task, 0, owned, by_heads=True) for env in envs]
        self.singly = self.take_those_asked_singly()
        self.rows = [
            [(self.observations[slot, i], self.answers[slot, i]) for slot in range(2)] for i in range(self.count)
        ]
        for i, adapter in enumerate(self.adapters):
            adapter.outcome = self.outcomes[i]
            adapter.legal = self.legal[i]
            adapter.link = task.statistics.link(adapter.env, self.statistics[i], learns=potentials is not None)
        self.lengths = [0] * self.count

    def context(self, i: int) -> Context:
        return self.adapters[i]

    def reset(self, steps_so_far: int) -> None:
        for i, adapter in enumerate(self.adapters):
            adapter.seed = self.seeds[i] + steps_so_far
            self.lengths[i] = 0
            self.move(adapter, RESET, *self.rows[i][STARTED])

    def step(self) -> None:
        task = self.task
        actions = self.actions[:, 0].astype(int).tolist() if task.heads.are_listed else self.actions
        for i, adapter in enumerate(self.adapters):
            ended = self.move(adapter, actions[i], *self.rows[i][REACHED])
            self.lengths[i] += 1
            if self.lengths[i] == task.max_steps:
                ended = adapter.outcome[TRUNCATED] = True
            if ended:
                self.lengths[i] = 0
                self.move(adapter, RESET, *self.rows[i][STARTED])

    def move(self, adapter: GymAdapter, action: Any, observation: Array, answers: Array) -> bool:
        adapter.vector = observation
        terminated, truncated = adapter.advance(action)
        if not terminated:
            for expert in self.singly:
                answers[expert.column] = expert.ask(adapter)
        return terminated or truncated

    def shares_with(self, other: Any) -> bool:
        return other.adapters[0].env is self.adapters[0].env

    def close(self) -> None:
        for adapter in self.adapters:
            adapter.close()


class AsyncBackend(Backend):
    """Each process holds an `SyncBackend` of one copy, and shows its arrays."""

    def __init__(self, task: GymTask, potentials: Potentials, seeds: list[int]) -> None:
        super().__init__(task, potentials, len(seeds))
        task.statistics.begin([])
        experts = SimpleNamespace(names=potentials.names, python=self.take_those_asked_singly())
        compiled = compiles() and task.coordinates.size > FEW_COORDINATES
        outline = task.outline()
        service = functools.partial(_one_copy, task.domain, outline, experts, compiled)
        with seeded(0), contextlib.closing(task.domain.make_gym_env()) as env:
            expected = trial(outline, env) if task.repeats else None
        arguments = [(seed, None if i else expected) for i, seed in enumerate(seeds)]
        self.processes = Processes(service, arguments, [each for each in task.domain.code() if isinstance(each, str)])

    def reset(self, steps_so_far: int) -> None:
        self.send(steps_so_far)

    def step(self) -> None:
        self.send(STEP)

    def send(self, request: int) -> None:
        requests = [(request, np.append(actions, self.task.statistics.values).tobytes()) for actions in self.actions]
        packed = np.frombuffer(b"".join(self.processes.ask(requests))).reshape(self.count, -1)
        shown = _shown(self)
        ends = np.cumsum([array.shape[1] for array in shown])
        for array, columns in zip(shown, np.split(packed, ends[:-1], axis=1), strict=True):
            array[:] = columns

    def close(self) -> None:
        self.processes.close()


def _shown(backend: Backend) -> list[Array]:
    return [*backend.observations, *backend.answers, backend.outcomes, backend.legal, backend.statistics]


@contextlib.contextmanager
def _one_copy(
    domain: Gym, task: Task, experts: Any, compiled: bool, seed: int, expected: Any
) -> Iterator[Callable[[Any], bytes]]:
    """In a process of its own."""

    def answer(message: tuple[int, bytes]) -> bytes:
        numbers = np.frombuffer(message[1])
        size = backend.actions.size
        backend.actions[0] = numbers[:size]
        task.statistics.values[:] = numbers[size:]
        backend.handle(message[0])
        return np.concatenate(_shown(backend), axis=None, dtype=float).tobytes()

    with compiling(compiled):
        if expected:
            with seeded(0), contextlib.closing(domain.make_gym_env()) as env:
                if trial(task, env) != expected:
                    raise InputError("it plays differently there, so it relies on something that this process has set")
        with seeded(seed):
            backend = SyncBackend(task, experts, [domain.make_gym_env()], [seed], owned=True)
            with contextlib.closing(backend):
                yield answer


class EnvPoolBackend(Backend):
    def __init__(self, task: GymTask, potentials: Potentials | None, seed: int, count: int) -> None:
        super().__init__(task, potentials, count)
        self.env: Any = task.env.unwrapped
        self.seed = seed
        self.infos = [dict[str, Any](), {}]
        self.pool: Any = None
        self.masks = Masks(task, task.heads.are_listed)
        self.places = np.zeros((2, count), int)  # each copy's row in the batch of `infos`

    def reset(self, steps_so_far: int) -> None:
        self.pool = self.env.make_pool(self.count, self.seed + steps_so_far)
        self.start(np.arange(self.count, dtype=np.int32))

    def start(self, rows: Array) -> None:
        observations, self.infos[STARTED] = self.pool.reset(rows)
        self.observations[STARTED, rows] = self.task.coordinates.encode_batch(observations, len(rows))
        self.places[STARTED, rows] = np.arange(len(rows))
        self.outcomes[rows, STEPS] = 0
        self.note_masks(rows, observations, self.infos[STARTED])

    def note_masks(self, rows: Array, observations: Any, infos: dict[str, Any], ended: Array | None = None) -> None:
        if self.legal.size:
            for place, mask in enumerate(masks_in(observations, infos)):
                self.masks.fill(self.legal[rows[place]], mask, ended is not None and ended[place])

    def step(self) -> None:
        task, outcomes = self.task, self.outcomes
        vectors = task.listed_vectors[self.actions[:, 0].astype(int)] if task.heads.are_listed else self.actions
        try:
            returned = self.pool.step(task.action_coordinates.decode(vectors))
        except Exception as error:
            raise task_failed("The task's step", error) from error
        observations, outcomes[:, REWARD], outcomes[:, TERMINATED], outcomes[:, TRUNCATED], self.infos[REACHED] = (
            returned
        )
        self.observations[REACHED] = task.coordinates.encode_batch(observations, self.count)
        self.places[REACHED] = range(self.count)
        if not np.abs(outcomes[:, REWARD]).max() < LARGEST:
            list(map(read_reward, outcomes[:, REWARD]))
        outcomes[:, SCORE] = outcomes[:, REWARD]
        outcomes[:, STEPS] += 1
        outcomes[:, TRUNCATED] = returned[3] | (outcomes[:, STEPS] == task.max_steps)
        ended = returned[2] | (outcomes[:, TRUNCATED] != 0)
        self.note_masks(np.arange(self.count), observations, self.infos[REACHED], ended)
        if len(rows := np.flatnonzero(ended)):
            self.start(rows.astype(np.int32))

    def infos_of(self, slot: int, rows: Array) -> list[dict[str, Any]]:
        if not any("info" in expert.wants for expert in self.experts):
            return super().infos_of(slot, rows)
        return [row_of(self.infos[slot], place) for place in self.places[slot, rows]]


def make_backends(
    task: Task, potentials: Potentials, seed: int, count: int, more_follow: bool
) -> tuple[Backend, VectorEnvironment, VectorEnvironment]:
    """The backend and the environment for training, and one copy for tests."""
    *seeds, test_seed = np.random.SeedSequence(seed).generate_state(count + 1).tolist()
    if not (isinstance(task, GymTask) and task.calls_python):
        backend = Backend(task, potentials, count)
        tester = Backend(task, None, 1)
        return (
            backend,
            backend.vector(list(map(task.make_environment, seeds))),
            tester.vector([task.make_environment(test_seed)]),
        )
    if task.domain.vector == "envpool":
        backend = EnvPoolBackend(task, potentials, seeds[0], count)
        tester = EnvPoolBackend(task, None, test_seed, 1)
    elif task.domain.vector == "async" and (elsewhere := _in_subprocesses(task, potentials, seeds)):
        backend = elsewhere
        tester = SyncBackend(task, None, [task.domain.make_gym_env()], [test_seed], owned=True)
    else:
        envs, test_env = task.make_gym_envs(seed, count, more_follow)
        backend = SyncBackend(task, potentials, envs, seeds, not task.is_single)
        tester = SyncBackend(
            task, None, [test_env or envs[0]], [test_seed], owned=bool(test_env) and not task.is_single
        )
    return backend, backend.vector(), tester.vector()


def _in_subprocesses(task: GymTask, potentials: Potentials, seeds: list[int]) -> Backend | None:
    reason = "only one can be made"
    if not task.is_single:
        try:
            return AsyncBackend(task, potentials, seeds)
        except CannotStart as error:
            reason = str(error).rstrip(".")
    caution(f"The copies of {task.name} train in one process, because they cannot be sent to others: {reason}.")
    return None
