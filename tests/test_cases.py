"""Small tasks with known answers, each from a fault that people have met in other libraries."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import tasks
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import bayes_shaping
from bayes_shaping import ExpertError, InputError, ShapedReward, VectorShapedReward


def second_exit(state):
    return 10.0 * (state == 2)


@pytest.mark.parametrize(("protocol", "exit"), [("safe", 0), ("paper", 1)])
def test_terminal_potential(protocol, exit):
    result = bayes_shaping.train(
        tasks.two_exits(), {"e": second_exit}, posterior="uniform", protocol=protocol, episodes=200
    )
    assert result.agent.act(0) == exit


def test_terminal_potential_in_the_wrapper():
    env = ShapedReward(tasks.two_exits(), {"e": second_exit}, gamma=0.9, posterior="uniform")
    assert [(env.reset(), env.step(action))[1][1] for action in (0, 1)] == [1, 0]


@pytest.mark.parametrize(("potential", "q"), [(0.0, 10), (5.0, 5)])
@pytest.mark.parametrize(
    "learner", ["q", "sarsa", "q_lambda", "nstep", {"name": "dqn", "warm_up": 0, "target_every": 5, "hidden": [8]}]
)
def test_time_limit(learner, potential, q):
    result = bayes_shaping.train(
        tasks.for_ever(),
        {"e": lambda _: potential},
        learner,
        posterior="uniform",
        gamma=0.9,
        max_steps=1,
        episodes=3000,
    )
    assert result.agent.action_values(0) == pytest.approx([q], abs=0.02)
    assert result.agent.value(0) == pytest.approx(10, abs=0.02)


def test_time_limit_in_the_wrapper():
    env = ShapedReward(gym.wrappers.TimeLimit(tasks.for_ever(), 1), {"e": lambda _: 5}, gamma=0.9, posterior="uniform")
    env.reset()
    assert env.step(0)[1:4] == (0.5, False, True)


@pytest.mark.parametrize("extra", [[], ["learner.gamma=0.5"]])
def test_two_discounts(cli, extra):
    cli(
        "train",
        "expert=zero",
        "expert.zero.offset=10",
        "domain.gamma=0.9",
        "domain.max_steps=15",
        "episodes=3",
        "logger=none",
        "hydra.run.dir=out",
        *extra,
    )
    table = pd.read_csv("out/episodes.csv")
    assert (table.shaped_return - table.train_return).tolist() == pytest.approx([-15] * 3)


@pytest.mark.parametrize("mode", list(AutoresetMode))
@pytest.mark.parametrize("posterior", ["uniform", "bmc"])
def test_automatic_reset(mode, posterior):
    """Each copy's rewards are those of its own steps, under the weights that it had at its own reset."""
    experts, rng, copies = (
        {"angle": lambda o: -20 * abs(o[2]), "ten": lambda o: 10 + o[0]},
        np.random.default_rng(0),
        range(3),
    )
    vector = VectorShapedReward(
        SyncVectorEnv([lambda: gym.make("CartPole-v1", max_episode_steps=14)] * 3, autoreset_mode=mode),
        experts,
        0.9,
        posterior,
    )
    separate = [gym.make("CartPole-v1", max_episode_steps=14) for _ in copies]
    vector.reset(seed=0)
    states, held = [separate[i].reset(seed=i)[0] for i in copies], [vector.weights] * 3
    waiting, transitions, evidence = [False] * 3, [0] * 3, 0

    def potential(i, observation):
        return sum(held[i][name] * float(expert(observation)) for name, expert in experts.items())

    for _ in range(150):
        actions = rng.integers(2, size=3)
        _, rewards, terminated, truncated, _ = vector.step(actions)
        if mode == AutoresetMode.DISABLED and (terminated | truncated).any():
            vector.reset(options={"reset_mask": terminated | truncated})
        for i in copies:
            if waiting[i]:
                assert rewards[i] == 0
                states[i], held[i], waiting[i] = separate[i].reset()[0], vector.weights, False
                continue
            after, reward, fell, cut, _ = separate[i].step(actions[i])
            assert rewards[i] == pytest.approx(
                reward + 0.9 * potential(i, after) * (not fell) - potential(i, states[i])
            )
            states[i], transitions[i] = after, transitions[i] + 1
            if fell or cut:
                evidence, transitions[i], waiting[i] = (evidence + transitions[i], 0, mode == AutoresetMode.NEXT_STEP)
                if not waiting[i]:
                    states[i], held[i] = separate[i].reset()[0], vector.weights
    if posterior == "bmc":
        assert vector.shaper.posterior_state.evidence.samples == evidence and vector.weights["ten"] != 0.5


@pytest.mark.parametrize("learner", ["q", "dqn"])
def test_composite_observations(learner):
    seen = []
    bayes_shaping.train("Blackjack-v1", {"e": lambda hand: seen.append(hand) or hand[0]}, learner, episodes=20)
    ShapedReward(gym.make("Blackjack-v1"), {"e": lambda hand: seen.append(hand) or 0}, 1.0).reset()
    assert len(seen) > 20 and all(type(hand) is tuple and len(hand) == 3 for hand in seen)


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max, 1000.0])
def test_enormous_bounds_still_tell_states_apart(bound):
    task = tasks.Sampled(spaces.Box(-bound, bound, (1,)), sample=lambda rng: rng.uniform(-1, 1, 1).astype(np.float32))
    assert np.isfinite(bayes_shaping.train(task, episodes=300).agent.arrays["potential"]).sum() == 12


