"""`python train.py`, or `bayes-shaping train`."""

import atexit
import gc
import os
import shlex
import sys

import hydra
from omegaconf import DictConfig

from bayes_shaping.commands.overrides import tidy
from bayes_shaping.commands.reporting import short_errors
from bayes_shaping.core.config import CONF
from bayes_shaping.core.errors import InputError

COMMAND = "BAYES_SHAPING_COMMAND"  # launchers pass the environment on to their jobs


def task(config: DictConfig) -> object:
    from bayes_shaping.commands.jobs import run_job

    return run_job(config, os.environ.get(COMMAND, ""))


def main(arguments: list[str] | None = None) -> None:
    program = ["python", "train.py"] if arguments is None else ["bayes-shaping", "train"]
    arguments = sys.argv[1:] if arguments is None else arguments
    os.environ[COMMAND] = shlex.join(program + arguments)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, and short_errors words them
    atexit.register(gc.freeze)  # collecting numba's and matplotlib's objects at exit takes a fifth of a second
    with short_errors():
        failures = []
        for command in _one_for_each_experiment(tidy(arguments)):
            # argparse cannot take -m between two overrides.
            sys.argv[1:] = sorted(command, key=lambda argument: argument not in ("-m", "--multirun"))
            try:
                hydra.main(str(CONF), "config", version_base="1.3")(task)()
            except InputError as error:
                failures.append(error)
        if failures:
            raise InputError("\n".join(map(str, failures))) from failures[0]


def _one_for_each_experiment(arguments: list[str]) -> list[list[str]]:
    """Hydra would ignore each experiment's own sweep in `experiment=a,b`."""
    for i, argument in enumerate(arguments):
        if argument.startswith("experiment="):
            names = argument.removeprefix("experiment=").split(",")
            return [[*arguments[:i], f"experiment={name}", *arguments[i + 1 :]] for name in names]
    return [arguments]
