import subprocess
import sys

import gymnasium as gym
import numpy as np
import plain
import pytest
import tasks
from gymnasium import spaces

import bayes_shaping
from bayes_shaping import InputError, train
from bayes_shaping.experiments.dpba import talk


@pytest.mark.parametrize(("learner", "settings"), [("q", {}), ("sarsa", {"lr": 0.36, "sarsa": True})])
def test_the_compiled_loop_gives_the_numbers_of_a_plain_one(learner, settings):
    result, expected = (train("gridworld", learner=learner, seed=3, episodes=60), plain.gridworld(3, 60, **settings))
    assert result.episodes.test_steps.tolist() == expected[:, 0].tolist()
    assert result.episodes.filter(like="weight_").to_numpy() == pytest.approx(expected[:, 1:], abs=1e-9)


def test_the_papers_first_curve():
    result = train("gridworld", protocol="paper", runs=100)
    assert result.curves().mean() == pytest.approx(27.1, rel=0.04)
    assert result.weights["opt"] == pytest.approx(0.93, abs=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {"task": "gridworld", "protocol": "paper"},
        {"task": "gridworld", "posterior": "calibrated"},
        {"task": "cartpole"},
        {"task": "cartpole", "learner": {"name": "dqn", "batches_after_episode": 5}},
        {"task": {"name": "maze", "size": 4, "goal": [3, 3]}, "experts": {"a": talk("Moves", anywhere=[2])}},
    ],
)
def test_compiled_and_uncompiled_runs_agree(settings):
    compiled, plain_python = (train(**settings, episodes=8, compiled=flag).episodes for flag in (True, False))
    assert compiled.to_numpy() == pytest.approx(plain_python.to_numpy(), rel=1e-12)


@pytest.mark.parametrize("learner", ["q", "dqn"])
def test_a_run_depends_on_its_seed_alone(learner):
    many = train("cartpole", learner=learner, seed=3, runs=6, threads=4, episodes=30).episodes
    assert many.equals(train("cartpole", learner=learner, seed=3, runs=6, threads=1, episodes=30).episodes)
    assert (
        many[many.seed == 7]
        .reset_index(drop=True)
        .equals(train("cartpole", learner=learner, seed=7, episodes=30).episodes)
    )


def test_a_run_that_stops_early_has_no_more_rows_and_its_curve_stays():
    result = train("cartpole", "guess", runs=3)
    lengths = result.episodes.groupby("seed").size()
    assert lengths.max() < 300 and (result.curves()[:, lengths.max() - 5 :] == 500).all()


def test_reweighting_gives_the_table_that_the_last_weights_would_have_learned():
    # With every action random and SARSA's target, the transitions do not depend on the weights.
    settings = {"learner": {"name": "sarsa", "epsilon_decay": 1.0}, "episodes": 5}
    learned = train("gridworld", ["opt", "good"], **settings)
    fixed = train("gridworld", ["opt", "good"], posterior={"name": "uniform", "prior": learned.weights}, **settings)
    stale = train("gridworld", ["opt", "good"], protocol={"name": "safe", "reweight": False}, **settings)
    assert learned.agent.arrays["q"] == pytest.approx(fixed.agent.arrays["q"])
    assert stale.agent.arrays["q"] != pytest.approx(fixed.agent.arrays["q"])


@pytest.mark.parametrize(
    ("posterior", "protocol", "telescopes"), [("bmc", "safe", True), ("online", "safe", True), ("bmc", "paper", False)]
)
def test_shaping_telescopes_even_with_a_noisy_expert(posterior, protocol, telescopes):
    noise = {"_target_": "bayes_shaping.experts.uninformed.Rand", "limit": 1.0}
    choice = {"name": "online", "steps": 3} if posterior == "online" else posterior
    table = train(
        "gridworld", {"a": noise, "b": noise}, posterior=choice, protocol=protocol, episodes=10, compiled=False
    ).episodes
    assert ((table.shaped_return - table.train_return).abs().max() <= 2) == telescopes


