"""Typed settings: each YAML file under conf/ names, in `_target_`, the class that checks its keys."""

import difflib
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bayes_shaping.errors import InputError, brief
from bayes_shaping.settings.config import defaults
from bayes_shaping.settings.user_code import module_files, source_files

Choice = str | Mapping[str, Any]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=1, le=10**9)]
Whole = Annotated[int, Field(ge=0, le=10**9)]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    def code(self) -> list[Any]:
        """The user's functions that these settings hold, or name as `file.py:name`."""
        return []

    def data_files(self) -> list[Path]:
        return []

    def files(self) -> list[Path]:
        """The user's files on which these settings depend. A job's results are not reused once one changes."""
        own = [path for kind in type(self).__mro__ for path in module_files(kind.__module__)]
        return [*own, *(path for each in self.code() for path in source_files(each)), *self.data_files()]

    @classmethod
    def read(cls, values: Mapping[str, Any], where: str = "") -> Self:
        """Check `values` against the class that `_target_` names. `where` is their key, for errors."""
        values = dict(values)
        target = values.pop("_target_", None)
        try:
            chosen = cls if target is None else pkgutil.resolve_name(target)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"{where}._target_: cannot import {target}: {error}") from error
        try:
            return chosen(**values)
        except ValidationError as error:
            problems = {str(problem["loc"][:1]): problem for problem in error.errors()}.values()
            raise InputError("; ".join(_explain(problem, chosen, where) for problem in problems)) from None

    @classmethod
    def named(cls, group: str, choice: Choice) -> Self:
        """The settings in conf/GROUP/NAME.yaml. `choice` is NAME, or {"name": NAME, "key": value, ...}."""
        changes = {"name": choice} if isinstance(choice, str) else dict(choice)
        return cls.read({**defaults(group, str(changes.pop("name", None))), **changes}, group)


def _explain(problem: Any, owner: type[Settings], where: str) -> str:
    key = ".".join([where, *map(str, problem["loc"][:1])]).strip(".")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(problem["loc"][0]), owner.model_fields, n=1)
        return f"{key} is not a setting" + (f" (did you mean {close[0]}?)" if close else "")
    if problem["type"] == "missing":
        return f"{key} is required"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{key}={brief(problem['input'])}: {problem['msg'][0].lower()}{problem['msg'][1:]}"
