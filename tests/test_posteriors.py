from fractions import Fraction
from types import SimpleNamespace

import doorkey
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, stats

import bayes_shaping
from bayes_shaping.experiments.suite import CASES
from bayes_shaping.posteriors.base import Posterior, make_trajectory
from bayes_shaping.posteriors.bmc import posterior_update
from bayes_shaping.posteriors.regression import SLAB, bayes_factor
from bayes_shaping.posteriors.trials import make_trials
from bayes_shaping.shaping.stream import Stream
from bayes_shaping.shaping.vector import BufferedStream
from bayes_shaping.tasks.rewards import make_reward_vector
from bayes_shaping.tasks.task import Task


def updated(alpha, evidence):
    alpha = np.array(alpha, float)
    posterior_update(alpha, np.array(evidence, float))
    return alpha


@pytest.mark.parametrize(("alpha", "evidence"), [([1, 1, 1], [1, 0.2, 0.01]), ([2.5, 1.2, 7], [0.3, 1, 0.05])])
def test_algorithm_1_matches_the_moments_of_the_exact_posterior(alpha, evidence):
    def integral(of):
        def density(y, x):
            w = np.array([x, y, max(1 - x - y, 0)])
            return of(w) * (w @ evidence) * np.prod(w ** (np.array(alpha) - 1.0))

        return integrate.dblquad(density, 0, 1, 0, lambda x: 1 - x, epsabs=1e-13, epsrel=1e-9)[0]

    mean, square = (
        np.array([integral(lambda w, i=i, n=n: w[i] ** n) for i in range(3)]) / integral(lambda w: 1) for n in (1, 2)
    )
    matched, widest = stats.dirichlet(updated(alpha, evidence)), np.argmax(square - mean**2)
    assert matched.mean() == pytest.approx(mean, rel=1e-6)
    assert matched.var()[widest] == pytest.approx((square - mean**2)[widest], rel=1e-6)


def test_algorithm_1_is_exact_when_alpha_sums_to_a_billion():
    alpha, e = ([Fraction(x) for x in (6 * 10**8, 3 * 10**8, 10**8)], [Fraction(1), Fraction(1, 3), Fraction(1, 50)])
    total, marginal = sum(alpha), sum(a * x for a, x in zip(alpha, e, strict=True))
    m = [a * (x + marginal) / (marginal * (total + 1)) for a, x in zip(alpha, e, strict=True)]
    s = alpha[0] * (alpha[0] + 1) * (2 * e[0] + marginal) / (marginal * (total + 1) * (total + 2))
    changes = [float(mean * (m[0] - s) / (s - m[0] ** 2) - a) for mean, a in zip(m, alpha, strict=True)]
    assert updated(alpha, e) - np.array(alpha, float) == pytest.approx(changes, abs=1e-6)


def belief_after(name, values, rewards, **settings):
    experts = values.shape[-1]
    posterior_state = Posterior.named("posterior", {"name": name, **settings}).build(
        list("abcdefgh"[:experts]), None, np.random.default_rng(0)
    )
    for episode_values, episode_rewards in zip(values, rewards, strict=True):
        trajectory = make_trajectory(len(episode_rewards), 0, experts, 0.9)
        posterior_state.features(np.zeros(0), episode_values[0], np.zeros(len(posterior_state.coefficients)))
        for row, reward in zip(episode_values, episode_rewards, strict=True):
            trajectory.visit(np.zeros(0), row)
            trajectory.pay(reward)
        trajectory.close(True, True)
        with np.errstate(all="ignore"):
            posterior_state.update(trajectory)
    return posterior_state


@pytest.mark.parametrize("name", ["bmc", "online", "bma", "calibrated", "bandit"])
@given(
    values=arrays(float, (3, 5, 4), elements=st.floats(-1e300, 1e300)),
    rewards=arrays(float, (3, 5), elements=st.floats(-1e100, 1e100)),
)
def test_any_evidence_leaves_finite_weights_that_sum_to_at_most_one(name, values, rewards):
    posterior_state = belief_after(name, values, rewards)
    assert np.isfinite(posterior_state.report).all() and np.isfinite(posterior_state.coefficients).all()
    assert (posterior_state.report[0] >= 0).all() and posterior_state.report[0].sum() < 1 + 1e-9
    if name != "calibrated":
        assert posterior_state.report[0].sum() == pytest.approx(1)
    if name in ("bmc", "online"):
        assert (posterior_state.report[1] > 0).all()


