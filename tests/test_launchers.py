import signal
import subprocess
from pathlib import Path

import pytest
from conftest import command_line
from omegaconf import OmegaConf

from bayes_shaping.commands import launchers

HINTS = """
import os, signal, time

def fine(state): return 0.0
def also_fine(state): return 1.0
def exits(state): os._exit(3)
def killed(state): os.kill(os.getpid(), signal.SIGKILL)
def hangs(state): os.kill(os.getppid(), signal.SIGINT); time.sleep(600)

calls = 0
def preempted(state):
    global calls
    calls += 1
    if calls in (500, 1000) and not os.path.exists("requeued"):
        os.kill(os.getpid(), signal.SIGTERM if calls == 500 else signal.SIGUSR2)
    if calls == 1001 and not os.path.exists("requeued"):
        open("requeued", "w").close()
        time.sleep(600)
    return 0.0
"""


@pytest.mark.parametrize(
    ("name", "settings", "threads"),
    [
        ("BasicLauncher", {}, None),
        ("JoblibLauncher", {"n_jobs": -1}, 1),
        ("JoblibLauncher", {"n_jobs": 2}, 4),
        ("LocalLauncher", {"cpus_per_task": None}, 1),
        ("SlurmLauncher", {"cpus_per_task": 4, "array_parallelism": 256}, 4),
    ],
)
def test_each_job_takes_its_share_of_eight_cores(name, settings, threads, monkeypatch):
    monkeypatch.setattr(launchers, "cores", lambda: 8)
    assert launchers.threads_for_each_job(OmegaConf.create({"_target_": f"plugin.{name}", **settings})) == threads


@pytest.mark.parametrize("launcher", ["joblib hydra.launcher.n_jobs=2", "submitit_local"])
def test_jobs_that_die_are_named_and_the_others_finish(process, tmp_path, launcher):
    (tmp_path / "hints.py").write_text(HINTS)
    experts = "+expert.e.function=hints.py:exits,hints.py:fine,hints.py:killed,hints.py:also_fine"
    quick = "episodes=2", "compiled=false", "logger=none", "hydra.sweep.dir=out"
    sweep = process("train", "-m", experts, *quick, *f"hydra/launcher={launcher}".split())
    assert sweep.returncode == 1 and "Traceback" not in sweep.stdout + sweep.stderr, sweep.stderr
    assert "2 of the jobs failed" in sweep.stderr
    assert "exits: its process died" in sweep.stderr and "killed: its process died" in sweep.stderr
    assert len(list(tmp_path.glob("out/*/summary.json"))) == 2 and (tmp_path / "out/comparison.png").exists()


def test_under_submitit_a_job_outlives_sigterm_and_is_checkpointed_and_requeued_on_the_warning(process, tmp_path):
    (tmp_path / "hints.py").write_text(HINTS)
    words = "+expert.e.function=hints.py:preempted", "episodes=20", "compiled=false", "logger=none"
    sweep = process("train", "-m", *words, "hydra/launcher=submitit_local", "hydra.sweep.dir=out")
    logs = "".join(path.read_text() for path in tmp_path.glob("out/.submitit/*/*_log.*"))
    assert sweep.returncode == 0 and "Bypassing signal SIGTERM" in logs and "Requeued" in logs, sweep.stderr + logs
    assert "goes on from its checkpoint" in logs and len(list(tmp_path.glob("out/*/summary.json"))) == 1


def test_an_interrupted_sweep_ends_its_workers(tmp_path):
    """Only the sweep's own process gets the signal. Its output stays open for as long as a worker lives."""
    (tmp_path / "hints.py").write_text(HINTS)
    words = "+expert.e.function=hints.py:hangs", "compiled=false", "logger=none", "hydra/launcher=joblib"
    sweep = subprocess.run(
        command_line("train", "-m", *words),
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    assert sweep.returncode == 130 and "Traceback" not in sweep.stderr, sweep.stderr


def test_a_sweep_says_what_it_reused_and_could_not_check(cli):
    sweep = "train", "-m", "episodes=2", "logger=none", "hydra.sweep.dir=out"
    assert "Reused" not in cli(*sweep, "seed=0,1")
    (line,) = [line for line in cli(*sweep, "seed=0,1,2").splitlines() if "Reused" in line]
    assert line.startswith("Reused 2 of 3 jobs") and "not checked" in line
    assert len(list(Path("out").glob("*/summary.json"))) == 3