def test_enormous_bounds_that_cannot_be_guessed_name_the_dimension_and_the_key():
    task = tasks.Sampled(spaces.Box(-np.inf, np.inf, (2,)), sample=lambda rng: np.float32([rng.random(), 0]))
    with pytest.raises(InputError, match=r"Dimension 1 .* learner\.bounds"):
        bayes_shaping.train(task, episodes=1)
    assert bayes_shaping.train(task, learner={"bounds": [None, [-1, 1]]}, episodes=1).summary["complete"]


@pytest.mark.parametrize(("value", "cell"), [(1.001, 3), (-1e30, 0), (np.inf, 3)])
def test_outside_the_box(value, cell):
    task = tasks.Sampled(spaces.Box(0, 1, (1,)), sample=lambda rng: np.float32([value]))
    potential = bayes_shaping.train(task, learner={"bins": 4, "bounds": [[0, 1]]}, episodes=5).agent.arrays["potential"]
    assert np.flatnonzero(np.isfinite(potential)).tolist() == [cell]


class Alternating(tasks.Table):
    """The first training episode is in state 0, which pays nothing. The second is in state 1, which pays."""

    resets = 0

    def reset(self, **options):
        super().reset(**options)
        self.state, self.resets = int(self.resets >= 2), self.resets + 1
        return self.state, {}


@pytest.mark.parametrize("learner", ["q_lambda", "sarsa_lambda", "nstep"])
def test_leftovers(learner):
    task = Alternating([[[(1.0, 0, 0.0, False)]], [[(1.0, 1, 1.0, False)]]])
    q = bayes_shaping.train(task, learner=learner, max_steps=2, episodes=2).agent.arrays["q"]
    assert q[0, 0] == 0 and q[1, 0] > 0


def test_ties():
    diamond = tasks.certain(
        [[(1, 0.1, False), (2, 0.3, False)], [(3, 0.3, True)] * 2, [(3, 0.1, True)] * 2, [(3, 0, True)] * 2]
    )
    report = bayes_shaping.check(
        diamond, {"e": lambda s: [0.7, 1e3 / 3, -0.1, 5][s]}, gamma=1.0, bonus=lambda s, a: 1e-3 * a
    )
    assert not report.bonuses["e, as a potential"].changes_policy
    assert report.bonuses["bonus"].changes_policy  # it breaks the tie, and so changes the set


def test_reward_loop():
    found = bayes_shaping.check(
        tasks.corridor(step=-0.1), bonus=lambda state, action, after: 0.5 * (after > state)
    ).bonuses["bonus"]
    assert found.changes_policy and sorted(action for _, action in found.loop) == [0, 1]
    assert (found.loop_bonus, found.loop_reward) == pytest.approx((0.5, -0.2))
    assert "pays +0.3 a lap" in str(found)


@pytest.mark.parametrize(
    "answer", [lambda: 1 / 0, lambda: np.nan, lambda: -np.inf, lambda: None, lambda: np.ones(2), lambda: "1"]
)
def test_broken_expert(answer):
    experts = {"fine": lambda state: 0, "faulty": lambda state: answer() if state == 36 else 0}
    with pytest.raises(ExpertError, match=r"'faulty'.*observation 36"):
        bayes_shaping.train("CliffWalking-v1", experts, episodes=1)
    with pytest.raises(ExpertError, match=r"'faulty'.*observation 36"):
        ShapedReward(gym.make("CliffWalking-v1"), experts, 0.9).reset()
    report = bayes_shaping.check("CliffWalking-v1", experts, steps=100)
    assert not report.ok and report.experts["fine"].bad == 0 < report.experts["faulty"].bad


def test_a_broken_expert_leaves_the_finished_runs_on_disk(cli, tmp_path):
    (tmp_path / "hints.py").write_text("left = iter(range(50))\ndef tiring(observation):\n    return next(left)\n")
    message = cli(
        "train",
        "domain=cartpole",
        "domain.max_steps=5",
        "episodes=4",
        "runs=5",
        "threads=1",
        "+expert.t.function=hints.py:tiring",
        "hydra.run.dir=out",
        fails=True,
    )
    assert "'t' raised StopIteration" in message and "observation" in message
    result = bayes_shaping.load("out")
    assert not result.summary["complete"] and result.episodes.seed.unique().tolist() == [0, 1]


@pytest.mark.parametrize("posterior", ["bmc", "online", "bma", "uniform", "calibrated", "regional"])
@pytest.mark.parametrize(
    "experts",
    [
        {"huge": lambda s: 1e12, "fine": lambda s: s},
        {"one": lambda s: s},
        {f"e{i}": lambda s, i=i: s * i for i in range(1000)},
    ],
)
def test_extreme_evidence(posterior, experts):
    for task in (tasks.corridor(), tasks.certain([[(0, 0.0, False)]])):
        env = ShapedReward(gym.wrappers.TimeLimit(task, 6), experts, 0.9, posterior)
        for _ in range(3):
            env.reset()
            while not any((step := env.step(task.action_space.n - 1))[2:4]):
                assert np.isfinite(step[1])
        assert round(sum(env.weights.values()), 9) in ((0, 1) if posterior in ("calibrated", "regional") else (1,))
        if posterior in ("bmc", "calibrated"):
            table = bayes_shaping.train(task, experts, posterior=posterior, max_steps=6, episodes=5).episodes
            totals = set(table.filter(like="weight_").sum(axis=1).round(9))
            assert np.isfinite(table).all(axis=None) and totals <= ({1} if posterior == "bmc" else {0, 1})


@pytest.mark.parametrize("task", ["gridworld", "Taxi-v4", "Blackjack-v1"])
def test_seed_zero(task):
    first, again, other = (bayes_shaping.train(task, seed=seed, episodes=30).episodes for seed in (0, 0, 1))
    assert first.equals(again) and not first.train_return.equals(other.train_return)