def test_model_averaging_multiplies_the_prior_by_gaussian_evidence():
    values, rewards = np.array([[[2.0, 0.0], [1.0, 3.0], [4.0, 1.0]]]), np.array([[1.0, 0.0, 2.0]])
    returns, expected = [2.62, 1.8, 2.0], np.array([1.0, 3.0])
    for t in (1, 0):  # the last step gives no evidence, because the variance is still 0
        expected *= stats.norm.pdf(returns[t], values[0, t], np.std(returns[t:], ddof=1))
    assert belief_after("bma", values, rewards, prior=[1, 3]).report[0] == pytest.approx(expected / expected.sum())


@pytest.mark.parametrize("correlation", [-0.5, 0.0, 0.3, 0.9])
def test_the_bayes_factor_is_the_integral_over_the_slope(correlation):
    def likelihood(slope):
        return stats.norm.pdf(correlation, slope, 20**-0.5)

    marginal = integrate.quad(lambda slope: likelihood(slope) * stats.halfnorm.pdf(slope, scale=SLAB), 0, 5)[0]
    assert bayes_factor(correlation, 20.0) == pytest.approx(marginal / likelihood(0), rel=1e-6)


def test_the_prior_can_be_given_by_name():
    result = bayes_shaping.train(
        "gridworld", ["opt", "good"], posterior={"name": "uniform", "prior": {"good": 3}}, episodes=1, compiled=False
    )
    assert result.weights == {"opt": 0.25, "good": 0.75}


def grid_regret(experts, posterior, **settings):
    return (
        bayes_shaping.train("gridworld", experts, posterior=posterior, runs=20, seed=500, **settings).curves().mean()
        - 22
    )


def test_calibrated_does_not_mind_the_units_and_bmc_does():
    from bayes_shaping.experiments.suite import CASES

    advice = CASES["gridworld q"].advice()
    assert grid_regret(advice["mis-scaled"], "calibrated") == pytest.approx(
        grid_regret(advice["mixed"], "calibrated"), rel=0.05
    )
    assert grid_regret(advice["mixed"], "calibrated") < 3
    assert grid_regret(advice["mis-scaled"], "bmc") > 50


def test_bad_advice_is_harmless_under_calibrated_and_not_under_bmc():
    alone = grid_regret(["zero"], "calibrated")
    assert grid_regret(["neg", "rand"], "calibrated") < 1.1 * alone < grid_regret(["neg", "rand"], "bmc")


def test_regional_finds_the_boundary_and_who_is_right_on_each_side(tmp_path):
    from bayes_shaping.experiments.suite import CASES

    halves = CASES["gridworld q"].half_right()
    result = bayes_shaping.train("gridworld", halves, posterior="regional", runs=5, episodes=60, output=tmp_path)
    for found in bayes_shaping.load(tmp_path).summary["regions"]:
        assert (found["dimension"], found["at"], found["below"], found["above"]) == ("1", 1.5, [1, 0], [0, 1])
    assert result.curves().mean() - 22 < grid_regret(halves, "calibrated", episodes=60) / 2


def test_advice_helps_before_the_first_success():
    from bayes_shaping.experiments.suite import near

    def first_success(experts):
        task = {"name": "maze", "max_steps": 150}
        result = bayes_shaping.train(task, experts, {"epsilon": 0.5}, runs=40, episodes=60)
        return (result.curves("train_return").cumsum(1) == 0).sum(1).mean()

    assert first_success({"toward": near(19, 19), "away": near(0, 0)}) < first_success({"away": near(0, 0)}) / 2


def make_belief(name, experts, **settings):
    task = Task("line", spaces.Discrete(2), spaces.Discrete(2), 0.9, 100)
    posterior = Posterior.named("posterior", {"name": name, **settings})
    return posterior.build(list("abcdefgh"[:experts]), task, np.random.default_rng(0))


def play(posterior_state, values, rewards, gamma=0.9, window=100, terminated=True):
    """One episode, with a row of `values` for each state. Returns the potential of each state after it."""
    values, state = np.array(values, float), np.zeros(1)
    rows, answers = iter(values), np.zeros((1, values.shape[1]))
    vector = SimpleNamespace(answers=answers, given=None, ask=lambda _: np.copyto(answers, next(rows)))
    trajectory, features = (
        make_trajectory(window, 1, values.shape[1], gamma),
        np.zeros((3, len(posterior_state.coefficients))),
    )
    stream = Stream(
        vector,
        posterior_state,
        trajectory,
        [posterior_state],
        make_reward_vector(1),
        *features,
        gamma,
        zero_terminal=True,
        changes=np.zeros(0),
        levels=np.zeros(0),
    )
    buffered = BufferedStream(stream, state, state[:0], state, state[:0])
    buffered.begin()
    for t, reward in enumerate(rewards, 1):
        buffered.step(reward, t == len(rewards) and terminated, t == len(rewards))
    potentials = []
    for row in values[:-1]:
        posterior_state.features(state, row, stream.after)
        potentials.append(posterior_state.coefficients @ stream.after)
    return np.array(potentials)


