"""Files that are whole or absent, carry the version of their format, and are checked when they are read."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError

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


def as_json(content: Any) -> Any:
    """What a file would give back."""
    return json.loads(json.dumps(content))


def write_arrays(path: Path, about: dict[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, about=json.dumps(about).encode(), **arrays)


def damaged(path: Path | str, why: object) -> InputError:
    return InputError(f"{path} is damaged: {why!s:.300}")


class Stored(BaseModel):
    """The fields of a format, with the types that its readers rely on."""

    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False, defer_build=True)
    version: ClassVar[int] = 1  # the newest, which is the one written
    format_version: int

    @classmethod
    def parse(cls, text: bytes | str, path: Path | str) -> Self:
        try:
            content = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise damaged(path, error) from error
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > cls.version:
            raise InputError(
                f"{path} has format {version}, and this release reads up to {cls.version}. Upgrade bayes-shaping."
            )
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            problem = error.errors()[0]
            raise damaged(path, f"{'.'.join(map(str, problem['loc'])) or 'its content'}: {problem['msg']}") from None

    @classmethod
    def read(cls, path: Path) -> Self:
        limits.check_file(path)
        return cls.parse(path.read_bytes(), path)

    @classmethod
    def read_with_arrays(cls, path: Path, limit: int = limits.FILE_BYTES) -> tuple[Self, dict[str, NDArray[Any]]]:
        """What `write_arrays` wrote."""
        arrays = read_arrays(path, limit)
        about = arrays.pop("about", np.array(b""))
        return cls.parse(about.item() if about.shape == () and about.dtype.kind in "SU" else b"", path), arrays


def read_arrays(path: Path, limit: int) -> dict[str, NDArray[Any]]:
    """An .npz file. No code in it is run."""
    try:
        with zipfile.ZipFile(path) as archive:
            limits.check_file(path, sum(entry.file_size for entry in archive.infolist()), limit)
        with np.load(path, allow_pickle=False) as file:
            return {name: np.asarray(file[name]) for name in file.files}
    except (InputError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # zipfile, zlib and NumPy's parser raise a dozen kinds
        raise damaged(path, f"{type(error).__name__}: {error}") from error
