"""Each run depends on its seed alone, and a shortcut is taken only where it gives the same answer."""

import itertools
import os
import random
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import tasks
import torch
from conftest import ROOT
from gymnasium import spaces
from gymnasium.envs.toy_text import CliffWalkingEnv

from bayes_shaping import InputError, check, train
from bayes_shaping.compiler.parts import part
from bayes_shaping.experts.base import Expert, Potential
from bayes_shaping.settings.digests import digest
from bayes_shaping.settings.purity import is_pure


def python(code, folder, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def normalised():
    return gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))


def enclosing():
    """Its wrapper reads the environment through a closure, which deepcopy would leave behind."""
    env = normalised()
    return gym.wrappers.TransformObservation(env, lambda seen: seen + env.unwrapped.state[0], env.observation_space)


@pytest.mark.parametrize("task", [lambda: normalised, normalised, enclosing], ids=["factory", "object", "closure"])
def test_a_run_is_the_same_alone_and_after_another(task):
    both, alone = (train(task(), episodes=15, **seeds).episodes for seeds in ({"runs": 2}, {"seed": 1}))
    assert both[both.seed == 1].reset_index(drop=True).equals(alone)


def test_test_episodes_leave_the_training_task_untouched_and_see_its_statistics():
    made = []
    table = train(lambda: made.append(normalised()) or made[-1], episodes=10).episodes
    tester, trainer = made[-2:]
    assert trainer.obs_rms.count == pytest.approx((table.train_steps + 1).sum(), abs=0.01)
    assert np.array_equal(tester.obs_rms.mean, trainer.obs_rms.mean)


def test_a_task_that_cannot_be_opened_twice_still_trains():
    opened = []

    def exclusive():
        assert not opened, "the port is in use"
        opened.append(True)
        return gym.make("CartPole-v1")

    assert train(exclusive, episodes=3, runs=2).summary["complete"]


def test_the_global_generators_are_seeded_for_each_run_and_then_put_back():
    def outcome(step, action):
        return 0, np.random.random() + random.random() + torch.rand(()), step == 3, False, {}

    def states():
        return np.random.get_state()[1].tolist(), random.getstate(), torch.get_rng_state().tolist()

    before, learner = states(), {"name": "dqn", "network": torch.nn.Linear, "batch": 4}
    first, again, other = (
        train(lambda: tasks.Scripted(spaces.Discrete(1), 0, outcome), learner=learner, episodes=3, seed=seed).episodes
        for seed in (0, 0, 1)
    )
    assert first.equals(again) and not first.train_return.equals(other.train_return) and states() == before


def test_a_task_that_its_seed_does_not_fix_says_so():
    with pytest.warns(UserWarning, match="random layout"):
        train({"name": "gym", "id": "FrozenLake-v1", "kwargs": {"map_name": None}}, episodes=2)


def test_training_and_loading_work_in_a_fork_afterwards(tmp_path):
    code = """
import multiprocessing, bayes_shaping
def job(name):
    bayes_shaping.train("gridworld", output=name, runs=2)
    return bayes_shaping.load(name).summary["rows"]
print(job("a"))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map(job, "bc"))
"""
    assert python(code, tmp_path) == ["700"] * 3


class Cheaper(CliffWalkingEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward / 10, *rest


class Lying(tasks.Table):
    def __init__(self):
        super().__init__(tasks.corridor().P)
        self.step = lambda action: (0, 5.0, True, False, {})


class Unlike(gym.Env):
    """Its table says that its one action pays 0."""

    observation_space, action_space, P = spaces.Discrete(1), spaces.Discrete(1), ([[(1.0, 0, 0.0, True)]],)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, True, False, {}


@pytest.mark.parametrize(
    "task",
    [
        gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), lambda reward: reward / 10),
        Cheaper(),
        gym.make("Taxi-v4", fickle_passenger=True),
        Lying(),
        Unlike(),
    ],
)
def test_check_does_not_solve_a_task_whose_table_is_not_the_whole_of_it(task):
    with pytest.raises(InputError, match="cannot be solved"):
        check(task, bonus=lambda state, action: 0.5, max_steps=50)


def test_an_array_named_p_is_not_taken_for_a_table():
    task = tasks.showing(spaces.Discrete(2), 0, 1)
    task.P = np.full((2, 2, 2), 0.5)
    assert check(task, {"e": abs}, steps=10).bonuses == {}


def counting():
    visits = np.zeros(64)

    def novelty(state):
        visits[state] += 1
        return -visits[state]

    return novelty


def late_change():
    calls = itertools.count()
    return lambda state: state if next(calls) < 300 else -state


@pytest.mark.parametrize("expert", [counting, late_change, lambda: lambda state: state * (random.random() < 0.999)])
def test_an_expert_with_a_memory_gives_the_same_with_a_table_as_without(expert):
    tabled, hosted = (
        train(task, {"e": expert()}, posterior="uniform", episodes=200).episodes
        for task in ("FrozenLake8x8-v1", lambda: gym.Wrapper(gym.make("FrozenLake8x8-v1")))
    )
    assert tabled.equals(hosted)


def test_an_expert_that_reads_the_users_own_environment_sees_it_move():
    env, other = gym.make("FrozenLake-v1"), gym.make("FrozenLake-v1")
    reading, told = (
        train(env, {"e": lambda _: env.unwrapped.s}, episodes=30),
        train(other, {"e": lambda s: s}, episodes=30),
    )
    assert reading.episodes.equals(told.episodes)


