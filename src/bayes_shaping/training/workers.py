"""Runs that call Python, on several cores. The workers are forks, so they need nothing to be pickled."""

import contextlib
import multiprocessing
import os
import signal
import sys
import warnings
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, wait
from typing import Any

import numpy as np

from bayes_shaping.core.errors import InputError
from bayes_shaping.training.interruptions import every

_forked: Any = None  # the Workers, for each fork to find


def can_fork() -> bool:
    """On other systems, their own libraries may not survive a fork."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


class Workers:
    """Each fork trains with its own copy of the trainer, and sends every record back."""

    def __init__(self, trainer: Any, loop: Any, count: int, tick: float) -> None:
        self.trainer, self.loop, self.count, self.tick = trainer, loop, count, tick
        self.context, self.parent = multiprocessing.get_context("fork"), os.getpid()
        self.records, self.stop = self.context.SimpleQueue(), self.context.RawValue("b", 0)
        self.spent = np.frombuffer(self.context.RawArray("d", trainer.job.runs))  # of each unfinished run's budget

    def train(self, seeds: list[int]) -> None:
        global _forked
        _forked, trainer = self, self.trainer
        with ProcessPoolExecutor(self.count, self.context, _settle_in) as pool:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # our threads hold no locks
                working, errors = {pool.submit(_train, seed) for seed in seeds}, []
            while working or not self.records.empty():
                done, working = wait(working, timeout=self.tick / 5)
                errors += [future.exception() for future in done if future.exception()]
                self.stop.value = bool(errors or trainer.interruptions.received)
                while not self.records.empty() and not (errors and isinstance(errors[-1], BrokenExecutor)):
                    trainer.keep_record(self.records.get())
                if errors and isinstance(errors[-1], BrokenExecutor):
                    raise InputError("The process of one of the runs died.")
        _forked = None
        if errors:
            raise errors[0]  # type: ignore[misc]

    def supervise(self, seed: int) -> None:
        trainer = self.trainer
        if os.getppid() != self.parent:
            os._exit(1)  # the job was killed, and another may now take its folder
        if self.stop.value:
            trainer.interruptions.request(signal.SIGINT)
        trainer.supervise_runs()
        self.spent[seed - trainer.job.seed] = trainer.spent_of_running()


def _settle_in() -> None:
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # the progress bar's stand-ins are the parent's
    _forked.trainer.keep_record = _forked.records.put
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # its pool of threads did not survive the fork
    # Between runs too, a fork must notice that its parent is gone.
    _forked.watching = every(1.0, lambda: os.getppid() != _forked.parent and os._exit(1))
    _forked.watching.__enter__()


def _train(seed: int) -> None:
    trainer = _forked.trainer
    if _forked.stop.value or trainer.interruptions.received:
        return
    with contextlib.suppress(KeyboardInterrupt), every(_forked.tick, lambda: _forked.supervise(seed)):
        trainer.train_one(_forked.loop, seed, in_main_thread=True)
    _forked.spent[seed - trainer.job.seed] = 0.0
