"""Hands the seeds of a job that calls Python to the processes of a pool, and gathers their results."""

import collections
import contextlib
import multiprocessing
import pickle
import threading
import time
from collections.abc import Iterator
from typing import Any

from bayes_shaping.errors import InputError, caution
from bayes_shaping.training.interruptions import TICK
from bayes_shaping.training.processes import serving
from bayes_shaping.training.processes.packing import PackedJob
from bayes_shaping.training.processes.pool import Pool, shared_pool

PATIENCE = 0.3  # seconds of training before a pool is worth starting
SECONDS_TO_STOP = 30  # then a process that is stuck in a library is killed


class Workers:
    """A process is given a seed only once it has opened the job, so nobody waits for one that is not needed."""

    def __init__(self, trainer: Any, seeds: collections.deque[int]) -> None:
        """The trainer's own process may take from `seeds` too."""
        self.trainer = trainer
        self.seeds = seeds
        self.spent: dict[int, float] = {}  # of the budget of each run that is training elsewhere
        self._busy: set[int] = set()  # the places in the pool that are working for this job
        self._awaited: set[int] = set()  # those that the others wait for, so that all begin together
        self._errors: list[BaseException] = []
        self._changed = threading.Condition()
        self._over = threading.Event()

    @contextlib.contextmanager
    def helping(self, count: int, at_once: bool) -> Iterator[None]:
        """With `at_once`, the body is left only the seeds that no other process could train."""
        if (order := self._pack()) is None:
            yield
            return
        self._awaited = set(range(count) if at_once else [])
        with shared_pool() as pool:
            started = time.monotonic()
            delay = 0 if at_once else PATIENCE - pool.seconds
            threads = [
                threading.Thread(target=self._tend, args=(pool, place, order, delay), daemon=True)
                for place in range(count)
            ]
            try:
                for thread in threads:
                    thread.start()
                while at_once and self._is_wanted() and any(thread.is_alive() for thread in threads):
                    time.sleep(TICK)
                yield
            except BaseException:
                self.trainer.stop()
                raise
            finally:
                with self._changed:
                    self._over.set()
                    while self._busy:  # with no timeout, a signal might wait too
                        self._changed.wait(TICK)
                pool.seconds += time.monotonic() - started
        if self._errors:
            raise self._errors[0]

    def _pack(self) -> bytes | None:
        trainer = self.trainer
        if multiprocessing.current_process().daemon or serving.is_serving:
            caution(_alone("this is itself a pool's process"))
        elif not trainer.task.may_be_sent:
            caution(_alone(f"there is only one {trainer.task.name}"))
        elif trainer.runner.may_be_sent():
            try:
                return pickle.dumps((type(trainer), PackedJob(trainer.job, trainer.task), trainer.checkpoints))
            except Exception as error:
                caution(_alone(error))
        return None

    def _is_wanted(self) -> bool:
        return bool(self.seeds) and not (self._over.is_set() or self.trainer.is_stopping())

    def _tend(self, pool: Pool, place: int, order: bytes, delay: float) -> None:
        if self._over.wait(delay) or not self._is_wanted():
            return
        try:
            with pool.lend(place) as (process, pipe):
                if not self._is_wanted():
                    return
                if error := self._ask(process, pipe, "open", order):
                    self._give_up(error)
                    return
                while (seed := self._take(place)) is not None:
                    if error := self._ask(process, pipe, "train", seed):
                        self._fail(error)
                    self.spent.pop(seed, None)
                self._ask(process, pipe, "close", None)
        except Exception as error:
            died = isinstance(error, EOFError | ConnectionError)
            if place not in self._busy:
                self._give_up("one of them died as it started" if died else error)
            elif not self.trainer.is_stopping():
                self._fail(InputError(_DIED) if died else error)
        finally:
            with self._changed:
                self._awaited.discard(place)
                self._busy.discard(place)
                self._changed.notify_all()

    def _take(self, place: int) -> int | None:
        with self._changed, contextlib.suppress(IndexError):
            if self._is_wanted():
                seed = self.seeds.popleft()
                self._busy.add(place)
                self._awaited.discard(place)
                while self._awaited and not self.trainer.is_stopping():
                    self._changed.wait(TICK / 10)
                return seed
        return None

    def _ask(self, process: Any, pipe: Any, order: str, value: Any) -> BaseException | None:
        """Returns the error that the process met, if any."""
        pipe.send((order, value))
        deadline = None
        while True:
            if deadline is None and self.trainer.is_stopping():
                deadline = time.monotonic() + SECONDS_TO_STOP
                pipe.send(("stop", None))
            if deadline and time.monotonic() > deadline:
                raise EOFError
            if not pipe.poll(TICK):
                if not (process.is_alive() or pipe.poll()):  # its own children may hold the pipe open
                    raise EOFError
                continue
            word, answer = pipe.recv()
            if word == "spent":
                self.spent[value] = answer
            elif word == "result":
                self.trainer.keep_run_result(answer)
            elif word == "caution":
                caution(answer)
            else:
                return _with_traceback(*answer) if word == "failed" else None

    def _give_up(self, why: object) -> None:
        if self._is_wanted():
            caution(_alone(why))

    def _fail(self, error: BaseException) -> None:
        self._errors.append(error)
        self.trainer.stop()


_DIED = "The process of one of the runs died. It crashed, or was killed, perhaps for lack of memory."


def _alone(why: object) -> str:
    why = str(why) or repr(why)
    return f"The runs train one after another, because the job cannot be sent to other processes: {why:.200}"


def _with_traceback(pickled: bytes, trace: str) -> BaseException:
    error: BaseException = pickle.loads(pickled)
    error.__cause__ = RuntimeError(f"In the run's own process:\n{trace}")
    return error
