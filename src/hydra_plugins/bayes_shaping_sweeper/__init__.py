"""Hydra looks for sweepers only in this namespace, and imports it for every application."""

from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper


class Resumable(BasicSweeper):
    def sweep(self, arguments: list[str]) -> Any:
        from bayes_shaping.commands.sweep import run_sweep

        return run_sweep(self, arguments)


class Comparing(BasicSweeper):
    def sweep(self, arguments: list[str]) -> Any:
        from bayes_shaping.commands.compare import run_comparison

        return run_comparison(self, arguments)
