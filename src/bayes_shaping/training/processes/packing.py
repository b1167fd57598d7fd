"""A job as bytes, from which another process makes the very same job, or learns that it cannot."""

import contextlib
import dataclasses
import functools
import io
import os
import pickle
import sys
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle
import gymnasium as gym

from bayes_shaping.domains.snapshots import copy_of
from bayes_shaping.errors import InputError
from bayes_shaping.settings import user_code
from bayes_shaping.settings.digests import digest
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.job import Job, package_digest

# A comparison's jobs share a task, and the first of them trains on the user's own environment.
_pristine: weakref.WeakKeyDictionary[Task, Any] = weakref.WeakKeyDictionary()
_CACHED: Any = type(functools.cache(print))


class PackedJob:
    """The user's code travels by value, as it is now. What cannot is imported there, and must then be the same."""

    def __init__(self, job: Job, task: Task) -> None:
        if getattr(task, "is_single", False):
            if task not in _pristine:
                _pristine[task] = copy_of(job.domain) or job.domain
            job = job.model_copy(update={"domain": _pristine[task]})
        self.named = [each for each in job.code() if isinstance(each, str)]
        functions = {name: user_code.load_function(name) for name in self.named if not name.endswith(":")}
        registry = {name: with_users_class(spec) for name, spec in gym.registry.items()}
        self.pickles: list[bytes] = []
        with contextlib.suppress(Exception):
            self.pickles.append(by_value((job, functions, registry)))
        try:
            self.pickles.append(cloudpickle.dumps((job, {}, registry)))
        except Exception:
            if not self.pickles:
                raise
        self.digest = self._digest(job)
        self.folder = os.getcwd()
        self.path = list(sys.path)
        self.dtype = str(torch.get_default_dtype()) if (torch := sys.modules.get("torch")) else None

    def open(self, start: Callable[[Job], Any]) -> Any:
        """In the other process: what `start` makes of the job."""
        os.chdir(self.folder)
        sys.path[:] = self.path
        if self.dtype:
            import torch

            torch.set_default_dtype(getattr(torch, self.dtype.removeprefix("torch.")))
        for name in self.named:
            if name.endswith(":"):  # it registers a task, which the user may since have changed
                user_code.import_from_here(name.removesuffix(":"))
        for pickled in self.pickles[:-1]:
            with contextlib.suppress(Exception):
                return start(self._job(pickled))
        return start(self._job(self.pickles[-1]))

    def _job(self, pickled: bytes) -> Job:
        job, user_code.received, registry = pickle.loads(pickled)
        gym.registry.update(registry)
        if self._digest(job) != self.digest:
            raise InputError("a copy of its code or data is not the same as the original")
        return job

    def _digest(self, job: Job) -> str:
        functions = [user_code.load_function(name) for name in self.named if not name.endswith(":")]
        return digest((job, functions, package_digest()))


class _ByValue(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if user_code.is_users_module(value):
            raise pickle.PicklingError("A copy of a module would not share its variables with its functions.")
        if isinstance(value, _CACHED) and user_code.is_users_class(value):  # it would go by name
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def by_value(content: Any) -> bytes:
    already = cloudpickle.list_registry_pickle_by_value()
    with contextlib.ExitStack() as cleanup:
        for name, module in list(sys.modules.items()):
            if user_code.is_users_module(module) and module.__name__ == name and name not in already:
                cloudpickle.register_pickle_by_value(module)
                cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        _ByValue(file := io.BytesIO()).dump(content)
    return file.getvalue()


def with_users_class(spec: Any) -> Any:
    """In place of its name, which in another process may mean something else, or nothing."""
    module, _, name = str(spec.entry_point).partition(":")
    if module == "__main__" or user_code.is_users_module(sys.modules.get(module)):
        return dataclasses.replace(spec, entry_point=getattr(sys.modules[module], name, spec.entry_point))
    return spec