def test_which_functions_are_pure_and_what_changes_their_digest():
    table, taxi = np.arange(9.0), runpy.run_path(str(ROOT / "examples" / "taxi.py"))
    assert all(map(is_pure, [taxi["route"], lambda s: np.sqrt(table[s]), abs, torch.nn.Linear(1, 1)]))
    assert not any(
        map(is_pure, [counting(), late_change(), lambda s: np.random.rand(), lambda s: Path("f").read_text()])
    )
    assert len({digest(f) for f in (lambda s: s + 1, lambda s: s + 2, lambda s: s - 1, lambda s: s + 1)}) == 3
    before = digest(lambda s: table[s])
    table[0] = 5
    assert digest(lambda s: table[s]) != before


def test_a_part_that_is_defined_again_runs_as_written():
    def paid(level):
        @part
        class Level(Potential):
            def value(self, observation):
                return level

        class Flat(Expert):
            def build(self, problem):
                return Level()

        table = train("cartpole", {"e": Flat()}, episodes=1, max_steps=1).episodes
        return table.shaped_return[0] - table.train_return[0]

    assert [paid(20.0), paid(40.0)] == pytest.approx([-1, -2])


USERS_PART = """
from bayes_shaping.compiler.parts import part
from bayes_shaping.experts.base import Expert, Potential
from mine.constants import LEVEL

@part
class Level(Potential):
    def value(self, observation):
        return LEVEL

class Flat(Expert):
    def build(self, problem):
        return Level()
"""


def test_an_edit_in_a_users_subpackage_is_compiled_and_reruns_a_sweep(tmp_path, process):
    (tmp_path / "mine").mkdir()
    (tmp_path / "flat.py").write_text(USERS_PART)
    words = "train -m domain=cartpole expert=[] +expert.e._target_=flat.Flat episodes=1 domain.max_steps=1 logger=none"
    env = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "PYTHONDONTWRITEBYTECODE": "1"}
    for level in (20.0, 40.0):
        (tmp_path / "mine" / "constants.py").write_text(f"LEVEL = {level}\n")
        assert process(*words.split(), "hydra.sweep.dir=out", env=env).returncode == 0
    shaped = [float(path.read_text().splitlines()[1].split(",")[3]) for path in tmp_path.glob("out/*/episodes.csv")]
    assert sorted(shaped) == pytest.approx([-1, 0])


def test_code_that_was_edited_since_it_was_imported_is_not_kept_on_disk(monkeypatch):
    from bayes_shaping import arrays
    from bayes_shaping.compiler import cache

    opened = []
    monkeypatch.setattr(
        cache, "_OptionalCache", lambda function: opened.append(function) or (_ for _ in ()).throw(RuntimeError)
    )
    cache.compile_for(arrays.argmax, np.zeros(1, np.int8))
    monkeypatch.setattr(cache, "kernel_sources", lambda: {"edited": b""})
    cache.compile_for(arrays.argmax, np.zeros(1, np.int16))
    assert len(opened) == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_a_potential_that_indexes_out_of_range_raises(compiled):
    @part
    class Beyond(Potential):
        def value(self, observation):
            return observation[100]

    class Careless(Expert):
        def build(self, problem):
            return Beyond()

    with pytest.raises(IndexError):
        train("cartpole", {"e": Careless()}, episodes=1, compiled=compiled)


EVERY_KERNEL = """
import conftest, bayes_shaping
lean = {"_target_": "bayes_shaping.experiments.talk.Lean"}
runs = [bayes_shaping.train("cartpole", {"a": lean, "n": {"_target_": "bayes_shaping.experts.paper.Net"}},
    {"name": "dqn", "batches_after_episode": 3, "target_every": 2}, episodes=4, posterior="online")]
runs.append(bayes_shaping.train({"name": "gym", "id": "Taxi-v4", "mask": True}, {"e": abs},
    {"name": "q_lambda", "tilings": 2}, episodes=5, posterior="regional"))
print(*(run.episodes.train_return.sum() for run in runs), runs[1].agent.act(7), round(runs[0].agent.value([0] * 4), 2))
"""


def test_the_kernels_keep_within_bounds_and_agree_with_plain_python():
    checked = python(EVERY_KERNEL, ROOT / "tests", NUMBA_BOUNDSCHECK="1")
    assert len(checked) == 4 and checked == python(EVERY_KERNEL, ROOT / "tests", NUMBA_DISABLE_JIT="1")


def test_a_learner_with_a_defaults_list_works_from_python(tmp_path):
    (tmp_path / "learner").mkdir()
    (tmp_path / "learner" / "slow.yaml").write_text("defaults: [q]\nname: slow\nlr: 0.01\n")
    settings = train("gridworld", learner="slow", episodes=1, config_dir=tmp_path).summary["settings"]["learner"]
    assert (settings["lr"], settings["bins"]) == (0.01, 12)


def test_paths_start_where_the_user_ran_the_command(cli):
    Path("hints.py").write_text("def f(s):\n    return s[0]\n")
    cli("train", "+expert.a.function=hints.py:f", "hydra.job.chdir=true", "episodes=2", "hydra.run.dir=out")
    assert Path("out/summary.json").exists()


def test_a_stable_baselines_q_network_works_as_it_is():
    from stable_baselines3 import DQN

    network = DQN("MlpPolicy", "FrozenLake-v1", device="cpu", seed=0).q_net
    report = check("FrozenLake-v1", {"q": network}, steps=10).experts["q"]
    values = network(torch.tensor([0, 1, 2, 3, 4, 6, 8, 9, 10, 13, 14])).max(1).values
    assert (report.low, report.high) == pytest.approx((values.min().item(), values.max().item()))


def test_the_report_shows_what_a_tiny_weight_adds_to_the_potential(cli):
    output = cli("train", "expert=[opt,neg]", "expert.neg.scale=1e8", "episodes=50", "logger=none", "hydra.run.dir=out")
    _, weight, _, span = next(line for line in output.splitlines() if "neg" in line).split()
    assert weight == "0.000" and float(span) > 100
