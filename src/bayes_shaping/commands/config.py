"""From the command line to a Hydra config, and from that to a job."""

import re
from collections.abc import Sequence
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import OverrideParseException
from omegaconf import DictConfig, OmegaConf

from bayes_shaping.advice.coaching import Steering
from bayes_shaping.domains.base import Domain
from bayes_shaping.errors import InputError
from bayes_shaping.experts.kinds import read_experts
from bayes_shaping.job import Job
from bayes_shaping.learners.base import Learner
from bayes_shaping.posteriors.base import Posterior
from bayes_shaping.protocol import Protocol
from bayes_shaping.settings import CONF

GROUPS: dict[str, Any] = {
    "domain": Domain,
    "learner": Learner,
    "posterior": Posterior,
    "protocol": Protocol,
    "steering": Steering,
}

ConfigStore.instance().store(
    group="hydra/sweeper",
    name="resumable",
    node={"_target_": "hydra_plugins.bayes_shaping_sweeper.Resumable", "max_batch_size": None, "params": None},
)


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


def compose(overrides: Sequence[str]) -> DictConfig:
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        return hydra.compose("config", tidy(overrides), return_hydra_config=True)


def section(config: DictConfig, key: str) -> Any:
    if not isinstance(node := config.get(key), DictConfig):
        raise InputError(f"{key}={node!r} does not choose a {key}.")
    return OmegaConf.to_container(node, resolve=True)


def read_job(config: DictConfig) -> Job:
    values = {str(key): config[key] for key in config if key not in ("hydra", "logger", "experiment")}
    values |= {key: kind.read(section(config, key), key) for key, kind in GROUPS.items()}
    return Job.read({**values, "expert": read_experts(section(config, "expert"))})