def test_shaping_equals_starting_from_the_potential():
    from bayes_shaping.experiments.suite import near

    def values(initial):
        task, learner = (
            {"name": "maze", "size": 4, "goal": [3, 3]},
            {"name": "sarsa", "epsilon_min": 1.0, "ties": "first"},
        )
        agent = train(
            task, {"e": near(1, 3, initial=initial)}, learner, posterior="uniform", episodes=20, compiled=False
        ).agent
        return np.array([agent.action_values(cell) for cell in list(np.ndindex(4, 4))[:-1]])

    potential = np.array([-abs(row - 1) - abs(column - 3) for row, column in list(np.ndindex(4, 4))[:-1]])
    assert values(False) + potential[:, None] == pytest.approx(values(True))
    assert values(False) != pytest.approx(values(True))


@pytest.mark.parametrize(
    ("learner", "expected"),
    [
        ({"name": "q"}, [0, 0, 0.5]),
        ({"name": "sarsa_lambda", "trace_decay": 0.5}, [0.5 * 0.45**2, 0.5 * 0.45, 0.5]),
        ({"name": "q_lambda", "trace_decay": 0.5}, [0.5 * 0.45**2, 0.5 * 0.45, 0.5]),
        ({"name": "nstep", "steps": 2}, [0, 0.5 * 0.9, 0.5]),
    ],
)
def test_one_episode_on_a_chain(learner, expected):
    chain = tasks.certain([[(1, 0.0, False)], [(2, 0.0, False)], [(3, 1.0, True)], [(3, 0.0, True)]])
    q = train(chain, learner={**learner, "lr": 0.5}, gamma=0.9, episodes=1).agent.arrays["q"]
    assert q[:3, 0] == pytest.approx(expected)


@pytest.mark.parametrize(("learner", "value"), [("q_lambda", 0.9), ("sarsa_lambda", 0.0)])
def test_watkins_learns_the_greedy_value_under_a_random_policy_and_sarsa_does_not(learner, value):
    fork = tasks.certain([[(1, 0.0, False)] * 2, [(2, 1.0, True), (2, -1.0, True)], [(2, 0.0, True)] * 2])
    agent = train(fork, learner={"name": learner, "epsilon_min": 1.0, "lr_min": 0.002}, gamma=0.9, episodes=4000).agent
    assert agent.value(0) == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize("name", ["Taxi-v4", "FrozenLake8x8-v1", "CliffWalkingSlippery-v1"])
def test_a_transition_table_gives_the_results_of_the_environment_itself(name):
    experts = {"e": lambda state: state % 7}
    hosted = train(lambda: gym.Wrapper(gym.make(name)), experts, episodes=15, runs=2, max_steps=100)
    assert hosted.episodes.equals(train(name, experts, episodes=15, runs=2, max_steps=100).episodes)


def test_a_wrapper_that_changes_rewards_is_not_bypassed():
    env = gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), lambda reward: 7.0)
    assert train(env, episodes=1, max_steps=3).episodes.train_return[0] == 21


def test_an_expert_that_changes_its_mind_is_asked_at_every_visit():
    calls = []
    result = train("CliffWalking-v1", {"e": lambda state: calls.append(state) or len(calls)}, episodes=5, max_steps=20)
    assert len(calls) == (result.episodes.train_steps + 1).sum()


@pytest.mark.parametrize("learner", ["q", "sarsa"])
@pytest.mark.parametrize(
    ("name", "least"), [("Taxi-v4", 7), ("CliffWalking-v1", -17), ("FrozenLake8x8-v1", 0.75), ("Blackjack-v1", -0.13)]
)
def test_the_defaults_learn(name, least, learner):
    assert train(name, learner=learner, runs=2).curves()[:, -2000:].mean() >= least


