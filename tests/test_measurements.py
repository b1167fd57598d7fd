"""What the curves say is what happened: on tasks whose true curves are known, whatever the agent does."""

import shutil

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import bayes_shaping
from bayes_shaping import InputError, limits, train
from bayes_shaping.errors import Caution
from bayes_shaping.training.paged_table import make_paged_table

PPO = {"name": "ppo", "hidden": [16], "epochs": 1}
SB3 = {"name": "sb3", "copies": 32, "kwargs": {"n_steps": 64, "n_epochs": 1, "batch_size": 2048}}


class Ignoring(gym.Env):
    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.is_lucky = 0, self.np_random.random() < 0.5
        return 0, {}


class Lottery(Ignoring):
    """Half of its episodes pay 1 at once, and the others last to the time limit and pay nothing."""

    def step(self, action):
        return 0, float(self.is_lucky), self.is_lucky, False, {}


class Endless(Ignoring):
    def step(self, action):
        return 0, 1.0, False, False, {}


def test_a_test_curve_is_unbiased_where_long_episodes_score_less():
    result = train(Lottery, {}, PPO, max_steps=40, steps=80_000)
    assert result.curves().mean() == pytest.approx(0.5, abs=0.1)  # three standard errors
    gaps = np.diff(result.tests.step)[:-1]
    assert gaps.min() >= 400 and np.ptp(gaps) < 32


@pytest.mark.parametrize("learner", [PPO, SB3], ids=["ppo", "sb3"])
def test_each_point_lies_at_the_steps_truly_taken(learner):
    result = train(Endless, {}, learner, max_steps=100, steps=8000)
    assert result.episodes.step.tolist() == [3200] * 32 + [6400] * 32
    measured = np.flatnonzero(~np.isnan(result.measured("train_return")[0]))
    assert result.steps_at_points()[0, measured].tolist() == [3200, 6400]
    assert result.tests.step.iloc[0] <= 32 and result.tests.step.iloc[-1] == 8192
    assert result.tests.step.lt(3200).sum() == 4  # no episode had ended, and tests went on


def test_the_steps_saved_under_a_budget_in_episodes_count_every_copy():
    result = train(Endless, {}, PPO, max_steps=10, episodes=40)
    assert result.steps_at_points()[0].tolist() == [320] * 32 + [640] * 8


@pytest.mark.parametrize("learner", [PPO, SB3], ids=["ppo", "sb3"])
def test_training_stops_with_the_rollout_that_spends_the_budget(learner, tmp_path):
    with pytest.warns(Caution, match="before a training episode ended"):
        train(Endless, {"e": float}, learner, max_steps=500, steps=3000, output=tmp_path)
    result = bayes_shaping.load(tmp_path)
    assert result.summary["env_steps"] == 2 * 2048 + 2 * 500  # two rollouts, the first test and the last
    assert (result.curves() == 500).all() and result.episodes.train_return.isna().all()


def test_tests_are_read_back_whole_or_refused(tmp_path):
    trained = train(Lottery, {}, PPO, max_steps=10, steps=2000, output=tmp_path / "job")
    path = shutil.copytree(tmp_path / "job", tmp_path / "copy") / "tests.csv"
    header, *rows = path.read_text().splitlines()
    path.write_text("\r\n".join([header, *reversed(rows)]).replace(",", ";"))
    assert bayes_shaping.load(path.parent).tests.equals(trained.tests)
    path.write_text("\n".join([header, *rows[1:]]))
    with pytest.raises(InputError, match=r"tests\.csv is damaged"):
        bayes_shaping.load(path.parent)


@pytest.mark.parametrize(
    ("name", "separator", "step", "cause"),
    [
        ("tests.csv", ";", "1.000", "row 3: step is 1.000, which could mean decimals or thousands"),
        ("episodes.csv", ";", "1,000", "row 3: step is 1,000, which could mean decimals or thousands"),
        ("tests.csv", ",", "1.5", "row 3 has no proper step"),
        ("tests.csv", ",", "", "row 3 has no proper step"),
    ],
)
def test_a_step_that_could_be_misread_is_refused_with_its_row(name, separator, step, cause, tmp_path):
    train("gridworld", steps=1000, output=tmp_path)
    table = pd.read_csv(tmp_path / name, dtype=str)
    table.loc[1, "step"] = step
    table.to_csv(tmp_path / name, sep=separator, index=False)
    with pytest.raises(InputError, match=cause):
        bayes_shaping.load(tmp_path)


def test_a_log_keeps_its_rows_in_order_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "ARRAY_BYTES", 8 * 40)
    log = make_paged_table(2, most_rows=4)
    with pytest.raises(InputError, match="Lower steps"):
        for number in range(100):
            log.page[log.new_row()] = number
    assert log.rows()[:, 0].tolist() == list(range(24))
