"""No work is lost, and a job that goes on gives the bytes of one that never stopped."""

import inspect
import itertools
import math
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
from bayes_shaping.training.trainer import Trainer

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
    signal.raise_signal(signal.SIGINT)
    frame = inspect.currentframe()
    while frame and not (isinstance(frame.f_locals.get("self"), Trainer) and frame.f_code.co_name == "train_one"):
        frame = frame.f_back
    if frame:  # the loop hears of it at this step, and has all the time that it needs to end the episode
        frame.f_locals["self"].interruptions.deadline = math.inf
        frame.f_locals["self"].supervise_runs()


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


def test_a_task_that_hangs_is_not_waited_for(tmp_path):
    def hang():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(300)
        pytest.fail("The job waited for the task.")

    assert len(stopped(2000, hang, cartpole, episodes=100, output=tmp_path).episodes) > 5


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


def test_a_users_own_files_in_the_checkpoints_folder_outlast_the_job(tmp_path):
    (folder := tmp_path / "checkpoint").mkdir()
    own = dict.fromkeys(["model.zip", "weights.npz", "state_dict.npz"], "mine")
    for name, text in own.items():
        (folder / name).write_text(text)
    stopped(2000, ctrl_c, cartpole, episodes=100, output=tmp_path)
    assert (folder / "state_0.npz").exists()
    assert train(cartpole, episodes=100, output=tmp_path).summary["complete"]
    assert {path.name: path.read_text() for path in folder.iterdir()} == own


def test_an_edited_checkpoint_is_refused(tmp_path):
    stopped(2000, ctrl_c, cartpole, episodes=100, output=tmp_path)
    arrays = dict(np.load(path := tmp_path / "checkpoint" / "state_0.npz"))
    arrays["0.agent.current"] += 10**9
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
    monkeypatch.setattr(jobs, "shown_so_far", shown, raising=False)
    Path("slow.py").write_text(
        "import time\nfrom bayes_shaping.commands import jobs\n"
        "def f(s):\n    time.sleep(0 if jobs.shown_so_far else 0.01)\n    return 0\n"
    )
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
import contextlib, itertools, os, signal, sys, time, numpy as np, bayes_shaping
from bayes_shaping.experts.kinds import read_experts
from bayes_shaping.training import checkpoints, trainer
doomed = []
pausing = {"e": lambda seen: time.sleep(0) or any(each.supervise_runs() for each in doomed) * 0}
job = {
    "q": dict(task="gridworld", experts=read_experts(["neg", "rand"]) | pausing, episodes=25, runs=6),
    "dqn": dict(task={"name": "cartpole", "stop_after": 0}, experts=pausing, learner="dqn", episodes=25, runs=6),
}[sys.argv[1]]
bayes_shaping.train(**job, threads=1, output="whole")

def die_at_file(count):
    "There is a checkpoint after every episode, and the kill comes as one of its files is about to get its name."
    checkpoints.SHORTEST_WAIT = checkpoints.LONGEST_WAIT = 0
    trainer.every = lambda *_: contextlib.nullcontext()
    prepare, files = trainer.Trainer.prepare, itertools.count()

    def prepare_to_pause(self, *arguments, **options):
        closing, loop = prepare(self, *arguments, **options), self._loop
        self._loop = lambda run: (loop(run), self._supervise())
        doomed.append(self)
        return closing

    def watch(event, _):
        if event == "os.rename" and next(files) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    trainer.Trainer.prepare = prepare_to_pause
    sys.addaudithook(watch)

rows = 0
for count in np.random.default_rng(0).integers(8, 26, 10):
    if not (child := os.fork()):
        die_at_file(count)
        bayes_shaping.train(**job, threads=1, output="broken")
        os._exit(0)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    assert rows < (rows := bayes_shaping.load("broken").summary["rows"])
bayes_shaping.train(**job, threads=1, output="broken")
print(rows)
"""


@pytest.mark.parametrize("learner", ["q", "dqn"])
def test_ten_kills_resume_to_the_same_bytes(learner, tmp_path):
    rows = subprocess.check_output([sys.executable, "-c", KILLED, learner], cwd=tmp_path, text=True, timeout=400)
    whole = (tmp_path / "whole" / "episodes.csv").read_bytes()
    assert whole == (tmp_path / "broken" / "episodes.csv").read_bytes() and 50 < int(rows) < 150


@pytest.mark.parametrize(
    ("unwritable", "message", "rows"),
    [
        (("curves.png",), "so far are in out.", 40),
        (("seed_1.npz",), "only in the checkpoint of out.", 40),
        (("seed_1.npz", "finished_"), "were not saved", None),
    ],
)
def test_on_a_full_disk_the_job_says_truly_what_it_kept(unwritable, message, rows, cli, monkeypatch):
    def replace(path, target, usual=Path.replace):
        if any(name in path.name for name in unwritable):
            raise OSError(28, "No space left on device")
        return usual(path, target)

    said = []
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(jobs, "print", lambda line, **_: said.append(line), raising=False)
    assert "No space" in cli("train", "episodes=20", "runs=2", "logger=none", "hydra.run.dir=out", fails=True)
    assert message in said[0] and (not rows or len(bayes_shaping.load("out").episodes) == rows)
