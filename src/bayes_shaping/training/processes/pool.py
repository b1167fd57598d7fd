"""Fresh processes, started by loky. None is a fork, because a fork of a process that has threads may hang."""

import contextlib
import contextvars
import multiprocessing
import signal
import threading
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from bayes_shaping.training.processes.serving import STOPS, serve

_shared: contextvars.ContextVar["Pool | None"] = contextvars.ContextVar("pool", default=None)


class Pool:
    """Each process has a pipe of its own. In loky's executor, one death would kill all the others' runs."""

    def __init__(self) -> None:
        self.seconds = 0.0  # for which its jobs have trained
        self._processes: dict[int, tuple[Any, Any]] = {}
        self._turns: dict[int, threading.Lock] = defaultdict(threading.Lock)
        self._lock = threading.Lock()
        self._closed = False

    @contextlib.contextmanager
    def lend(self, place: int) -> Iterator[tuple[Any, Any]]:
        """A process and its pipe, once an earlier job has done with them. After an error it is not used again."""
        with self._turns[place]:
            with self._lock:
                if self._closed:
                    raise EOFError
                if place not in self._processes or not self._processes[place][0].is_alive():
                    self._processes[place] = _start()
                process, pipe = self._processes[place]
            try:
                yield process, pipe
            except BaseException:
                with self._lock:
                    _end(process)
                raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process, _ in self._processes.values():
                _end(process)


@contextlib.contextmanager
def shared_pool() -> Iterator[Pool]:
    """The jobs inside share their processes, which end with the outermost `with`."""
    if pool := _shared.get():
        yield pool
        return
    with contextlib.closing(Pool()) as pool:
        token = _shared.set(pool)
        try:
            yield pool
        finally:
            _shared.reset(token)


def _start() -> tuple[Any, Any]:
    from joblib.externals.loky.backend import get_context

    ours, theirs = multiprocessing.Pipe()
    process = get_context("loky").Process(target=serve, args=(theirs,))
    with theirs, _signals_blocked():
        process.start()
    return process, ours


def _end(process: Any) -> None:
    from joblib.externals.loky.backend.utils import kill_process_tree

    if process.is_alive():
        kill_process_tree(process)


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    """A new process inherits this, so that Ctrl-C does not break into its imports."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as lokys_tracker

    resource_tracker.ensure_running()  # starting either would unblock the signals
    lokys_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
