"""Turns the errors that users can act on into one short message."""

import contextlib
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from bayes_shaping.errors import Caution, InputError

EXPECTED = (InputError, OSError, MemoryError, HydraException, OmegaConfBaseException)


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        return f"There is no {group} named {name!r}. Choose from: {', '.join(error.options)}."
    if misspelt := re.match(r"Could not override '([^']*)'\.\s+To append", str(error)):
        return f"{misspelt[1]} is not a setting. --help lists the settings; a new key starts with +."
    if isinstance(error, HydraException | OmegaConfBaseException):
        lines = f"{error}\n{error.__cause__ or ''}".split("Config search path")[0].splitlines()
        return " ".join([line for line in lines if line.strip() and not line.startswith(("See http", "    "))][:3])
    return str(error) or type(error).__name__


class Terminated(KeyboardInterrupt):
    pass


@contextlib.contextmanager
def _terminating_like_ctrl_c() -> Iterator[None]:
    def interrupt(number: int, frame: Any) -> None:
        raise Terminated

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextlib.contextmanager
def short_warnings() -> Iterator[None]:
    usual = warnings.showwarning

    def show(message: Any, category: Any, *where: Any) -> None:
        if category is Caution:
            print(f"Note: {message}", file=sys.stderr)
        else:
            usual(message, category, *where)

    warnings.showwarning = show  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = usual


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """Set BAYES_SHAPING_TRACEBACK=1 to see where an error came from."""
    try:
        with short_warnings(), _terminating_like_ctrl_c():
            yield
    except KeyboardInterrupt as interruption:
        print("Interrupted.", file=sys.stderr)
        sys.exit(128 + (signal.SIGTERM if isinstance(interruption, Terminated) else signal.SIGINT))
    except EXPECTED as error:
        if os.environ.get("BAYES_SHAPING_TRACEBACK"):
            raise
        sys.exit(f"Error: {explain(error)}")
