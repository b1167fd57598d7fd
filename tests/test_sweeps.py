import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bayes_shaping
from bayes_shaping.experiments import fidelity
from bayes_shaping.experiments.outside import report
from bayes_shaping.results.result import Result
from bayes_shaping.settings.config import choices

SWEEP = ("train", "-m", "learner=q,sarsa", "expert=opt,good", "episodes=30", "runs=3", "logger=none")


def tables(folder):
    return {path.parent.name: path.read_bytes() for path in Path(folder).glob("*/episodes.csv")}


def finished(folder):
    return {path.parent.name: path.stat().st_mtime_ns for path in Path(folder).glob("*/summary.json")}


@pytest.fixture
def unbroken(cli):
    output = cli(*SWEEP, "hydra.sweep.dir=whole")
    assert "sarsa, good" in output and Path("whole/comparison.png").exists() and len(tables("whole")) == 4
    return tables("whole")


DIES_AT_A_FILE = """
import os, signal, sys
from bayes_shaping.commands.main import main

name, times = sys.argv.pop(), [0]

def watch(event, arguments):
    times[0] += event == "os.rename" and name in str(arguments[1])
    if times[0] == 2 and event == "os.rename":
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(watch)
main()
"""


def test_a_sweep_killed_while_it_writes_loses_nothing(cli):
    """Each start resumes the last, and is killed as the second file of some kind is about to get its name."""
    sweep = "train", "-m", "seed=range(0,600,100)", "episodes=60", "runs=3", "logger=none"
    cli(*sweep, "hydra.sweep.dir=whole")
    kept = {}
    for name in ("episodes.csv", "01.npz", "summary.json"):
        job = subprocess.run([sys.executable, "-c", DIES_AT_A_FILE, *sweep, "hydra.sweep.dir=broken", name])
        assert job.returncode == -signal.SIGKILL and kept.items() < finished("broken").items()
        kept = finished("broken")
        assert all(len(list(bayes_shaping.load(f"broken/{name}").agents.values())) == 3 for name in kept)
    assert len(kept) == 3
    cli(*sweep, "hydra.sweep.dir=broken")
    assert tables("broken") == tables("whole") and kept.items() <= finished("broken").items()


def test_a_sweep_that_runs_out_of_room_keeps_what_it_finished_and_resumes(unbroken, process, cli):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))

    sweep = "train", "-m", "episodes=30,5000", "logger=none", "hydra.sweep.dir=tight"
    job = process(*sweep, preexec_fn=little_room)
    assert (
        job.returncode == 1
        and "episodes=5000: " in job.stderr
        and "episodes.csv" in job.stderr
        and "Traceback" not in job.stderr
    )
    kept = finished("tight")
    assert len(kept) == len(tables("tight")) == 1
    cli(*sweep)
    assert len(finished("tight")) == 2 and kept.items() <= finished("tight").items()


def test_a_failed_job_is_named_and_the_others_finish(cli):
    message = cli("train", "-m", "expert=opt,net,good", "episodes=5", "logger=none", "hydra.sweep.dir=out", fails=True)
    assert "1 of the jobs failed" in message and "expert=net: " in message
    assert len(finished("out")) == 2 and Path("out/comparison.png").exists()


def test_a_changed_setting_or_file_never_reuses_old_results(cli):
    sweep = (
        "train",
        "-m",
        "expert=[]",
        "+expert.a.function=hints.py:f",
        "episodes=5",
        "logger=none",
        "hydra.sweep.dir=out",
    )
    counts = []
    for body, extra in [("0", []), ("0", ["threads=1"]), ("0", ["learner.lr=0.1"]), ("s[0]", [])]:
        Path("hints.py").write_text(f"def f(s):\n    return {body}\n")
        cli(*sweep, *extra)
        counts.append(len(finished("out")))
    assert counts == [1, 1, 2, 3]


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_other_launchers_give_the_same_results(unbroken, process, launcher):
    job = process(*SWEEP, f"hydra/launcher={launcher}", "hydra.sweep.dir=launched")
    assert job.returncode == 0, job.stderr
    assert tables("launched") == unbroken and Path("launched/comparison.png").exists()


def test_plot_redraws_a_partial_sweep_and_compares_folders(unbroken, cli):
    first, second, third, _ = sorted(unbroken)
    Path("whole", first, "summary.json").unlink()
    assert cli("plot", "whole").count("gridworld: ") == 3
    assert cli("plot", Path("whole", second), Path("whole", third), "--out", "pair").count("gridworld: ") == 2
    assert Path("pair/comparison.pdf").exists() and "no results in nothing" in cli("plot", "nothing", fails=True)


