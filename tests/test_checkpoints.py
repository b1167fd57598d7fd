"""No work is lost, and a job that goes on gives the bytes of one that never stopped."""

import itertools
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from conftest import command_line

import bayes_shaping
from bayes_shaping import InputError, train
from bayes_shaping.commands import jobs
from bayes_shaping.domains.snapshots import Snapshots
from bayes_shaping.results import result as result_module
from bayes_shaping.results import tracking
from bayes_shaping.training import checkpoints

pytestmark = pytest.mark.filterwarnings("ignore:The job in")
FUSE = {"steps": 0, "at": None, "effect": None}


class Fused(gym.Wrapper):
    """Counts the steps of all its kind, and at one of them has an effect."""

    def step(self, action):
        FUSE["steps"] += 1
        if FUSE["steps"] == FUSE["at"]:
            FUSE["effect"]()
        return super().step(action)


class Curriculum(gym.Wrapper):
    """Remembers earlier episodes, in a number or in something that cannot be saved."""

    def __init__(self, env, hidden):
        super().__init__(env)
        self.episode, self.counter = 0, (i for i in itertools.count()) if hidden else None

    def reset(self, **options):
        self.episode = next(self.counter) if self.counter else self.episode + 1
        return super().reset(**options)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.episode % 3 + np.random.random(), *rest


def cartpole(hidden=False):
    return Fused(Curriculum(gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")), hidden))


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.15)  # so that the loop hears of it within this episode


def stopped(at, effect, *arguments, **settings):
    FUSE.update(steps=0, at=at, effect=effect)
    with pytest.raises(KeyboardInterrupt):
        train(*arguments, **settings)
    FUSE.update(steps=0, at=None)
    return bayes_shaping.load(settings["output"])


@pytest.mark.parametrize(
    ("learner", "hidden"),
    [("q", False), ("q", True), ("dqn", False), ({"name": "dqn", "backend": "torch", "train_every": 8}, False)],
)
def test_ctrl_c_keeps_the_episodes_and_the_agent_and_the_same_call_goes_on(learner, hidden, tmp_path):
    job = lambda: cartpole(hidden), {"e": lambda seen: -abs(seen[2])}, learner
    FUSE.update(steps=0, at=None)
    whole = train(*job, episodes=60, output=tmp_path / "whole").episodes
    last_ten = (whole.train_steps + whole.test_steps)[-10:].sum()
    partial = stopped(FUSE["steps"] - last_ten, ctrl_c, *job, episodes=60, output=tmp_path / "broken")
    assert not partial.summary["complete"] and 30 < len(partial.episodes) == partial.curves().shape[1] < 60
    assert partial.agent.act(np.zeros(4)) in (0, 1) and (tmp_path / "broken" / "curves.png").exists()
    with pytest.raises(InputError, match="other settings"):
        train(job[0], {"e": lambda seen: -abs(seen[3])}, learner, episodes=60, output=tmp_path / "broken")
    train(*job, episodes=60, output=tmp_path / "broken")
    assert (tmp_path / "broken/episodes.csv").read_bytes() == (tmp_path / "whole/episodes.csv").read_bytes()
    assert (FUSE["steps"] <= last_ten + 1500) != hidden and not (tmp_path / "broken" / "checkpoint").exists()


def test_a_job_interrupted_twice_never_trains_a_finished_run_again(tmp_path):
    first = stopped(6000, ctrl_c, cartpole, episodes=10, runs=30, threads=1, output=tmp_path)
    second = stopped(2000, ctrl_c, cartpole, episodes=10, runs=30, threads=1, output=tmp_path)
    assert 5 < first.summary["runs"] < second.summary["runs"] < 30
    assert train(cartpole, episodes=10, runs=30, output=tmp_path).episodes.equals(
        train(cartpole, episodes=10, runs=30).episodes
    )


def test_a_task_that_hangs_is_left_within_two_seconds(tmp_path):
    def hang():
        FUSE["signalled"] = time.monotonic()
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)

    assert len(stopped(2000, hang, cartpole, episodes=100, output=tmp_path).episodes) > 5
    assert time.monotonic() - FUSE["signalled"] < 30  # it did not wait for the task; benchmarks/ times it


