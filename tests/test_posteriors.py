from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, stats

import bayes_shaping
from bayes_shaping.posteriors.base import Posterior, make_trajectory
from bayes_shaping.posteriors.bmc import posterior_update
from bayes_shaping.posteriors.regression import SLAB, bayes_factor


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
    belief = Posterior.named("posterior", {"name": name, **settings}).build(
        list("abcdefgh"[:experts]), None, np.random.default_rng(0)
    )
    for episode_values, episode_rewards in zip(values, rewards, strict=True):
        trajectory = make_trajectory(len(episode_rewards), 0, experts, 0.9)
        belief.features(np.zeros(0), episode_values[0], np.zeros(len(belief.coefficients)))
        for row, reward in zip(episode_values, episode_rewards, strict=True):
            trajectory.visit(np.zeros(0), row)
            trajectory.pay(reward)
        trajectory.close(True, True)
        with np.errstate(all="ignore"):
            belief.update(trajectory)
    return belief


@pytest.mark.parametrize("name", ["bmc", "online", "bma", "calibrated", "bandit"])
@given(
    values=arrays(float, (3, 5, 4), elements=st.floats(-1e300, 1e300)),
    rewards=arrays(float, (3, 5), elements=st.floats(-1e100, 1e100)),
)
def test_any_evidence_leaves_finite_weights_that_sum_to_one(name, values, rewards):
    belief = belief_after(name, values, rewards)
    assert np.isfinite(belief.report).all() and np.isfinite(belief.coefficients).all()
    assert belief.report[0].sum() == pytest.approx(1)
    if name in ("bmc", "online"):
        assert (belief.report[1] > 0).all()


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


def test_outgrown_advice_keeps_its_weight():
    experts = {"upright": lambda obs: -abs(obs[2]), "tilted": lambda obs: abs(obs[2])}
    result = bayes_shaping.train("CartPole-v1", experts, "dqn", episodes=200, runs=3)
    assert (result.curves("scale_upright")[:, -1] == 0).any() and result.weights["upright"] > 0.99
