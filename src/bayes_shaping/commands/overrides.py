"""From the command line to a Hydra config, and from that to a job."""

import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException
from omegaconf import DictConfig

from bayes_shaping.errors import InputError
from bayes_shaping.settings import config
from bayes_shaping.training import job

GROUPS = ("domain", "learner", "posterior", "protocol", "steering", "expert")


def tidy(arguments: Sequence[str]) -> list[str]:
    """Spare users two of Hydra's rules: quoting paths, and a + before each key of their own experts."""
    return [_tidy(argument) if "=" in argument and argument[0] not in "-~" else argument for argument in arguments]


def _tidy(argument: str) -> str:
    key, _, value = argument.partition("=")
    if named := re.fullmatch(r"\+*expert\.(.+)\.(\w+)", key):
        if not re.fullmatch(r"[A-Za-z_][\w-]*", named[1], re.ASCII):
            raise InputError(
                f"The expert name {named[1]!r} cannot be used on the command line: use ASCII letters, digits, _ and -."
            )
        key = "++" + key.lstrip("+")
    try:
        OverridesParser.create().parse_overrides([f"key={value}"])
    except OverrideParseException:
        if not value.startswith(("[", "{", "'", '"')):
            value = "'" + value.replace("'", r"\'") + "'"
    return f"{key}={value}"


def compose_words(overrides: Sequence[str]) -> DictConfig:
    return config.compose(tidy(overrides))


def job_of(composed: DictConfig) -> job.Job:
    values = {str(key): composed[key] for key in composed if key not in ("hydra", "logger", "experiment")}
    return job.read_job(values | {key: config.section(composed, key) for key in GROUPS})