SMALLER = {
    "benchmark": ["experiment.tasks=[gridworld q]", "experiment.advice=[good,halves]"],
    "outside": ["experiment.tasks=[tabular DoorKey]", "experiment.advice=[none,mixed,HuRL]"],
    "replay": ["learner.batches_after_episode=1", "domain.max_steps=5"],
    "figures": ["learner=q"],
    "figure1": ["learner=q,sarsa", "domain.max_steps=5"],
    "figure2": ["learner=sarsa"],
    "figure3": ["learner=q"],
    "horizon": ["experiment.discounts=[0.5,0.9]", "experiment.errors=[0.1]"],
}


@pytest.mark.parametrize("name", choices("experiment"))
def test_every_experiment_runs_and_draws(name, cli):
    output = cli(
        "train",
        "-m",
        f"experiment={name}",
        "runs=2",
        "episodes=3",
        "domain.max_steps=30",
        "compiled=false",  # at this size, compiling would take far longer
        "logger=none",
        "hydra.sweep.dir=out",
        *SMALLER.get(name, []),
    )
    written = {line.removeprefix("Wrote ") for line in output.splitlines() if line.startswith("Wrote")}
    assert {Path(path).suffix for path in written} - {".npz"} == {".png", ".pdf", ".md"}
    assert written == {
        line.removeprefix("Wrote ") for line in cli("plot", "out").splitlines() if line.startswith("Wrote")
    }


def test_a_better_condition_moves_no_other_ratio_on_an_outside_task(tmp_path):
    """The advised runs are at the best score for 3/4 of training."""
    advised = np.outer([0.96] * 3, np.arange(20) >= 5)
    for others in ({}, {"wrong-only": advised + 5}):
        curves = {"none": 0 * advised, "mixed": advised} | others
        suite = {"Maze": {kind: {"test": test, "steps": np.array(0)} for kind, test in curves.items()}}
        table, *_ = report.write(suite, tmp_path / "outside")
        assert "| Maze | 3 | 0.96 | 0.96 | 0.25 [0.25, 0.25] |" in table.read_text()


def test_the_outside_tasks_run_in_parts_give_the_tables_of_one_run(cli):
    words = "train", "-m", "experiment=outside", "experiment.tasks=[tabular DoorKey]", "runs=2", "episodes=10"
    words += "compiled=false", "logger=none", "hydra.sweep.dir=out"
    cli(*words, "experiment.advice=[none]")
    earlier = Path("out/outside.npz").rename("earlier.npz")
    cli(*words, "experiment.advice=[mixed]", f"experiment.earlier={earlier}")
    tables, joined = Path("out/outside.md").read_text(), Path("out/outside.npz").rename("joined.npz")
    cli(*words, "experiment.advice=[none,mixed]")
    assert tables == Path("out/outside.md").read_text()
    with np.load("out/outside.npz") as whole, np.load(joined) as parts:
        np.testing.assert_equal(dict(parts), dict(whole))
        assert {"tabular DoorKey/none/test", "tabular DoorKey/mixed/test"} < set(parts)
    assert "lost.npz" in cli(*words, "experiment.earlier=lost.npz", fails=True)


def test_several_experiments_each_keep_their_own_sweep(cli):
    cli(
        "train",
        "-m",
        "experiment=figure3,averaging",
        "learner=q",
        "runs=1",
        "episodes=2",
        "logger=none",
        "hydra.sweep.dir=out",
    )
    assert len(finished("out")) == 4


@pytest.mark.parametrize(("factor", "agrees"), [(1.0, True), (1.039, True), (1.042, False), (0.95, False)])
def test_the_rule_for_agreement(factor, agrees):
    steps = fidelity.published("learning_curves", "gridworld", "q", "zero")["steps"].to_numpy()
    result = Result(
        {"seed": np.zeros(350), "episode": np.arange(1, 351), "test_steps": factor * steps},
        {"score": "test_steps", "episodes": 350},
        {},
    )
    assert fidelity.compare_curve(result, "gridworld", "q", "zero") == (
        pytest.approx(107.8, abs=0.05),
        pytest.approx(4.31, abs=0.01),
        agrees,
    )
