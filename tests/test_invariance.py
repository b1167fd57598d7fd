"""No kind of advice, in its default form, changes the optimal policy."""

import numpy as np
import pytest
import tasks

import bayes_shaping
from bayes_shaping.checking.invariance import shaping_bonus
from bayes_shaping.checking.mdp import Mdp, changed_states
from bayes_shaping.experiments.dpba import talk
from bayes_shaping.experiments.horizon import bound, loss, planned_policy


def test_value_iteration_gives_the_closed_form():
    loop = Mdp(
        np.ones((1, 2, 1)), np.zeros((1, 2, 1), int), np.array([[[1.0], [3.0]]]), np.array([[[False], [True]]]), 0.9
    )
    assert loop.solve() == pytest.approx(np.array([[10, 3]]))


def test_shaping_keeps_the_optimal_actions_of_1000_mdps_and_a_plain_bonus_does_not():
    rng, by_shaping, by_bonus = np.random.default_rng(0), 0, 0
    for _ in range(1000):
        mdp = tasks.random_mdp(rng, rng.integers(3, 9), rng.integers(2, 5), rng.uniform(0.3, 0.95))
        potential, q = rng.normal(0, 10, len(mdp.reward)), mdp.solve()
        by_shaping += changed_states(q, mdp.paying(mdp.reward + shaping_bonus(mdp, potential)).solve()).any()
        by_bonus += changed_states(q, mdp.paying(mdp.reward + potential[mdp.successor]).solve()).any()
    assert by_shaping == 0 and by_bonus > 700


def test_a_shorter_horizon_stays_within_its_bound():
    rng, shares = np.random.default_rng(1), []
    for _ in range(200):
        mdp, shorter, error = tasks.random_mdp(rng, gamma=0.7), rng.uniform(0, 0.6), rng.uniform(0.1, 2)
        potential = mdp.solve().max(1) + error * rng.choice([-1, 1], 6)
        shares.append(loss(mdp, planned_policy(mdp, potential, shorter)) / bound(0.7, shorter, error))
    assert 0.05 < max(shares) <= 1


def clear_mdps(count):
    """Random MDPs in which every state is often visited, and its best action is clear."""
    rng = np.random.default_rng(2)
    while count:
        mdp = tasks.random_mdp(rng, 4, 2, 0.7)
        if np.ptp(mdp.solve()[:-1], axis=1).min() > 0.5 and mdp.probability[:-1].mean((0, 1)).min() > 0.15:
            count -= 1
            yield mdp, mdp.solve()[:-1].argmax(1).tolist()


def train_on(mdp, expert, learner, posterior=None):
    settings = {"name": learner, "epsilon_min": 0.1, "lr": 0.2, "lr_min": 0.005}
    task, experts = tasks.as_task(mdp), {"hostile": expert}
    return bayes_shaping.train(
        task, experts, settings, posterior=posterior, gamma=mdp.gamma, episodes=4000, max_steps=20
    )


@pytest.mark.parametrize(
    "kind",
    [
        "function",
        "advice",
        "pies",
        "potential",
        "look_ahead",
        "initial",
        "similarity",
        "hat",
        "sis",
        "dis",
        "agent",
        "mapped agent",
        "presses",
        "reward",
    ],
)
def test_hostile_advice_ends_at_the_optimal_actions(kind, tmp_path):
    for mdp, best in clear_mdps(3):

        def worst(state, action, best=best):
            return 5.0 * (action != best[state])

        demos = tmp_path / "demos.csv"
        demos.write_text("episode,obs_0,action\n" + "".join(f"0,{state},{1 - best[state]}\n" for state in range(3)))
        presses = tmp_path / "presses.jsonl"
        lines = [
            f'{{"step": {step}, "value": {(-1) ** (step // 3)}, "nearest": 0, "farthest": 1}}\n' for step in range(5000)
        ]
        presses.write_text('{"format_version": 1, "half_life": 15}\n' + "".join(lines))
        opposite = bayes_shaping.train(
            tasks.as_task(mdp.paying(-mdp.reward)), gamma=0.7, episodes=200, max_steps=20
        ).agent
        expert = {
            "function": lambda state: [50.0, -20.0, 7.0, 99.0][state],
            "advice": {"advice": worst},
            "potential": {"potential": worst},
            "agent": opposite,
            "mapped agent": {"agent": opposite, "action_map": lambda action: action},
            "presses": {"presses": presses},
            **{form: {"advice": worst, "form": form} for form in ("pies", "look_ahead", "initial", "reward")},
            **{method: {"demonstrations": demos, "method": method} for method in ("similarity", "hat", "sis", "dis")},
        }[kind]
        # The default posterior would drop a hostile potential, and then nothing would be tested.
        is_potential = kind in ("function", "agent")
        result = train_on(mdp, expert, "sarsa" if kind.startswith("look") else "q", "uniform" if is_potential else None)
        if is_potential:
            assert (result.curves("weight_hostile") == 1).all()
            assert (result.curves("shaped_return") != result.curves("train_return")).mean() > 0.99
        found = [result.agent.act(state) for state in range(3)]
        assert (found == best) == (kind != "reward")  # advice added to the reward is the control


def test_bad_advice_traps_dpba_and_not_the_default_within_500_episodes():
    def last_steps(form):
        trap = {
            "name": "maze",
            "size": 2,
            "start": [1, 0],
            "goal": [0, 1],
            "fences": [[1, 1, 1]],
            "gamma": 0.3,
            "max_steps": 100,
        }
        advice = {"bad": talk("Moves", at=[[1, 0, 2], [1, 1, 0], [0, 0, 3]], form=form)}
        learner = {"name": "sarsa", "lr": 0.05, "lr_decay": 1, "epsilon": 0.1, "epsilon_decay": 1}
        return bayes_shaping.train(trap, advice, learner, episodes=500, runs=20).curves()[:, -1]

    assert (last_steps(None) == 2).all() and (last_steps("pies") == 2).all()
    assert (last_steps("dpba") == 100).mean() > 0.7