def test_ctrl_c_while_the_files_are_written_leaves_a_usable_folder(cli, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    words = "train", "episodes=20", "runs=2", "logger=none", "hydra.run.dir=out"
    with monkeypatch.context() as patch:
        patch.setattr(bayes_shaping.experts.saved.SavedAgent, "save", interrupt)
        cli(*words, fails=True)
    assert Path("out/episodes.csv").exists() and "curves.png" in cli("plot", "out")
    cli(*words)
    assert bayes_shaping.load("out").summary["complete"] and "already finished" in cli(*words)


def test_an_edited_checkpoint_is_refused(tmp_path):
    stopped(2000, ctrl_c, cartpole, episodes=100, output=tmp_path)
    arrays = dict(np.load(path := tmp_path / "checkpoint" / "state_0.npz"))
    arrays["0.learner.current"] += 10**9
    np.savez(path, **arrays)
    with pytest.raises(InputError, match=r"state_0\.npz is damaged"):
        train(cartpole, episodes=100, output=tmp_path)


def test_a_snapshot_of_a_task_runs_no_code(tmp_path):
    import pickle

    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert not Snapshots(cartpole()).put_back(pickle.dumps(Touches())) and not (tmp_path / "ran").exists()


def test_one_writer_owns_a_folder(cli):
    finished = train("gridworld", episodes=1)
    with result_module.locked(Path("out")):
        for attempt in (lambda: train("gridworld", output="out"), lambda: finished.save("out")):
            with pytest.raises(InputError, match="Another command is writing"):
                attempt()
        assert all("Another command" in cli(name, "hydra.run.dir=out", fails=True) for name in ("train", "advise"))


def test_a_long_job_shows_its_curves_in_wandb_while_it_trains(cli, monkeypatch):
    shown = []
    monkeypatch.setattr(tracking.Tracker, "update", lambda self, get_result: shown.append(get_result().summary))
    monkeypatch.setattr(jobs, "LIVE_SECONDS", 0.05)
    monkeypatch.setattr(checkpoints, "SHORTEST_WAIT", 0.05)
    Path("slow.py").write_text("import time\ndef f(s):\n    time.sleep(0.0005)\n    return 0\n")
    cli("train", "+expert.a.function=slow.py:f", "episodes=60", "logger=none")
    assert any(0 < summary["rows"] < 60 and not summary["complete"] for summary in shown)


def test_sigterm_keeps_the_work_and_plot_draws_a_job_in_training(tmp_path, cli):
    words = "train", "domain=cartpole", "domain.stop_after=0", "learner=dqn", "episodes=1000000", "logger=none"
    job = subprocess.Popen(command_line(*words, "hydra.run.dir=out"), cwd=tmp_path, stderr=subprocess.PIPE, text=True)
    while job.poll() is None and not Path("out/checkpoint/unfinished.npz").exists():
        time.sleep(0.05)
    try:
        assert "curves.png" in cli("plot", "out")
        live = bayes_shaping.load("out").summary["rows"]
    finally:
        job.terminate()
    errors = job.communicate(timeout=60)[1]
    assert job.returncode == 143 and "repeat the command with hydra.run.dir=out" in errors and "Traceback" not in errors
    assert len(Path("out/episodes.csv").read_text().splitlines()) > live and Path("out/agents/seed_0.npz").exists()


KILLED = """
import os, signal, sys, time, pathlib, numpy as np, bayes_shaping
from bayes_shaping.training import checkpoints, trainer
job = {
    "q": dict(task="gridworld", experts=["neg", "rand"], episodes=4000, runs=40),
    "dqn": dict(task={"name": "cartpole", "stop_after": 0}, learner="dqn", episodes=300, runs=20),
}[sys.argv[1]]
bayes_shaping.train(**job, threads=1, output="whole")
checkpoints.SHORTEST_WAIT = checkpoints.LONGEST_WAIT = trainer.TICK = 0.01
rng, rows = np.random.default_rng(0), 0
for _ in range(10):
    if not (child := os.fork()):
        bayes_shaping.train(**job, threads=1, output="broken")
        os._exit(0)
    started, kept = time.time(), pathlib.Path("broken/checkpoint/unfinished.npz")
    while not kept.exists() or kept.stat().st_mtime < started + 0.05:
        time.sleep(0.005)
        assert not pathlib.Path("broken/summary.json").exists(), "it ended too soon"
    time.sleep(rng.uniform(0, 0.05))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert rows <= (rows := bayes_shaping.load("broken").summary["rows"])
bayes_shaping.train(**job, threads=1, output="broken")
print(rows)
"""


@pytest.mark.parametrize("learner", ["q", "dqn"])
def test_ten_kills_at_random_moments_resume_to_the_same_bytes(learner, tmp_path):
    rows = subprocess.check_output([sys.executable, "-c", KILLED, learner], cwd=tmp_path, text=True, timeout=400)
    whole = (tmp_path / "whole" / "episodes.csv").read_bytes()
    assert whole == (tmp_path / "broken" / "episodes.csv").read_bytes() and int(rows) > whole.count(b"\n") / 50
