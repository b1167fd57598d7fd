"""Advice under Stable-Baselines3's policy gradients: the evidence, the tilt, and what guards it."""

import gymnasium as gym
import numpy as np
import pytest
import tasks
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from minigrid.wrappers import ImgObsWrapper
from scipy.optimize import nnls
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback, StopTrainingOnRewardThreshold
from stable_baselines3.common.env_util import make_vec_env

from bayes_shaping import train
from bayes_shaping.compiler.cache import compiling
from bayes_shaping.errors import Caution
from bayes_shaping.experiments.outside import grids
from bayes_shaping.posteriors.agreement import ANYWHERE, ON_THE_WAY, TRUST, WEIGHT, make_agreement
from bayes_shaping.posteriors.sharing import share_out
from bayes_shaping.sb3 import Advice
from bayes_shaping.shaping.guard import GO_BACK, GO_ON, KEEP, make_guard


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_the_slopes_are_those_of_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    experts = rng.normal(size=(200, 4)) + 0.7 * rng.normal(size=(200, 1))
    experts = (experts - experts.mean(0)) / experts.std(0)
    target, slopes = experts @ rng.uniform(-0.2, 1, 4) + rng.normal(size=200), np.zeros(4)
    share_out(experts.T @ target / 200, experts.T @ experts / 200, 0.0, slopes)
    assert slopes == pytest.approx(nnls(experts, target)[0], abs=0.01)


def convinced(slopes, blocks=8, has_outcome=True, slopes_there=None, posterior_state=None):
    """By advantages that are this sum of two independent experts', with noise. A third expert copies the first."""
    posterior_state, rng = posterior_state or make_agreement(3, 0.03, 0.97), np.random.default_rng(0)
    for _ in range(blocks):
        for places, each in (([ON_THE_WAY, ANYWHERE], slopes), (ANYWHERE, slopes_there or slopes)):
            experts = rng.normal(size=(1000, 2))[:, [0, 1, 0]]
            rows = np.column_stack([np.ones(1000), experts[:, :2] @ each + rng.normal(size=1000), 5 + 1000 * experts])
            posterior_state.products[places] += rows.T @ rows
        posterior_state.close_block(has_outcome)
    return posterior_state


def test_partial_hints_add_up_and_a_copy_adds_nothing():
    posterior_state = convinced([0.5, 0.5])
    first, second, copy = posterior_state.report[WEIGHT]
    assert posterior_state.correlations[0, 0] == pytest.approx([0.5 / np.sqrt(1.5)] * 3, abs=0.03)
    assert (first + copy, second) == pytest.approx((0.5, 0.5), abs=0.04) and (
        posterior_state.report[TRUST] > 0.99
    ).all()


@pytest.mark.parametrize(
    ("slopes", "options"), [([0, -1], {}), ([0.2, 0.2], {"blocks": 1}), ([1, 1], {"has_outcome": False})]
)
def test_nothing_is_followed_without_evidence_for_it(slopes, options):
    assert not convinced(slopes, **options).is_followed()


@pytest.mark.parametrize(("there", "is_followed"), [(0.25, True), (0.9, False)])
def test_advice_that_mostly_describes_success_is_not_trusted(there, is_followed):
    posterior_state = convinced([0, 0.2], blocks=20, slopes_there=[0, there])
    assert posterior_state.is_followed() == is_followed
    assert posterior_state.report[TRUST, 1] == pytest.approx(float(is_followed), abs=0.01)


def tilt_for(copies, rollout):
    model = PPO("MlpPolicy", make_vec_env(Line, copies), n_steps=rollout, batch_size=4, device="cpu")
    advice = Advice({"e": sum})
    advice.init_callback(model)
    model._setup_learn(100, advice)
    advice.on_training_start({"total_timesteps": 100, "reset_num_timesteps": True, "callback": advice}, {})
    return advice._shaping.tilter.tilt