RISING, PRIZE = np.arange(21.0)[:, None], [0.0] * 19 + [1.0]
CALIBRATING = pytest.mark.parametrize("name", ["calibrated", "regional"])


def test_good_advice_helps_where_most_actions_do_nothing():
    def scores(advice, step_reward):
        curves = doorkey.train(doorkey.DoorKey(step_reward=step_reward), advice, episodes=300, runs=10).curves()
        return curves.mean(), curves[:, -30:].mean()

    experts = doorkey.experts()
    for step_reward in (0.0, -0.01):
        mean_alone, final_alone = scores({}, step_reward)
        for advice in ({"subgoal": experts["subgoal"]}, {"stage": experts["stage"]}, experts):
            mean, final = scores(advice, step_reward)
            assert mean > mean_alone + 0.2 and final >= final_alone


@CALIBRATING
@pytest.mark.parametrize("size", [1e-3, 1.0, 1e3])
@pytest.mark.parametrize("gamma", [0.99, 1.0])
def test_a_sparse_tasks_potential_lies_between_idling_and_a_tenth_of_the_prize(name, size, gamma):
    posterior_state = make_belief(name, 1)
    for _ in range(6):
        potentials = play(posterior_state, 7 * RISING - 500, size * np.array(PRIZE), gamma) / size
    assert posterior_state.report[1, 0] > 0.99 and (np.diff(potentials) > 0).all()
    assert 0 <= potentials[0] < 0.01 and potentials[-1] == pytest.approx(0.1)


@CALIBRATING
def test_advice_is_paused_when_outcomes_stop(name):
    posterior_state, followed = make_belief(name, 1, trial_episodes=4), []
    play(posterior_state, RISING, PRIZE)
    for _ in range(15):
        followed.append(play(posterior_state, RISING, [0.0] * 20, terminated=False).any())
    assert (np.flatnonzero(followed) + 1).tolist() == [1, 2, 3, 4, 7, 14, 15]


@CALIBRATING
def test_only_advice_that_is_followed_or_was_firmly_trusted_has_weight(name):
    def weight_after(good_episodes, bad_episodes):
        posterior_state = make_belief(name, 1)
        for values in [RISING] * good_episodes + [-RISING] * bad_episodes:
            play(posterior_state, values, PRIZE)
        assert posterior_state.coefficients.any() == (good_episodes > bad_episodes)
        return posterior_state.report[0, 0]

    assert weight_after(0, 0) == weight_after(1, 0) == weight_after(10, 40) == 1
    assert weight_after(0, 5) == weight_after(1, 40) == 0


@CALIBRATING
def test_weights_stay_even_until_there_is_evidence(name):
    posterior_state = make_belief(name, 4)
    play(posterior_state, np.ones((2, 4)), [1.0])
    play(posterior_state, np.arange(12).reshape(3, 4), [0.0, 0.0])
    assert posterior_state.report[0].tolist() == [0.25] * 4


@CALIBRATING
def test_a_trial_lasts_for_episodes_and_not_for_windows(name):
    posterior_state = make_belief(name, 1, trial_episodes=2)
    followed = [play(posterior_state, RISING, [0.0] * 20, window=5, terminated=False).any() for _ in range(3)]
    assert followed == [True, True, False]


@pytest.mark.parametrize("window", [100, 3])
def test_fading_falls_in_a_line_over_whole_episodes(window):
    posterior_state = make_belief("fading", 2, prior=[1, 3], episodes=4)
    for left in (0.75, 0.5, 0.25, 0, 0):
        play(posterior_state, np.zeros((11, 2)), [1.0] * 10, window=window)
        assert posterior_state.coefficients == pytest.approx([0.25 * left, 0.75 * left])


