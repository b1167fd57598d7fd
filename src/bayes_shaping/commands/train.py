"""`python train.py`, or `bayes-shaping train`."""

import atexit
import gc
import os
import shlex
import sys
from collections.abc import Callable

import hydra
from omegaconf import DictConfig

from bayes_shaping.commands.overrides import tidy
from bayes_shaping.commands.reporting import short_errors
from bayes_shaping.errors import InputError
from bayes_shaping.settings.config import CONF

COMMAND = "BAYES_SHAPING_COMMAND"  # launchers pass the environment on to their jobs


def task(config: DictConfig) -> object:
    from bayes_shaping.commands.jobs import run_job

    return run_job(config, os.environ.get(COMMAND, ""))


def main(arguments: list[str] | None = None) -> None:
    program = ["python", "train.py"] if arguments is None else ["bayes-shaping", "train"]
    arguments = sys.argv[1:] if arguments is None else arguments
    prepare(program + arguments)
    with short_errors():
        failures = []
        for command in _one_for_each_experiment(tidy(arguments)):
            try:
                run_hydra("config", task, command)
            except InputError as error:
                failures.append(error)
        if failures:
            raise InputError("\n".join(map(str, failures))) from failures[0]


def prepare(command: list[str]) -> None:
    os.environ[COMMAND] = shlex.join(command)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and short_errors words them
    gc.set_threshold(10_000)  # at the usual 700, collecting takes a sixth of a sweep's time
    atexit.register(gc.freeze)  # collecting numba's and matplotlib's objects at exit takes a fifth of a second


def run_hydra(config_name: str, function: Callable[[DictConfig], object], arguments: list[str]) -> None:
    # argparse cannot take -m between two overrides.
    sys.argv[1:] = sorted(arguments, key=lambda argument: argument not in ("-m", "--multirun"))
    hydra.main(str(CONF), config_name, version_base="1.3")(function)()


def _one_for_each_experiment(arguments: list[str]) -> list[list[str]]:
    """Hydra would ignore each experiment's own sweep in `experiment=a,b`."""
    for i, argument in enumerate(arguments):
        if argument.startswith("experiment="):
            names = argument.removeprefix("experiment=").split(",")
            return [[*arguments[:i], f"experiment={name}", *arguments[i + 1 :]] for name in names]
    return [arguments]