def test_a_step_is_on_the_way_if_its_value_is_not_above_the_average():
    with compiling(False):
        tilt = tilt_for(1, 4)
        tilt.task_values[:, 0], tilt.advantages[:, 0] = [0, 9, 1, 2], [1, 10, 100, 1000]
        tilt.apply(0.0)
    assert tilt.posterior_state.products[[ON_THE_WAY, ANYWHERE], 0, 1].tolist() == [1101, 1111]


@pytest.mark.parametrize(("copies", "rollout"), [(1, 1024), (16, 64)])
def test_outcomes_count_the_same_on_one_copy_as_on_many(copies, rollout):
    with compiling(False):
        tilt = tilt_for(copies, rollout)
        tilt.rewards[5::16] = 1
        assert tilt.count_outcomes() == 16


def orders_after(guard, means, start=0.0):
    """Each is the mean return of a batch, which takes 6% of the budget."""
    orders = []
    for number, mean in enumerate(means):
        for episode in range(8):
            guard.note_episode(mean + 0.1 * (episode % 2))
        orders.append(guard.decide(start + 0.06 * number, True))
    return orders


@pytest.mark.parametrize(
    ("means", "orders", "is_over", "is_trusted"),
    [
        ([10, 11, 12, 13], [KEEP, KEEP, KEEP, KEEP], False, True),
        ([10, 9], [KEEP, GO_BACK], True, False),
        ([10, 10, 10, 10, 10], [KEEP, GO_ON, GO_ON, GO_ON, GO_BACK], True, False),
        ([10, 10, 10, 11], [KEEP, GO_ON, GO_ON, KEEP], False, True),
        ([10, 12, 12, 12], [KEEP, KEEP, GO_ON, GO_ON], True, True),
        ([10, 12, 11], [KEEP, KEEP, GO_BACK], True, True),
        ([10, 12, 9], [KEEP, KEEP, GO_BACK], True, False),
    ],
    ids=["rising", "falling", "flat", "slow to rise", "levelling off", "past the peak", "back below the start"],
)
def test_advice_is_followed_only_while_returns_rise(means, orders, is_over, is_trusted):
    guard = make_guard(convinced([0, 1]), 8, 10, np.random.default_rng(0))
    assert orders_after(guard, means) == orders
    assert guard.posterior_state.terms.is_closed == is_over == (not guard.mix.any())
    assert guard.posterior_state.report[TRUST, 1] == pytest.approx(float(is_trusted))


@pytest.mark.parametrize(("means", "order"), [([10, 10, 10, 10], KEEP), ([10, 12, 12, 12], GO_ON)])
def test_where_episodes_are_slow_to_end_only_a_learner_that_is_stuck_gets_advice(means, order):
    guard = make_guard(convinced([0, 1]), 8, 0, np.random.default_rng(0))
    guard.decide(0.11, True)
    assert orders_after(guard, means, start=0.2) == [GO_ON, GO_ON, GO_ON, order]
    assert guard.mix.any() == guard.posterior_state.report[WEIGHT].any() == (order == KEEP)


RISING, FLAT, LEVELLED_OFF = [10, 12], [10, 10, 10, 10], [10, 12, 12, 12]


@pytest.mark.parametrize(
    ("alone", "on_the_way", "there", "is_followed"),
    [
        ([10], 0.12, 0.12, True),
        (RISING, 0.12, 0.12, False),
        (RISING, 0.3, 0.3, True),
        ([10], 0.0, 0.4, False),
        (FLAT, 0.0, 0.4, True),
        (FLAT, 0.08, -0.04, False),
    ],
)
def test_the_more_a_learner_has_to_lose_the_more_evidence_it_needs(alone, on_the_way, there, is_followed):
    guard = make_guard(convinced([0, 0], blocks=0), 8, 0, np.random.default_rng(0))
    orders_after(guard, alone)
    convinced([0, on_the_way], blocks=20, slopes_there=[0, there], posterior_state=guard.posterior_state)
    assert (guard.decide(0.2, True) == KEEP) == guard.mix.any() == is_followed
    assert (guard.posterior_state.report[TRUST, 1] > 0.5) == is_followed


