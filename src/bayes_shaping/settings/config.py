"""Composes the files in conf/ with Hydra, for the command line and for Python alike."""

import functools
import os
from pathlib import Path
from typing import Any

from hydra.core.utils import setup_globals
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from bayes_shaping.errors import InputError
from bayes_shaping.settings.hydra_private import config_loader

PACKAGE = Path(__file__).parents[1]
# A wheel holds conf/ inside the package; a checkout has it at the top.
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1] / "conf"


def compose(overrides: list[str], config_dir: str | Path | None = None) -> DictConfig:
    setup_globals()  # resolvers such as ${now:}
    return config_loader(CONF, config_dir).load_configuration("config", overrides, RunMode.RUN, from_shell=False)


def choose(config_dir: str | Path | None = None, **names: str | list[str] | None) -> DictConfig:
    """The config that these choices from the groups give. None leaves a group at its default."""
    overrides = []
    for group, chosen in names.items():
        known = choices(group, config_dir)
        for name in [] if chosen is None else chosen if isinstance(chosen, list) else [chosen]:
            if name not in known:
                raise InputError(f"There is no {group} named {name!r}. Choose from: {', '.join(known)}.")
        overrides += [] if chosen is None else [f"{group}={chosen!r}"]
    if config_dir is not None:
        return compose(overrides, config_dir)
    return _compose_once(tuple(overrides), tuple(os.path.getmtime(path) for path in CONF.rglob("*.yaml")))


@functools.lru_cache(maxsize=256)
def _compose_once(overrides: tuple[str, ...], modified: tuple[float, ...]) -> DictConfig:
    return compose(list(overrides))


def choices(group: str, config_dir: str | Path | None = None) -> list[str]:
    folders = [CONF] if config_dir is None else [CONF, Path(config_dir)]
    return sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})


def section(config: DictConfig, key: str) -> Any:
    if not isinstance(node := config.get(key), DictConfig):
        raise InputError(f"{key}={node!r} does not choose a {key}.")
    return OmegaConf.to_container(node, resolve=True)


def defaults(group: str, name: str) -> dict[str, Any]:
    """The keys of one choice. The domain is one for which no learner is tuned."""
    return section(choose(**{"domain": "gym", group: name}), group)


def usual_experts(domain: str) -> list[str]:
    return list(choose(domain=domain).expert)
