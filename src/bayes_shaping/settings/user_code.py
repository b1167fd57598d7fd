"""Finds the functions that users name in settings, as `hints.py:near` or `package.module:near`."""

import ast
import functools
import hashlib
import importlib
import operator
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from bayes_shaping.errors import InputError
from bayes_shaping.settings.config import PACKAGE

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages(), f"{PACKAGE}/")
received: dict[str, Callable[..., Any]] = {}  # in a pool's process: the functions as the job's own process has them


def load_function(reference: str | Callable[..., Any]) -> Callable[..., Any]:
    if not isinstance(reference, str):
        return reference
    if reference in received:
        return received[reference]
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


def is_users(file: str | None) -> bool:
    """Whether code from this file is the user's own, and not installed. A notebook's has no file."""
    return file is None or (file.endswith(".py") and not file.startswith(_INSTALLED))


def is_users_module(module: Any) -> bool:
    file = vars(module).get("__file__") if issubclass(type(module), ModuleType) else None
    return isinstance(file, str) and is_users(file)


def is_users_class(kind: Any) -> bool:
    """One that was sent from another process may have no module here."""
    module = sys.modules.get(kind.__module__)
    return kind.__module__ == "__main__" or module is None or is_users_module(module)


def source_files(reference: Any) -> list[Path]:
    """The user's files behind a function that is named as `source:name`."""
    if not isinstance(reference, str) or ":" not in reference:
        return []
    return module_files(_module(reference.rpartition(":")[0]).__name__)


def module_files(name: str) -> list[Path]:
    """A module's file and all that it imports, as far as they are the user's own."""
    pending = [getattr(sys.modules.get(name), "__file__", None)]
    found = set[Path]()
    while pending:
        file = pending.pop()
        if file and is_users(file) and Path(file) not in found and Path(file).is_file():
            found.add(Path(file))
            pending += _imported_by(Path(file))
    return sorted(found)


def _imported_by(file: Path) -> Iterator[str | None]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (path for alias in node.names for path in _locate(alias.name, sys.path))
        elif isinstance(node, ast.ImportFrom):
            folders = [str(file.parents[node.level - 1])] if node.level else sys.path
            yield from (path for alias in node.names for path in _locate(f"{node.module or ''}.{alias.name}", folders))


def _locate(name: str, folders: list[str]) -> Iterator[str | None]:
    """The file of each package on the way to `name`. Nothing is imported."""
    for word in name.strip(".").split("."):
        if not (spec := PathFinder.find_spec(word, folders)):
            return
        yield spec.origin
        folders = list(spec.submodule_search_locations or [])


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
