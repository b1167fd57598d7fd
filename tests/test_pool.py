"""Runs that call Python train in fresh processes, with the results of one process, and no job hangs."""

import importlib
import os
import signal
import subprocess
import threading
import time
import traceback

import gymnasium as gym
import numpy as np
import pytest
import torch
from conftest import command_line
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

import bayes_shaping
from bayes_shaping import ExpertError, InputError, train
from bayes_shaping.training.processes import pool, workers
from bayes_shaping.training.trainer import Trainer

pytestmark = pytest.mark.filterwarnings("error:The runs train one after another", "ignore:The job in")
PPO = {"name": "ppo", "copies": 4, "rollout": 32, "batch": 64, "hidden": [16], "lr": 0.01}


@pytest.fixture(scope="module", autouse=True)
def one_pool():
    """Starting processes takes longer than any test here."""
    with pool.shared_pool():
        yield


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def meeting(folder):
    """A function that returns once two processes have called it."""

    def meet():
        (folder / f"{os.getpid()}.pid").touch()
        wait_for(lambda: len(list(folder.glob("*.pid"))) > 1)

    return meet


class Seeded(gym.Wrapper):
    """Calls `chore(seed, episode)` before each training episode of the runs from seed 1 on."""

    def __init__(self, chore):
        super().__init__(gym.make("CartPole-v1"))
        self.chore, self.run, self.episode = chore, 0, 0

    def reset(self, *, seed=None, options=None):
        self.run, self.episode = seed or self.run, self.episode + 1
        if 0 < self.run < 100:
            self.chore(self.run, self.episode)
        return super().reset(seed=seed, options=options)


def same_on_two_cores(*job, **settings):
    two, one = (train(*job, **{"episodes": 5, **settings}, runs=2, threads=n).episodes for n in (2, 1))
    return two.equals(one)


@pytest.mark.parametrize("learner", ["q", PPO], ids=["q", "ppo"])
def test_runs_on_a_python_task_give_the_same_on_two_cores_as_on_one(learner, tmp_path):
    def expert(observation):
        (tmp_path / str(os.getpid())).touch()
        return -abs(observation[2])

    two, one = (train("CartPole-v1", {"e": expert}, learner, steps=600, runs=4, threads=n).episodes for n in (2, 1))
    assert two.equals(one) and len(list(tmp_path.iterdir())) == 3


def test_an_expert_that_has_used_openmp_trains():
    states = np.random.default_rng(0).normal(size=(200, 4))
    with threadpool_limits(2):
        model = HistGradientBoostingRegressor(max_iter=3).fit(states, states[:, 2])
        assert same_on_two_cores("CartPole-v1", {"e": lambda seen: model.predict([seen])[0]}, episodes=2)


def test_torch_has_one_thread_in_every_run_and_gets_its_own_back():
    seen, before = set(), torch.get_num_threads()
    experts = {"e": lambda _: seen.add(n := torch.get_num_threads()) or n}
    learner = {"name": "sb3", "copies": 1, "kwargs": {"n_steps": 64, "n_epochs": 1}}
    torch.set_num_threads(2)
    try:
        assert same_on_two_cores("Pendulum-v1", experts, learner, episodes=4, max_steps=32)
        assert seen == {1} and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_processes_that_are_used_again_see_the_users_code_as_it_is_now(tmp_path, monkeypatch):
    (tmp_path / "tunable.py").write_text("SIGN = 1\ndef f(seen):\n    return SIGN * seen[2]\n")
    monkeypatch.syspath_prepend(tmp_path)
    tunable = importlib.import_module("tunable")
    assert same_on_two_cores("CartPole-v1", {"e": lambda seen: tunable.f(seen)})
    tunable.SIGN = -1
    assert same_on_two_cores("CartPole-v1", {"e": tunable.f, "named": "tunable:f"})
    with pytest.warns(UserWarning, match="one after another.*not the same"):
        assert same_on_two_cores("CartPole-v1", {"e": lambda seen: tunable.f(seen)})


def test_a_task_that_the_program_registered_trains(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Mine-v0", lambda: gym.make("CartPole-v1").unwrapped, max_episode_steps=7)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    assert same_on_two_cores("Mine-v0", {"e": sum})


def test_what_cannot_be_sent_trains_here_and_says_so():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="one after another.*lock"):
        assert same_on_two_cores("CartPole-v1", {"e": lambda seen: lock.locked() + seen[2]})


