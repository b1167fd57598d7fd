"""The private names of other libraries that we rely on still mean what we take them to, and lie in one file each."""

import inspect
import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT
from stable_baselines3 import DQN, SAC, HerReplayBuffer

from bayes_shaping.sb3 import private
from bayes_shaping.settings import config, hydra_private

SOURCES = {path: path.read_text() for path in (ROOT / "src").rglob("*.py")}


def test_stable_baselines_has_its_private_names():
    model = DQN("MlpPolicy", "CartPole-v1", learning_starts=4, buffer_size=50, policy_kwargs={"net_arch": [4]})
    model.learn(8)
    assert [getattr(model, name) for name in private.COUNTERS[:2]] == [0.0, 1]
    assert all(hasattr(model, name) for name in (*private.COUNTERS, private.STORE_TRANSITION, private.UPDATE_PROGRESS))
    assert (private.last_observations(model) == model.replay_buffer.next_observations[7]).all()
    assert private.last_stored_observations(model).shape == (1, 4) and private.episode_starts(model).shape == (1,)
    assert private.variable_names(SAC("MlpPolicy", "Pendulum-v1", buffer_size=1)) == ["log_ent_coef"]
    assert len(inspect.signature(getattr(HerReplayBuffer, private.RELABEL)).parameters) == 4


def test_hydra_has_its_private_names():
    assert "ppo" in hydra_private.config_loader(config.CONF, None).get_group_options("learner")
    parameters = list(inspect.signature(hydra_private.joblib_job()).parameters)
    assert parameters == ["idx", "overrides", "hydra_context", "config", "task_function", "singleton_state"]


@pytest.mark.parametrize(
    ("pattern", "home"),
    [(r"(hydra|submitit)[\w.]*\._[a-z]", "hydra_private.py"), (r"\b(model|policy|buffer)\._[a-z]", "private.py")],
)
def test_private_names_lie_in_one_file(pattern, home):
    assert [path.name for path, text in SOURCES.items() if re.search(pattern, text)] == [home]


def test_an_import_sets_nothing_but_the_tasks_ids():
    code = """
import os, signal, warnings, gymnasium, matplotlib.figure, numba, pyarrow.csv
def state():
    return dict(os.environ), signal.getsignal(signal.SIGINT), warnings.showwarning
before, ids = state(), set(gymnasium.registry)
import bayes_shaping.commands.jobs, bayes_shaping.training.ppo.runner
assert state() == before and all(name.startswith("bayes_shaping/") for name in set(gymnasium.registry) - ids)
"""
    environment = {name: value for name, value in os.environ.items() if name != "WANDB_ERROR_REPORTING"}
    subprocess.run(
        [sys.executable, "-c", code + "import sys; assert 'wandb' not in sys.modules"], env=environment, check=True
    )
