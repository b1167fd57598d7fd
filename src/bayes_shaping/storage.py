"""Files that are whole or absent, and carry the version of their format."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from bayes_shaping import limits
from bayes_shaping.errors import InputError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write beside `path`, and give the file its name only when it is complete."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> Path:
    with replacing(path) as file:
        file.write(text.encode())
    return path


def write_json(path: Path, content: dict[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path, newest: int) -> dict[str, Any]:
    limits.check_file(path)
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error
    return check_version(content, newest, path)


def check_version(content: Any, newest: int, path: Path) -> dict[str, Any]:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{path} is damaged, or was not written by bayes-shaping: it has no format_version.")
    if version > newest:
        raise InputError(f"{path} has format {version}, and this release reads up to {newest}. Upgrade bayes-shaping.")
    return content