SPACES = [
    spaces.Discrete(3, start=-1),
    spaces.Box(0, 255, (2, 1), np.uint8),
    spaces.Box(-1, 1, ()),
    spaces.MultiBinary(3),
    spaces.MultiDiscrete([[2, 3], [1, 2]]),
    spaces.Dict({"z": spaces.Discrete(2), "a": spaces.Tuple([spaces.Box(-1, 1, (1,)), spaces.MultiBinary(1)])}),
    spaces.Text(2, charset="ab"),
    spaces.OneOf([spaces.Discrete(2), spaces.Box(0, 1, (1,))]),
]


@pytest.mark.parametrize("space", SPACES, ids=str)
@pytest.mark.parametrize("learner", ["q", {"name": "dqn", "warm_up": 0, "batch": 8}])
def test_every_fixed_size_space_works(space, learner):
    seen = []
    result = train(tasks.Sampled(space), {"e": lambda o: seen.append(o) or 0.0}, learner, episodes=400, gamma=0.5)
    assert all(space.contains(observation) for observation in seen[:50])
    if isinstance(space, spaces.Text | spaces.OneOf):
        seen = [spaces.flatten(space, observation) for observation in seen]
    assert np.mean([result.agent.act(observation) for observation in seen[:50]]) > 0.8


@pytest.mark.parametrize(
    "actions", [spaces.Discrete(3, start=5), spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2)], ids=str
)
def test_the_task_gets_its_own_actions(actions):
    task = tasks.Sampled(spaces.Discrete(1), actions)
    train(task, episodes=100)
    assert len(set(map(str, task.taken))) == {"D": 3, "MultiD": 6, "MultiB": 4}[str(actions)[:6].removesuffix("iscre")]


@pytest.mark.parametrize(
    ("task", "advice"),
    [
        ("Pendulum-v1", "learner=ppo"),
        (tasks.Sampled(spaces.Box(0, 1, (12,))), "learner=dqn"),
        (tasks.Sampled(spaces.Box(0, 255, (84, 84), np.uint8)), "learner=dqn"),
        (tasks.Sampled(spaces.Sequence(spaces.Discrete(2))), "TransformObservation"),
        ("Taxy-v4", "Taxi"),
    ],
)
def test_a_task_that_cannot_be_learned_says_what_to_use(task, advice):
    with pytest.raises(InputError, match=advice):
        train(task)


def test_a_task_with_no_time_limit_ends():
    with pytest.warns(UserWarning, match="2 episodes were cut at 1,000 steps"):
        assert train(tasks.for_ever(), episodes=1).episodes.test_steps[0] == 1000


def test_the_python_call_needs_no_torch_or_wandb_and_writes_nothing(tmp_path):
    code = "import sys, bayes_shaping; bayes_shaping.train('Taxi-v4', episodes=5)"
    code += "; print({'pandas', 'torch', 'wandb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "set()\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("task", "learner", "seen"), [("gridworld", "q", [4, 0, 0]), ("cartpole", "dqn", [0.0] * 4)])
def test_a_saved_agent_knows_its_value_in_the_tasks_units_whatever_shaped_it(task, learner, seen, tmp_path):
    domain = {"name": task, "stop_after": 0}
    train(domain, learner=learner, output=tmp_path)
    value = bayes_shaping.load_agent(tmp_path).value(np.array(seen))
    assert value == pytest.approx({"gridworld": -22, "cartpole": 20}[task], abs=2.5)


def test_a_saved_agent_and_a_torch_module_are_useful_experts(tmp_path):
    import torch

    old = train("Taxi-v4", output=tmp_path).agent
    module = torch.nn.Linear(500, 1, bias=False)
    module.weight.data = torch.tensor([[old.value(state) for state in range(500)]])
    alone, by_file, by_module = (
        train("Taxi-v4", e, episodes=300, runs=3).curves().mean() for e in ({}, {"e": tmp_path}, {"e": module})
    )
    assert min(by_file, by_module) > alone + 80
    with pytest.raises(InputError, match="state_map"):
        train("CliffWalking-v1", {"e": tmp_path})
