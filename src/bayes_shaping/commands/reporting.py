"""Turns the errors that users can act on into one short message."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator

from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from bayes_shaping.errors import InputError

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


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """Set BAYES_SHAPING_TRACEBACK=1 to see where an error came from."""
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    except EXPECTED as error:
        if os.environ.get("BAYES_SHAPING_TRACEBACK"):
            raise
        sys.exit(f"Error: {explain(error)}")