def test_an_error_in_another_process_keeps_its_kind():
    with pytest.raises(ExpertError, match="ZeroDivisionError"):
        train("CartPole-v1", {"e": lambda seen: 1 // 0}, episodes=5, runs=2, threads=2)


def test_a_job_that_lasts_is_joined_by_other_processes_and_a_short_one_asks_for_none(tmp_path, monkeypatch):
    monkeypatch.setattr("bayes_shaping.training.trainer.cores", lambda: 2)
    meet = meeting(tmp_path)
    train(lambda: Seeded(lambda *_: meet()), {"e": sum}, episodes=2, seed=1, runs=2)
    assert (tmp_path / f"{os.getpid()}.pid").exists()
    asked = []
    monkeypatch.setattr(workers, "PATIENCE", 1e6)
    monkeypatch.setattr(pool.Pool, "lend", lambda self, place: asked.append(place))
    assert train("CartPole-v1", {"e": sum}, episodes=2, runs=2).summary["complete"] and not asked


def test_a_killed_run_gives_a_short_error_and_the_other_is_kept(tmp_path):
    def chore(seed, episode):
        if seed == 1 and episode == 5:
            (tmp_path / "worked").touch()
        if seed == 2:
            wait_for((tmp_path / "worked").exists)
            os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(InputError, match="process of one of the runs died"):
        train(lambda: Seeded(chore), {"e": sum}, episodes=10**6, seed=1, runs=2, threads=2, output=tmp_path / "out")
    kept = bayes_shaping.load(tmp_path / "out")
    assert kept.summary["unfinished"] == [1] and len(kept.episodes) >= 4


def wait_to_be_stopped():
    """Inside a run: returns once its process has heard that the job is stopping."""
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_stack(None)]
    trainer = next(owner for owner in owners if isinstance(owner, Trainer))
    wait_for(trainer.is_stopping)
    trainer.supervise_runs()


def test_ctrl_c_reaches_the_other_processes_and_each_run_goes_on(tmp_path):
    parent, meet, armed = os.getpid(), meeting(tmp_path), tmp_path / "armed"

    def chore(seed, episode):
        if episode == 20 and armed.exists():
            meet()
            if seed == 1:
                os.kill(parent, signal.SIGINT)
            wait_to_be_stopped()

    def run(**settings):
        return train(lambda: Seeded(chore), {}, "q", episodes=40, seed=1, runs=2, **settings)

    armed.touch()
    with pytest.raises(KeyboardInterrupt):
        run(threads=2, output=tmp_path / "out")
    armed.unlink()
    assert bayes_shaping.load(tmp_path / "out").summary["unfinished"] == [1, 2]
    assert run(threads=2, output=tmp_path / "out").episodes.equals(run(threads=1).episodes)


SLEEPER = """
import os, pathlib, time
calls = 0
def f(seen):
    global calls
    calls += 1
    if calls == 300:
        pathlib.Path(f"{os.getpid()}.pid").touch()
        time.sleep(600)
    return 0
"""


@pytest.mark.parametrize("ending", ["SIGTERM to the group", "SIGKILL to the job"])
def test_processes_whose_runs_hang_end_with_their_job(ending, tmp_path):
    (tmp_path / "hints.py").write_text(SLEEPER)
    words = "domain=gym domain.id=CartPole-v1 +expert.e.function=hints.py:f runs=2 threads=2 logger=none"
    job = subprocess.Popen(
        command_line("train", *words.split(), "hydra.run.dir=out"),
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    try:
        wait_for(lambda: len(list(tmp_path.glob("*.pid"))) == 2 or job.poll() is not None)
        others = list(tmp_path.glob("*.pid"))
    finally:
        os.killpg(job.pid, signal.SIGTERM) if "group" in ending else job.kill()
    errors = job.communicate(timeout=300)[1]  # which stays open for as long as any of them lives
    assert len(others) == 2 and "Traceback" not in errors, errors
    if "group" in ending:
        assert job.returncode == 143 and bayes_shaping.load(tmp_path / "out").summary["unfinished"] == [0, 1]
