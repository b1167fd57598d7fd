"""Copies of a task in EnvPool, and in processes of their own."""

import os
import signal
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
import tasks
from gymnasium.envs.classic_control import CartPoleEnv

from bayes_shaping import InputError, train
from bayes_shaping.api import make_job
from bayes_shaping.training.vector import REACHED, REWARD, STARTED, STEP, TERMINATED, TRUNCATED, EnvPoolBackend

PPO = {"name": "ppo", "copies": 2, "rollout": 16, "batch": 16, "hidden": [16]}


def pooled(name, **settings):
    return make_job({"name": "gym", "id": name, "vector": "envpool", **settings}).open()


def started(task, seed, count):
    driver = EnvPoolBackend(task, None, seed, count)
    driver.handle(0)
    return driver


def test_no_two_runs_copies_or_tests_share_a_seed_of_envpool():
    task, starts = pooled("CartPole-v1"), []
    for seed in (0, 1):
        for environment in task.make_environments(seed, False):
            environment.reset()
            starts.append(environment.observation[0])
        starts += list(started(task, 10 + seed, 3).observations[STARTED, :, 0])
    assert len(set(starts)) == 10


def test_our_limit_leaves_minigrids_reward_as_it_is():
    moves = iter([0] * 40 + [2, 2, 1, 2, 2])
    task = pooled("MiniGrid-Empty-5x5-v0", max_steps=50)
    *_, last = task.roll(lambda environment: next(moves), episodes=1)
    assert last.score == pytest.approx(1 - 0.9 * 45 / 100)
    assert [moment.step for moment in task.roll(lambda environment: 0, episodes=1)][-1] == 50


def test_nor_does_it_change_the_clock_that_a_wrapper_reads():
    domain = {"name": "gym", "id": "CartPole-v1", "wrappers": [gym.wrappers.TimeAwareObservation]}
    assert make_job(domain, max_steps=5).open().observation_space.high[-1] == 500


@pytest.mark.parametrize("limit", [{"max_steps": 2}, {"kwargs": {"max_episode_steps": 2}}])
def test_a_fall_on_the_last_step_is_terminal(limit):
    driver = started(pooled("FrozenLake-v1", **limit), 0, 40)
    driver.actions[:] = 1
    for _ in range(2):
        driver.handle(STEP)
    fell = driver.observations[REACHED, :, 0] == 5
    assert fell.any() and np.array_equal(driver.outcomes[:, TERMINATED], fell) and driver.outcomes[:, TRUNCATED].all()
    assert not driver.observations[STARTED].any() and not driver.outcomes[:, REWARD].any()


def test_envpools_largest_limit_is_no_limit_and_several_players_are_refused():
    task = pooled("CliffWalking-v0")
    assert task.is_capped and task.max_steps == 1000
    with pytest.raises(InputError, match="2 players"):
        pooled("TicTacToe-v1")


@pytest.mark.parametrize("learner", [PPO, "dqn"])
def test_envpools_masks_are_obeyed(learner):
    """An illegal move ends the game at once, and no game of legal moves is this short."""
    task = {"name": "gym", "id": "Play2048-v1", "vector": "envpool", "max_steps": 20}
    table = train(task, learner=learner, episodes=4).episodes
    assert (table.train_steps == 20).all() and (table.test_steps.dropna() == 20).all()


def test_ppo_trains_a_python_task_without_the_compiler():
    assert train(tasks.two_exits, learner=PPO, steps=32, compiled=False).summary["complete"]


def elsewhere(make):
    return {"name": "gym", "id": make, "vector": "async"}


def test_what_cannot_be_sent_trains_in_one_process():
    lock = threading.Lock()
    with pytest.warns(UserWarning, match="in one process.*lock"):
        result = train(elsewhere(lambda: lock and tasks.two_exits()), learner=PPO, steps=32)
    assert result.episodes.equals(train(tasks.two_exits, learner=PPO, steps=32).episodes)


def test_so_does_a_task_that_would_be_another_there(monkeypatch):
    monkeypatch.setattr(CartPoleEnv, "step", lambda env, action: (np.float32(env.state), 7.0, True, False, {}))
    with pytest.warns(UserWarning, match="plays differently"):
        result = train(elsewhere("CartPole-v1"), learner=PPO | {"copies": 1}, steps=32)
    assert (result.episodes.train_return == 7).all()


def test_a_file_that_imports_another_of_the_users_reaches_the_copies(tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "neighbour.py").write_text("LEVEL = 3.0")
    (tmp_path / "hints.py").write_text("import neighbour\ndef level(observation): return neighbour.LEVEL")
    experts, learner = {"e": {"function": "hints.py:level"}}, PPO | {"copies": 1}
    table = train(elsewhere("CartPole-v1"), experts, learner, posterior="uniform", gamma=1.0, steps=100).episodes
    assert (table.shaped_return == table.train_return - 3).all() and not recwarn.list


def test_a_dead_copy_gives_a_short_error():
    with pytest.raises(InputError, match="died in its own process"):
        train(elsewhere("CartPole-v1"), {"e": lambda _: os._exit(1)}, PPO | {"copies": 1}, steps=32)


SCRIPT = f"""
import os, signal, gymnasium, torch, bayes_shaping
from gymnasium.envs.classic_control import CartPoleEnv
torch.set_num_threads(2)
convolution, calls = torch.nn.Conv2d(3, 16, 3), []
convolution(torch.zeros(8, 3, 64, 64))  # which starts the threads that a fork would wait for

def expert(observation):
    calls.append(1)
    if len(calls) == 100:
        os.killpg(0, signal.SIGTERM)
    return convolution(torch.zeros(8, 3, 64, 64)).mean().item() if len(calls) < 3 else 0.0

gymnasium.register("Own-v0", lambda: CartPoleEnv(), max_episode_steps=10)
task = {{"name": "gym", "id": "Own-v0", "vector": "async"}}
bayes_shaping.train(task, {{"e": expert}}, {PPO | {"copies": 1}}, steps=10**7, output="out")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
def test_a_script_with_torch_and_no_guard_trains_until_its_group_is_terminated(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    options = {"capture_output": True, "text": True, "timeout": 400, "start_new_session": True}
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, **options)
    assert (done.returncode, done.stderr) == (-signal.SIGTERM, "")
    assert len((tmp_path / "out/episodes.csv").read_text().splitlines()) > 5
