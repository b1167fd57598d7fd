"""Nothing old passes for new, and what is the same is known again."""

import dataclasses
import functools
import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeRegressor

from bayes_shaping import InputError, compare, train
from bayes_shaping.api import make_job

SEEN = np.ones(4, np.float32)


class Signed:
    def __init__(self, sign):
        self.fit(sign)
        self.calls, self.visits = 0, {}

    def fit(self, sign):
        self.sign = sign

    def __call__(self, seen):
        self.calls += 1
        self.visits[self.calls] = seen
        return self.sign * seen[0]


@dataclasses.dataclass(slots=True)
class Slotted:
    sign: int

    def value(self, seen):
        return self.sign


def network(n):
    module = torch.nn.Linear(4, 1)
    torch.nn.init.constant_(module.weight, n)
    torch.nn.init.zeros_(module.bias)
    return lambda seen: module(torch.tensor(seen).float()).item()


def tree(n):
    model = DecisionTreeRegressor().fit([SEEN], [n])
    return lambda seen: model.predict([seen])[0]


def noisy(n):
    table, log, rng = np.full(3, n), [], np.random.default_rng()
    return lambda seen: log.append(seen) or table[0] + rng.normal()


def factory(n):
    options = {"max_episode_steps": 10 * n}
    return lambda: gym.make("CartPole-v1", **options)


def heavy(n):
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    env.unwrapped.gravity *= n
    return env


EXPERTS = {
    "object": Signed,
    "method": lambda n: Slotted(n).value,
    "network": network,
    "tree": tree,
    "array": noisy,
    "partial": lambda n: functools.partial(np.dot, n * SEEN),
    "cached": lambda n: lambda seen, inner=functools.cache(lambda: n): inner() + len({"a", "b", "c"}),  # noqa: B008
}
TASKS = {"factory": factory, "limit": lambda n: gym.make("CartPole-v1", max_episode_steps=10 * n), "gravity": heavy}


def job_for(name, n):
    return make_job(TASKS[name](n), {}) if name in TASKS else make_job("CartPole-v1", {"e": EXPERTS[name](n)})


@pytest.mark.parametrize("name", [*EXPERTS, *TASKS])
def test_a_fingerprint_changes_with_the_data_and_not_with_use(name):
    job = job_for(name, 1)
    before = job.fingerprint()
    env = job.domain.make_gym_env()
    env.reset(seed=0)
    env.step(env.action_space.sample())
    for expert in job.expert.values():
        expert.function(SEEN)
    assert before == job.fingerprint() == job_for(name, 1).fingerprint() != job_for(name, 2).fingerprint()


def test_a_new_process_gives_the_same_fingerprints():
    code = "from test_reuse import *; print(*(job_for(name, 1).fingerprint() for name in [*EXPERTS, *TASKS]))"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    theirs = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=env, text=True)
    assert theirs.split() == [job_for(name, 1).fingerprint() for name in [*EXPERTS, *TASKS]]


def test_an_id_that_is_registered_anew_is_another_task(monkeypatch):
    before = make_job("CartPole-v1").fingerprint()
    monkeypatch.setattr(gym.spec("CartPole-v1"), "max_episode_steps", 9)
    assert make_job("CartPole-v1").fingerprint() != before


def test_a_comparison_refuses_another_object_and_says_what_it_could_not_check(tmp_path):
    settings = {"episodes": 2, "runs": 4, "threads": 1, "output": tmp_path}
    first = compare("gridworld", {"e": Signed(1)}, **settings)
    with pytest.raises(InputError, match="other settings or other code"):
        compare("gridworld", {"e": Signed(-1)}, **settings)
    with pytest.warns(UserWarning, match="reuses its runs.*not checked"):
        assert compare("gridworld", {"e": Signed(1)}, **settings).overall == first.overall


def test_a_comparison_stops_if_its_advice_is_edited(tmp_path):
    (hints := tmp_path / "hints.py").write_text("import os\ndef f(seen):\n    os.utime(__file__, (1, 1))\n    return 0")
    with pytest.raises(InputError, match=r"hints\.py was changed during"):
        compare("gridworld", {"e": f"{hints}:f"}, episodes=1, runs=4, threads=1)


def test_a_folder_holds_one_kind_of_result(cli):
    commands = {"job": ["train"], "sweep": ["train", "-m"], "comparison": ["compare", "runs=4"]}
    quick = "expert=[opt]", "episodes=2", "logger=none"
    for held, words in commands.items():
        cli(*words, *quick, f"hydra.run.dir={held}")
        files = sorted(Path(held).rglob("*"))
        for other in commands.keys() - {held}:
            assert f"already holds a {held}" in cli(*commands[other], *quick, f"hydra.run.dir={held}", fails=True)
        assert set(Path(held).rglob("*")) - set(files) <= {Path(held, ".lock")}


@pytest.mark.parametrize(("held", "sign"), [("sweep", "sweep-comparison.json"), ("comparison", "rounds.json")])
def test_a_result_is_not_saved_into_another_kind_of_folder(held, sign, tmp_path):
    (tmp_path / sign).touch()
    with pytest.raises(InputError, match=f"already holds a {held}"):
        train("gridworld", episodes=1).save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {sign, ".lock"}
