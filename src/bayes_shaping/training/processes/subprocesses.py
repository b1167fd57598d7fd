"""A fresh Python process that answers requests. It is no fork, and it does not run the user's script again."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import gymnasium as gym

from bayes_shaping.errors import InputError
from bayes_shaping.settings import user_code

PATIENCE = 1.0  # seconds for the processes to close their tasks
# The job decides when to stop, so a signal to its whole group must pass these processes by, even while they import.
# Replies need the standard output to themselves.
_START = """
import os, pickle, signal, sys
for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):
    if hasattr(signal, name):
        signal.signal(getattr(signal, name), lambda *_: None)
requests, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:] = pickle.load(requests)
from bayes_shaping.training.processes.subprocesses import serve
serve(requests, replies)
"""
Service = Callable[..., contextlib.AbstractContextManager[Callable[[Any], Any]]]  # opens a function of requests


class CannotStart(Exception):
    """The service could not be sent to a process, or opened there."""


class Processes:
    """Each opens the service with its own arguments. `named` is the user's code that it may load by name."""

    def __init__(self, service: Service, arguments: Sequence[tuple[Any, ...]], named: list[str]) -> None:
        self.processes: list[Any] = []
        try:
            packed = _packed(service, named)
            for _ in arguments:
                self.processes.append(_start())
            self.ask([(*packed, each) for each in arguments])
        except BaseException as error:
            self.close()
            if isinstance(error, Exception):
                raise CannotStart(f"{error!s:.200}") from error
            raise

    def ask(self, requests: Sequence[Any]) -> list[Any]:
        try:
            for process, request in zip(self.processes, requests, strict=True):
                _send(process.stdin, request)
            replies = [pickle.load(process.stdout) for process in self.processes]
        except (EOFError, OSError, pickle.UnpicklingError):
            raise InputError("A copy of the task died in its own process.") from None
        for reply in replies:
            if isinstance(reply, InputError):
                raise reply
        return replies

    def close(self) -> None:
        for process in self.processes:
            with contextlib.suppress(OSError):
                process.stdin.close()
            process.stdout.close()
        deadline = time.monotonic() + PATIENCE
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            process.kill()
            process.wait()


def _start() -> Any:
    environment = {"OMP_NUM_THREADS": "1", **os.environ}  # the copies already fill the cores
    command = [sys.executable, "-P", "-c", _START]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    _send(process.stdin, sys.path)
    return process


def _packed(service: Service, named: list[str]) -> tuple[list[str], bytes]:
    """The files that must first be run, and the pickle. The user's code goes by value if it can, as it is now."""
    from bayes_shaping.training.processes import packing  # which the new processes need not import

    registry = {name: packing.with_users_class(spec) for name, spec in gym.registry.items()}
    with contextlib.suppress(Exception):
        functions = {name: user_code.load_function(name) for name in named if not name.endswith(":")}
        return [], packing.by_value((service, functions, registry))
    pickled = cloudpickle.dumps((service, {}, registry))
    # No import would find a file that was named as hints.py:near.
    run = [each for each in list(sys.modules.values()) if user_code.is_users_module(each) and not each.__spec__]
    needed = [each for each in run if each.__name__ != "__main__" and each.__name__.encode() in pickled]
    return [str(each.__file__) for each in needed], pickled


def _send(pipe: Any, content: Any) -> None:
    pipe.write(pickle.dumps(content))
    pipe.flush()


def serve(requests: Any, replies: Any) -> None:
    """Until the job closes its end of the pipes."""
    threading.Thread(target=_leave_with, args=[os.getppid()], daemon=True).start()
    with contextlib.suppress(EOFError, BrokenPipeError), contextlib.ExitStack() as cleanup:
        files, pickled, arguments = pickle.load(requests)
        try:
            for file in files:
                user_code.load_function(f"{file}:__dir__")  # any name runs the file
            service, user_code.received, registry = pickle.loads(pickled)
            gym.registry.update(registry)
            answer = cleanup.enter_context(service(*arguments))
        except Exception as error:
            return _send(replies, InputError(str(error)))
        reply = None
        while True:
            _send(replies, reply)
            try:
                reply = answer(pickle.load(requests))
            except InputError as error:
                reply = error


def _leave_with(parent: int) -> None:
    """Even if the task hangs when the job is killed."""
    while os.getppid() == parent:
        time.sleep(1.0)
    os._exit(1)
