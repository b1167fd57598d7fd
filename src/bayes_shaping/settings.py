"""Typed settings: each YAML file under conf/ names, in `_target_`, the class that checks its keys."""

import difflib
import functools
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bayes_shaping.errors import InputError

PACKAGE = Path(__file__).parent
# A wheel holds conf/ inside the package; a checkout has it at the top.
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1] / "conf"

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

    def files(self) -> list[Path]:
        """The user's files that these settings name. A sweep runs its jobs again when one changes."""
        return []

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


@functools.cache
def choices(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def defaults(group: str, name: str) -> dict[str, Any]:
    return {key: value for key, value in _read_yaml(group, name).items() if key != "defaults"}


def chosen_by(domain: str, group: str) -> Any:
    """What a domain's file picks from another group, or None."""
    entries = [entry for entry in _read_yaml("domain", domain).get("defaults", []) if isinstance(entry, dict)]
    return next((entry[key] for entry in entries for key in entry if key.startswith(f"override /{group}@")), None)


@functools.cache
def _read_yaml(group: str, name: str) -> dict[str, Any]:
    if name not in choices(group):
        raise InputError(f"There is no {group} named {name!r}. Choose from: {', '.join(choices(group))}.")
    return yaml.safe_load((CONF / group / f"{name}.yaml").read_text(encoding="utf-8"))


def _explain(problem: Any, owner: type[Settings], where: str) -> str:
    key = ".".join([where, *map(str, problem["loc"][:1])]).strip(".")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(problem["loc"][0]), owner.model_fields, n=1)
        return f"{key} is not a setting" + (f" (did you mean {close[0]}?)" if close else "")
    if problem["type"] == "missing":
        return f"{key} is required"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    return f"{key}={problem['input']!r}: {problem['msg'][0].lower()}{problem['msg'][1:]}"
