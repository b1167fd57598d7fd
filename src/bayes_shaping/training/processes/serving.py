"""What a process of the pool does: it opens a job, trains the seeds that it is given, and sends back their results."""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import traceback
import warnings
from typing import Any

import cloudpickle

from bayes_shaping.errors import Caution
from bayes_shaping.training.interruptions import TICK, every

# These often go to every process of a job, and only the job's own decides what they mean.
STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name)]
is_serving = False  # whether this process is one of a pool's


def serve(pipe: Any) -> None:
    global is_serving
    is_serving = True
    _Server(pipe).serve()


class _Server:
    """Every message is a word and a value. Each order but `stop` ends with the answer `done` or `failed`."""

    def __init__(self, pipe: Any) -> None:
        self.pipe = pipe
        self.trainer: Any = None
        self.orders: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self.sending = threading.Lock()
        self.cleanup = contextlib.ExitStack()

    def serve(self) -> None:
        for number in STOPS:
            signal.signal(number, self._on_signal)
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOPS)
        self.show_warning, warnings.showwarning = warnings.showwarning, self._on_warning  # type: ignore[assignment]
        threading.Thread(target=self._listen, daemon=True).start()
        actions: dict[str, Any] = {"open": self._open, "train": self._train, "close": self._close}
        while True:
            word, value = self.orders.get()
            try:
                actions[word](value)
                answer: tuple[str, Any] = "done", None
            except BaseException as error:
                answer = "failed", (_portable(error), traceback.format_exc())
            for stream in filter(None, [sys.stdout, sys.stderr]):  # this process will be killed, with what it holds
                with contextlib.suppress(OSError):
                    stream.flush()
            self._send(*answer)

    def _listen(self) -> None:
        try:
            while True:
                word, value = self.pipe.recv()
                if word != "stop":
                    self.orders.put((word, value))
                elif trainer := self.trainer:
                    trainer.interruptions.request(signal.SIGINT)
        finally:
            os._exit(1)  # the job was killed, and another may now take its folder

    def _open(self, pickled: bytes) -> None:
        self._close(None)
        kind, packed, checkpoints = pickle.loads(pickled)

        def start(job: Any) -> Any:
            trainer = kind(job, self.cleanup.enter_context(contextlib.closing(job.open())))
            trainer.checkpoints = checkpoints
            trainer.keep_run_result = lambda run_result: self._send("result", run_result)
            trainer.prepare(job.seed, keep_open=False)
            return trainer

        with warnings.catch_warnings(action="ignore"):  # the job's own process has given them
            self.trainer = packed.open(start)

    def _train(self, seed: int) -> None:
        def supervise() -> None:
            self.trainer.supervise_runs()
            self._send("spent", self.trainer.spent_of_running())

        with contextlib.suppress(KeyboardInterrupt), every(TICK, supervise):
            self.trainer.train_one(seed, in_main_thread=True)

    def _close(self, _: None) -> None:
        self.trainer = None
        self.cleanup.close()

    def _send(self, word: str, value: Any) -> None:
        with self.sending, contextlib.suppress(OSError):  # if the job is gone, `_listen` ends this process
            self.pipe.send((word, value))

    def _on_signal(self, number: int, frame: Any) -> None:
        if self.trainer and self.trainer.interruptions.is_overdue():
            self.trainer.interruptions.note(number, frame)

    def _on_warning(self, message: Any, category: Any, *where: Any) -> None:
        if category is Caution:
            self._send("caution", str(message))
        else:
            self.show_warning(message, category, *where)


def _portable(error: BaseException) -> bytes:
    with contextlib.suppress(Exception):
        pickle.loads(pickled := cloudpickle.dumps(error))
        return pickled
    return pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