@pytest.mark.parametrize(("alone", "is_closed"), [(LEVELLED_OFF, True), (FLAT, False)])
def test_a_learner_that_rose_alone_takes_no_advice_later(alone, is_closed):
    guard = make_guard(convinced([0, 0], blocks=16), 8, 0, np.random.default_rng(0))
    orders_after(guard, alone)
    convinced([0, 1], blocks=30, posterior_state=guard.posterior_state)
    assert guard.posterior_state.terms.is_closed == is_closed != guard.posterior_state.is_followed()


@pytest.mark.parametrize(("means", "is_trusted"), [(RISING, True), ([10, 10], False)])
def test_advice_that_is_outgrown_keeps_the_trust_that_it_had_while_returns_rose(means, is_trusted):
    posterior_state = convinced([0, 0.3])
    orders_after(make_guard(posterior_state, 8, 0, np.random.default_rng(0)), means)
    convinced([0, 0], blocks=150, posterior_state=posterior_state)
    assert not posterior_state.is_followed() and posterior_state.report[WEIGHT, 1] == is_trusted
    assert posterior_state.report[TRUST, 1] == pytest.approx(float(is_trusted), abs=0.1)


def test_batches_that_are_level_are_pooled():
    guard = make_guard(convinced([0, 0]), 8, 0, np.random.default_rng(0))
    orders_after(guard, [10, 10.03, 10])
    assert (guard.returns.level, guard.returns.level_error) == pytest.approx((10.06, 0.05 / np.sqrt(24)))


@pytest.mark.parametrize(("at_first", "joins"), [(0.0, False), (0.7, True)])
def test_an_expert_that_agrees_only_once_the_turn_has_begun_stays_out(at_first, joins):
    posterior_state = convinced([at_first, 1])
    orders_after(make_guard(posterior_state, 8, 10, np.random.default_rng(0)), [10])
    convinced([1, 1], blocks=30, posterior_state=posterior_state)
    assert (posterior_state.mix[0] > 0) == joins and posterior_state.mix[1] > 0


def test_advice_that_barely_agrees_is_followed_weakly():
    weak, strong = convinced([0, 0.08], blocks=40), convinced([0, 0.3])
    assert weak.is_followed() and strong.fit() == 1
    assert weak.fit() == pytest.approx(0.08 * (0.08 - 0.03) / 0.02, abs=0.07)


@pytest.mark.parametrize(("outcomes", "high_steps", "is_tried"), [(4, 1, True), (12, 1, False), (4, 40, False)])
def test_advice_is_tried_only_if_outcomes_are_slow_to_come_and_it_stands_out_at_them(outcomes, high_steps, is_tried):
    guard = make_guard(convinced([0, 0], blocks=0), 8, 10, np.random.default_rng(0))
    rewards = np.eye(1, 100)
    levels = 1.0 * (np.arange(100) < high_steps)[None]  # with 40, it is 1.2 deviations above its mean at the reward
    for _ in range(outcomes):
        guard.search.note_outcomes(1, rewards, np.stack([levels, -levels, 0 * levels], axis=-1))
    guard.decide(0.05, False)
    assert not guard.mix.any()  # there are no returns yet to judge a try by
    orders_after(guard, [0], start=0.06)
    assert guard.mix.tolist() == [is_tried, 0, 0]


def test_a_batch_that_misses_a_rare_reward_is_no_fall():
    guard = make_guard(convinced([0, 1]), 32, 0, np.random.default_rng(0))
    for spent, successes, order in ((0.1, 5, KEEP), (0.15, 0, GO_ON)):
        for episode in range(32):
            guard.note_episode(float(episode < successes))
        assert guard.decide(spent, True) == order and guard.returns.count == 0


