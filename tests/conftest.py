import os
import signal
import subprocess
import sys
from pathlib import Path

# Before anything imports wandb or numpy: no test may make a connection, or take more than its core.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", MPLBACKEND="Agg", OMP_NUM_THREADS="1")

import gymnasium
import hypothesis
import pytest

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore Ctrl-C
ROOT = Path(__file__).parents[1]
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
hypothesis.settings.load_profile("quick")
if "Taxi-v4" not in gymnasium.registry:  # before Gymnasium 1.3
    gymnasium.register("Taxi-v4", "gymnasium.envs.toy_text.taxi:TaxiEnv", max_episode_steps=200)


def command_line(*words):
    return [sys.executable, "-c", "from bayes_shaping.commands.main import main; main()", *map(str, words)]


@pytest.fixture
def process(tmp_path):
    """Runs `bayes-shaping` in a process of its own, in a scratch folder."""

    def run(*words, env=None, **options):
        environment = {**os.environ, **(env or {})}
        environment = {key: value for key, value in environment.items() if value is not None}
        return subprocess.run(
            command_line(*words), cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=400, **options
        )

    return run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `bayes-shaping` in this process, which is quicker. Returns its output, or with `fails` its error."""
    from bayes_shaping.commands.main import main

    monkeypatch.chdir(tmp_path)

    def run(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["bayes-shaping", *map(str, words)])
        try:
            main()
            status = None
        except SystemExit as exit:
            status = exit.code
        output = capsys.readouterr()
        assert bool(status) == fails, (status, output)
        return status if isinstance(status, str) else output.out

    return run
