import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import bayes_shaping
from bayes_shaping.api import make_job
from bayes_shaping.checking.invariance import Solved
from bayes_shaping.compiler.cache import compile_for
from bayes_shaping.domains.platformer import game, level
from bayes_shaping.experiments.suite import CASES
from bayes_shaping.experiments.teachers import is_sensible
from bayes_shaping.experts.base import Problem
from bayes_shaping.experts.paper import NET_FILE, Net, Opt


def opened(domain, protocol="safe", **settings):
    job = make_job(domain, protocol=protocol, **settings)
    return Problem(job.domain, job.domain.open(job.protocol), job.protocol)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", [name for name in gym.registry if name.startswith("bayes_shaping/")])
def test_gymnasiums_checker(name, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    check_env(gym.make(name).unwrapped)
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    assert env.spec.max_episode_steps == env.unwrapped.domain.max_steps and len(np.unique(env.render())) > 3


def _step(environment, action):
    return environment.step(action)


@pytest.mark.parametrize(("ours", "theirs"), [("cartpole", "CartPole-v1"), ("mountaincar", "MountainCar-v0")])
def test_the_compiled_task_matches_gymnasiums_step_for_step(ours, theirs):
    environment, env, rng, ends = (
        opened(ours).task.make_environment(5),
        gym.make(theirs).unwrapped,
        np.random.default_rng(0),
        0,
    )
    step = compile_for(_step, environment, 0)
    observation, _ = env.reset(seed=5)
    environment.reset()
    for _ in range(3000):
        assert environment.observation == pytest.approx(observation, abs=1e-6)
        action = int(
            rng.integers(env.action_space.n) if rng.random() < 0.3 else (env.action_space.n - 1) * (observation[1] > 0)
        )
        observation, reward, terminated, _, _ = env.step(action)
        assert step(environment, action)[:2] == (reward, terminated)
        if terminated:
            observation, ends = env.reset()[0], ends + 1
            environment.reset()
    assert ends > 5


@pytest.mark.parametrize(("protocol", "last"), [("safe", (1.0, False)), ("paper", (0.0, True))])
def test_cartpoles_time_limit(protocol, last):
    environment = opened("cartpole", protocol, max_steps=2).task.make_environment(0)
    environment.reset()
    assert [environment.step(action)[:2] for action in (0, 1)] == [(1.0, False), last]


def test_the_gridworld_charges_for_walls_and_for_flags_out_of_turn():
    env = gym.make("bayes_shaping/Gridworld-v0")
    env.reset()
    assert [env.step(action)[1] for action in (0, 1, 2)] == [-2, -2, -1]


def test_opt_is_the_optimal_value_along_the_best_route():
    problem = opened("gridworld")
    solved, opt = Solved.of(problem.task), Opt().build(problem)
    values = dict(zip(map(tuple, solved.states), solved.q.max(1), strict=True))
    route = list(
        problem.task.roll(
            lambda environment: solved.q[list(values).index(tuple(environment.observation))].argmax(), episodes=1
        )
    )
    assert (route[-1].step, route[-1].score, values[4, 0, 0]) == (22, -22, -22)
    assert all(
        values[tuple(state)] <= opt.value(state) <= values[tuple(state)] + 1 for state in solved.states[solved.live]
    )


@pytest.mark.parametrize(
    ("task", "case"), [("Taxi-v4", "taxi"), ("FrozenLake8x8-v1", "frozen lake"), ("CliffWalking-v1", "cliff")]
)
def test_the_benchmarks_perfect_scores_are_optimal(task, case):
    task = opened(task).task
    (_, _, start), mdp, values = task.transitions, Solved.of(task).mdp, np.zeros(task.observation_space.n)
    for _ in range(task.max_steps):
        values = (mdp.probability * (mdp.reward + values[mdp.successor] * ~mdp.terminated)).sum(-1).max(1)
    assert start @ values == pytest.approx(CASES[case].perfect, abs=0.001)


def test_the_net_expert_is_the_larger_output_of_the_authors_network():
    stored, net = json.loads(NET_FILE.read_text()), Net().build(opened("cartpole"))
    for state in np.random.default_rng(0).normal(0, 0.3, (20, 4)):
        outputs = state
        for layer in stored["layers"]:
            before = outputs @ np.array(layer["weights"]) + layer["bias"]
            outputs = np.maximum(before, stored["leak"] * before)
        assert net.value(state) == pytest.approx(before.max(), rel=1e-4)


def test_levels_follow_the_seed_and_a_simple_script_can_finish_them():
    task = opened("platformer").task
    ends = [
        m
        for m in task.roll(lambda environment: 9 if is_sensible(environment.observation, 9) else 11, episodes=30)
        if m.action is None
    ]
    assert 15 < sum(end.score > 1000 for end in ends) < 30
    environments = [task.make_environment(seed) for seed in (1, 1, 2)]
    for environment in environments:
        environment.reset()
    assert np.array_equal(environments[0].cells, environments[1].cells) and not np.array_equal(
        environments[0].cells, environments[2].cells
    )
    assert all(task.observation_space.contains(seen.astype(int)) for seen in task.random_observations)


@pytest.mark.parametrize(
    ("kind", "height", "shielded", "expected"),
    [
        (level.BLOB, 0.7, False, (10, False)),
        (level.SPIKY, 0.7, False, (-512, True)),
        (level.BLOB, 0, True, (-42, False)),
        (level.BLOB, 0, False, (-512, True)),
    ],
)
def test_meeting_an_enemy(kind, height, shielded, expected):
    environment = opened("platformer").task.make_environment(0)
    environment.reset()
    environment.hero.y, environment.hero.shielded = environment.hero.y + height, shielded
    environment.enemies[0] = environment.hero.x, level.FLOOR, 0, kind, 0
    assert environment.step(4)[:2] == expected
    assert environment.observation[game.SHIELDED] == 0


def test_the_game_is_learned_without_advice_and_sooner_with_a_simulated_teacher():
    alone = bayes_shaping.train("platformer", runs=20, episodes=800, seed=5000).curves("train_return")
    assert alone[:, -100:].mean() > alone[:, :20].mean() + 200
    untaught, taught = (bayes_shaping.train("platformer", e, runs=150, episodes=20, seed=5000) for e in ([], "skilled"))
    assert taught.curves("train_return").mean() > untaught.curves("train_return").mean() + 150


def test_watch_says_how_to_name_a_task_made_in_python(cli, tmp_path, monkeypatch):
    def make():
        return gym.make("CartPole-v1")

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    bayes_shaping.train(make, episodes=1).agent.save(tmp_path / "agent.npz")
    watch = "watch", "agent.npz", "--gif=agent.gif", "--frames=2"
    assert "domain.id=tasks.py:make" in cli(*watch, fails=True)
    (tmp_path / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')")
    assert "Wrote" in cli(*watch, "domain.id=mine.py:make")
