"""The errors and warnings that users are meant to read."""

import reprlib
import warnings
from typing import Any

import numpy as np


class InputError(ValueError):
    """A setting, file or function that cannot be used. Commands print it without a traceback."""


class ExpertError(InputError):
    """An expert raised, or answered with something other than one finite number."""


class Caution(UserWarning):
    """The results are usable, but may not be what the user expects."""


def caution(message: str) -> None:
    warnings.warn(message, Caution, stacklevel=2)


def brief(value: Any) -> str:
    """A user's value, short enough for a message."""
    shortener = reprlib.Repr()
    shortener.maxother = shortener.maxstring = 120
    with np.printoptions(threshold=30, legacy="1.25"):
        return " ".join(shortener.repr(value).split())[:200]