@pytest.mark.parametrize("window", [100, 1])
def test_the_bandit_is_discounted_ucb_on_whole_episodes(window):
    posterior_state = make_belief("bandit", 2, exploration=0.5, memory=0.5)
    first = posterior_state.coefficients.argmax()
    order, arms = [first, 1 - first], []
    for rewards in ([1.0, 3.0], [1.0, 0.0], [0.0, 2.0]):
        arms.append(posterior_state.coefficients.argmax())
        play(posterior_state, np.zeros((3, 2)), rewards, window=window)
    # The discounted pulls are 1/4 + 1 and 1/2, the earnings 4/4 + 2 and 1/2, and returns range over 3.
    bonus = 0.5 * 3 * np.sqrt(np.log(2.75) / np.array([1.25, 0.5]))
    assert arms == [*order, first]
    assert posterior_state.bounds[order] == pytest.approx(np.array([2.4, 1.0]) + bonus)
    assert posterior_state.report[0, order] == pytest.approx([5 / 7, 2 / 7])


def test_online_learns_from_n_rewards_and_then_the_pooled_potential():
    values = np.array([[2.0, 0.0], [1.0, 3.0], [4.0, 2.0], [9.0, 9.0]])
    posterior_state = make_belief("online", 2, steps=2)
    play(posterior_state, values, [1.0, 0.0, 2.0], gamma=0.5)
    returns, alpha = [1 + 0.25 * 3, 0.5 * 2, 2.0], [1.0, 1.0]
    for t in (1, 2):  # the first return gives no evidence, because the variance is still 0
        alpha = updated(alpha, stats.norm.pdf(returns[t], values[t], np.std(returns[: t + 1], ddof=1)))
    assert posterior_state.report[1] == pytest.approx(alpha)


def test_weighing_gives_the_z_score_worked_by_hand():
    weighing = make_trials(2, np.random.default_rng(0), True, 0.5)
    for rewards, followed in (([0.0], [1, 1]), ([2.0, 4.0], [1, 1]), ([0.5], [0, 1])):
        weighing.followed[:], weighing.chances[:], weighing.doses[:] = followed, [0.5, 0.8], 1.0
        for reward in rewards:
            weighing.note_reward(reward)
        weighing.end_episode()
    # The outcomes are 0, 10 and 1, so the surprises are 10 and −1, with running variances of 20 and 16.2.
    effects = np.array([0.98 * 10 / 20**0.5, -1 / 16.2**0.5])
    z = np.array([[1, -1], [0.5, 0.5]]) @ effects / np.linalg.norm(effects)
    gains = np.array([stats.norm(mean).expect(lb=0) for mean in z])
    assert weighing.report[1] == pytest.approx(stats.norm.cdf(z))
    assert weighing.report[0] == pytest.approx(gains / gains.sum())


@pytest.mark.parametrize(("effects", "weight"), [([-2.0] * 60, 0), ([2.0] * 60, 1), ([2.0] * 60 + [None] * 20, 1)])
def test_a_lone_adviser_on_actions_has_weight_only_if_it_helps(effects, weight):
    rng = np.random.default_rng(0)
    weighing = make_trials(1, rng, True, 0.9)
    for effect in effects:
        if effect is None:  # its steering has faded
            weighing.settle(0, False)
        else:
            weighing.toss(0, 1.0)
        weighing.note_reward((effect or 0.0) * weighing.followed[0] + 0.3 * rng.normal())
        weighing.end_episode()
    assert weighing.report[0, 0] == weight


def test_good_advice_is_still_no_worse_after_1500_episodes_of_doorkey():
    def final(advice, **learner):
        return doorkey.train(doorkey.DoorKey(), advice, learner, episodes=1500, runs=20).curves()[:, -30:].mean()

    subgoal = {"subgoal": doorkey.experts()["subgoal"]}
    assert final(subgoal) >= final({}) > 0.9 > final(subgoal, lr_endings=None)


def test_the_one_good_expert_in_a_crowd_is_found():
    waves = {f"wave{i}": CASES["open room"].wave(i, 1000) for i in range(119)}
    result = bayes_shaping.train("maze", waves | {"good": CASES["open room"].good}, episodes=300, runs=3)
    assert result.weights["good"] > 0.5 and result.curves()[:, -20:].mean() < 45


def test_advice_that_helped_and_was_outgrown_stays_ahead_of_its_negation():
    # Late in these runs the cart drifts off with the pole upright, so recent returns rise a little with the tilt.
    experts = {"upright": lambda seen: -abs(seen[2]), "tilted": lambda seen: 100 * abs(seen[2])}
    result = bayes_shaping.train("CartPole-v1", experts, "dqn", episodes=100, runs=4, threads=1)
    assert (result.episodes.groupby("seed").last().scale_upright == 0).any()
    assert result.weights == {"upright": 1, "tilted": 0}
    assert result.trust["upright"] > 0.5 and result.trust["tilted"] < 0.2