class Line(gym.Env):
    """Pays only at the far end, which random play does not reach in time."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.cell = self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.cell, self.steps = max(self.cell + 2 * action - 1, 0), self.steps + 1
        return np.float32([self.cell / 22]), float(self.cell == 22), self.cell == 22, self.steps == 28, {}


def on_the_line(advice, steps, *others):
    options = {
        "n_steps": 16,
        "batch_size": 128,
        "n_epochs": 3,
        "learning_rate": 0.02,
        "policy_kwargs": {"net_arch": []},
    }
    model = PPO("MlpPolicy", make_vec_env(Line, 8, seed=0), seed=0, device="cpu", **options)
    return model.learn(steps, [advice, *others])


def test_the_callback_tilts_stable_baselines3():
    right = Advice({"e": lambda seen: 50 * seen[0]})
    on_the_line(right, 8000)
    assert right.result.episodes.train_return.iloc[-30:].mean() > 0.9


def test_the_callback_undoes_advice_that_finds_nothing():
    class Watch(BaseCallback):
        def _on_rollout_start(self):
            chances.append(self.model.policy.get_distribution(torch.ones(1, 1) / 22).distribution.probs[0, 1].item())

        def _on_step(self):
            return True

    chances = []
    on_the_line(Advice({"e": lambda seen: -seen[0]}, steps=6000), 1500, Watch())
    undone = chances.index(chances[0], 1)
    assert chances[undone - 1] < chances[undone - 2]  # the advice was followed until then


def test_the_callback_says_if_training_stops_while_advice_biases_it():
    class Stop(BaseCallback):
        def _on_step(self):
            return self.num_timesteps < 2800

    with pytest.warns(Caution, match="steps="):
        on_the_line(Advice({"e": lambda seen: seen[0]}), 20_000, Stop())


@pytest.mark.filterwarnings("error::bayes_shaping.errors.Caution")
def test_the_callback_shapes_exactly_if_another_may_stop_training_and_goes_on_that_way(tmp_path):
    experts, stop = {"e": lambda seen: seen[0]}, StopTrainingOnRewardThreshold(-1.0)
    first = Advice(experts)
    on_the_line(first, 20_000, EvalCallback(make_vec_env(Line), stop, eval_freq=60, n_eval_episodes=1, verbose=0))
    first.save(tmp_path / "model")
    on_the_line(resumed := Advice(experts, resume=tmp_path / "model"), 128)
    for advice in (first, resumed):
        assert (advice.result.episodes.shaped_return != advice.result.episodes.train_return).any()


def test_a_resumed_callback_is_not_taken_for_slow_and_gets_no_second_turn(tmp_path):
    experts, guards = {"e": lambda seen: seen[0]}, []
    for name, is_closed in (("open", False), ("closed", True)):
        on_the_line(first := Advice(experts, steps=2000), 512)
        first._shaping.tilter.tilt.posterior_state.terms.is_closed = is_closed
        first.save(tmp_path / name)
        on_the_line(resumed := Advice(experts, steps=2000, resume=tmp_path / name), 128)
        guards.append(resumed._shaping.tilter.tilt.guard)
    assert not guards[0].pace.is_slow
    assert [bool(guard.posterior_state.terms.is_closed) for guard in guards] == [False, True]


def test_remembered_views_are_minigrids_own():
    name, rng = "MiniGrid-DoorKey-5x5-v0", np.random.default_rng(0)
    ours, theirs, opened = grids.Tracked(gym.make(name)), ImgObsWrapper(gym.make(name)), 0
    for seed in range(12):
        seen, ended = [env.reset(seed=seed) for env in (ours, theirs)], False
        while not ended:
            assert np.array_equal(seen[0][0], seen[1][0])
            opened, action = opened + (grids.stage(None, ours) == 2), rng.integers(6)
            seen = [env.step(action) for env in (ours, theirs)]
            ended = any(seen[0][2:4])
    assert opened


@pytest.mark.parametrize(("rises", "value"), [(False, 2.0), (True, 10.0)])
def test_a_rising_discount_ends_at_the_tasks_own(rises, value):
    learner = {"name": "q", "gamma": 0.5, "gamma_rises": rises}
    agent = train(tasks.for_ever(), {}, learner, gamma=0.9, max_steps=20, episodes=200).agent
    assert agent.value(0) == pytest.approx(value, abs=0.01)
