"""Holds the signals that stop a job back until the work so far is safe, and runs chores beside the training."""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

TICK = 0.05  # seconds between looks at the runs
GRACE = 0.5  # seconds for an episode to end by itself


class Interruptions:
    """On leaving, a signal that came meanwhile has its usual effect."""

    def __init__(self) -> None:
        self.received: int | None = None
        self.deadline = 0.0
        self.may_break = False  # whether a second signal breaks into the main thread
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in filter(_stops_the_job, signal.valid_signals()):
                self._handlers[number] = signal.signal(number, self.note)
        return self

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
        if self.received and not isinstance(error, Exception):
            signal.raise_signal(self.received)
            raise KeyboardInterrupt

    def request(self, number: int) -> None:
        if self.received is None:
            self.received = number
            self.deadline = time.monotonic() + GRACE

    def note(self, number: int, frame: Any) -> None:
        if self.received is None:
            self.request(number)
        elif self.may_break:
            self.may_break = False
            raise KeyboardInterrupt

    def is_overdue(self) -> bool:
        return self.received is not None and time.monotonic() > self.deadline

    def break_in(self) -> None:
        """Only a signal wakes a task that sleeps, or waits for a simulator."""
        if self.may_break and self.received:
            if os.name == "posix":
                os.kill(os.getpid(), self.received)  # `raise_signal` would wake only this thread
            else:
                signal.raise_signal(self.received)  # there, `os.kill` would end the process


def _stops_the_job(number: int) -> bool:
    handler = signal.getsignal(number)
    # submitit requeues a job on Slurm's warning, and lets it go on after SIGTERM, which comes before the warning.
    if str(getattr(handler, "__module__", "")).startswith("submitit"):
        return getattr(handler, "__name__", "") != "bypass"
    return number in (signal.SIGINT, signal.SIGTERM) and handler not in (signal.SIG_IGN, None)


@contextlib.contextmanager
def every(seconds: float, chore: Callable[[], object]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            chore()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
