"""Finds the functions that users name in settings, as `hints.py:near` or `package.module:near`."""

import functools
import hashlib
import importlib
import operator
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from bayes_shaping.errors import InputError


def load_function(reference: str | Callable[..., Any]) -> Callable[..., Any]:
    if not isinstance(reference, str):
        return reference
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"{reference!r} should look like hints.py:function or package.module:function.")
    module = _module(source)
    try:
        function = operator.attrgetter(name)(module)
    except AttributeError:
        raise InputError(f"{source} has nothing named {name}.") from None
    if not callable(function):
        raise InputError(f"{reference} is not a function.")
    return function


def source_files(reference: Any) -> list[Path]:
    """The file that defines a named function, and those beside it from which it imports."""
    if not isinstance(reference, str) or ":" not in reference:
        return []
    pending, found = [_module(reference.rpartition(":")[0])], set[Path]()
    folder = Path(getattr(pending[0], "__file__", None) or "").parent
    while pending:
        module = pending.pop()
        path = Path(getattr(module, "__file__", None) or "")
        if path.is_file() and path.parent == folder and path not in found:
            found.add(path)
            for value in vars(module).values():
                owner = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", ""))
                pending += [owner] if owner else []
    return sorted(found)


def import_from_here(module: str) -> ModuleType:
    """Import a module that may lie in the working directory, which an installed command does not search."""
    _search(Path.cwd())
    return importlib.import_module(module)


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _module(source: str) -> ModuleType:
    if source.endswith(".py") and not Path(source).is_file():
        raise InputError(f"There is no file {source} in {Path.cwd()}.")
    try:
        if source.endswith(".py"):
            return _run_file(Path(source).resolve(), Path(source).read_bytes())
        return import_from_here(source)
    except Exception as error:
        raise InputError(f"Importing {source} failed with {type(error).__name__}: {error}") from error


@functools.cache
def _run_file(path: Path, text: bytes) -> ModuleType:
    _search(path.parent)
    module = ModuleType(f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(text, path, "exec"), vars(module))
    return module
