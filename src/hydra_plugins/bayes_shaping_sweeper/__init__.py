"""Hydra looks for sweepers only in this namespace, and imports it for every application."""

from typing import Any

from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper


class Resumable(Sweeper):
    def __init__(self, max_batch_size: int | None, params: dict[str, str] | None = None) -> None:
        self.max_batch_size = max_batch_size
        self.params = params

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context = hydra_context
        self.config = config
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> Any:
        from bayes_shaping.commands.sweep import run_sweep

        return run_sweep(self, arguments)


class Comparing(Resumable):
    def sweep(self, arguments: list[str]) -> Any:
        from bayes_shaping.commands.compare import run_comparison

        return run_comparison(self, arguments)
