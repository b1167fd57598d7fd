"""Every private name of Hydra and its plugins that this package uses, where no public one serves.

pyproject.toml pins the versions that are known to have them, and tests/test_private_names.py fails if one moves.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery


def config_loader(conf: Path, config_dir: str | Path | None) -> ConfigLoader:
    """`hydra.compose` works on one global instance, which the user's own Hydra program may hold."""
    search = create_config_search_path(str(conf))
    if config_dir is not None:
        search.prepend("config_dir", f"file://{Path(config_dir).absolute()}", SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(search)


def joblib_job() -> Callable[..., Any]:
    """What the joblib launcher runs for one job. Its own `launch` loses every job when one process dies."""
    from hydra_plugins.hydra_joblib_launcher._core import execute_job

    return execute_job
