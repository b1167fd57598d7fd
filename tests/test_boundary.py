"""Whatever a task or an expert hands over gives the right result, or a short error."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
import tasks
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_shaping
from bayes_shaping import ExpertError, InputError, ShapedReward, VectorShapedReward, check, train
from bayes_shaping.tasks.boundary import read_mask

PAIR, FINE = spaces.Box(-1, 1, (2,)), np.float32([0.1, 0.2])
SMALL_DQN = {"name": "dqn", "warm_up": 0, "batch": 4, "hidden": [8]}


def through_a_wrapper(task, experts=None):
    env = ShapedReward(task, experts or {"e": lambda _: 0}, 0.9)
    env.reset(seed=0)
    return [env.step(0) for _ in range(2)]


INTERFACES = {
    "table": lambda task, experts=None: train(task, experts, {"bounds": None}, episodes=3, max_steps=5),
    "network": lambda task, experts=None: train(task, experts, SMALL_DQN, episodes=3, max_steps=5),
    "wrapper": through_a_wrapper,
}


def bare_reset():
    task = tasks.showing(PAIR, FINE, FINE)
    task.reset = lambda **options: FINE
    return task


def old_reset():
    task = tasks.showing(PAIR, FINE, FINE)
    task.reset = lambda: FINE
    return task


@pytest.mark.parametrize("interface", [*INTERFACES.values(), lambda task: check(task, max_steps=5, steps=10)])
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: tasks.showing(spaces.Discrete(3), np.nan, 0), r"observation nan does not fit Discrete\(3\)"),
        (lambda: tasks.showing(PAIR, FINE, FINE * np.nan), "dimension 0 is nan"),
        (lambda: tasks.showing(spaces.Discrete(16), 0, 104), r"observation 104 does not fit Discrete\(16\)"),
        (lambda: tasks.showing(spaces.Discrete(16), 0, 1.5), "dimension 0 is 1.5"),
        (lambda: tasks.showing(PAIR, FINE, FINE[:1]), r"does not fit Box.*another shape"),
        (lambda: tasks.showing(PAIR, FINE, np.zeros(3)), "another shape"),
        (lambda: tasks.showing(PAIR, FINE, "left"), "'left'.*another shape or type"),
        (lambda: tasks.showing(spaces.Tuple([PAIR, PAIR]), (FINE, FINE), (FINE[:1], np.zeros(3))), "another shape"),
        (lambda: tasks.showing(spaces.Dict(a=PAIR), {"a": FINE}, {"b": FINE}), "another shape"),
        (lambda: tasks.showing(PAIR, FINE, FINE, reward=np.ones(2)), r"reward of array\(\[1., 1.\]\)"),
        (lambda: tasks.showing(PAIR, FINE, FINE, reward=None), "reward of None"),
        (lambda: tasks.Scripted(PAIR, FINE, lambda *_: (FINE, 1, False, {})), "terminated, truncated, info"),
        (bare_reset, r"returns \(observation, info\)"),
        (lambda: tasks.showing(FINE, FINE, FINE), "must be one of gymnasium.spaces"),
    ],
)
def test_a_bad_task_gets_a_short_error(interface, make, cause):
    with pytest.raises(InputError, match=cause) as raised:
        interface(make())
    assert len(str(raised.value)) < 450


def test_old_gym_under_gymnasiums_own_wrappers_says_what_to_do():
    four = tasks.Scripted(PAIR, FINE, lambda *_: (FINE, 1, False, {}))
    for task in (gym.wrappers.TimeLimit(four, 5), old_reset()):
        with pytest.raises(InputError, match="shimmy"):
            train(task, learner="dqn", episodes=1)


def test_a_space_of_the_tasks_own_says_what_to_do_and_passes_through_a_wrapper():
    class Mission(gym.Space):
        pass

    seen = {"image": FINE, "mission": "go"}
    task = tasks.showing(spaces.Dict(image=PAIR, mission=Mission()), seen, seen)
    with pytest.raises(InputError, match="FilterObservation"):
        train(task)
    assert through_a_wrapper(task, {"e": lambda o: len(o["mission"])})[0][1] == 1


@pytest.mark.parametrize("reward", [np.array([2.0]), np.float32(2), 2, np.array([[2]])])
def test_a_reward_in_an_array_is_that_number(reward):
    task = tasks.showing(spaces.Discrete(1), 0, 0, reward)
    assert train(task, episodes=1).episodes.train_return[0] == 6
    info = through_a_wrapper(task)[0][4]
    assert info["unshaped_reward"] == 2 and type(info["unshaped_reward"]) is float


@pytest.mark.parametrize(
    ("task", "learner", "cause"),
    [
        (tasks.showing(spaces.Box(0, np.inf, (2,)), FINE, np.float32([1, np.inf])), {}, "observation is infinite"),
        (tasks.showing(PAIR, FINE, FINE, 1e40), {}, "reward is over 1e15"),
        (tasks.showing(PAIR, FINE, FINE), {"l2": 1e300}, "diverged"),
    ],
)
def test_a_diverged_run_is_never_a_success(task, learner, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        train(task, learner=SMALL_DQN | learner, episodes=20, output=tmp_path)
    if (tmp_path / "summary.json").exists():
        result = bayes_shaping.load(tmp_path)
        assert not result.summary["complete"] and np.isfinite(result.agent.action_values(FINE)).all()


@pytest.mark.parametrize("interface", INTERFACES.values())
@pytest.mark.parametrize("task", [lambda: gym.make("FrozenLake-v1"), lambda: gym.make("CartPole-v1")])
def test_an_expert_whose_scaled_value_overflows_is_named(interface, task):
    experts = {"huge": {"function": lambda _: 1e300, "scale": 1e300}}
    with pytest.raises(ExpertError, match="'huge' gave inf"):
        interface(task(), experts)
    assert not check(task(), experts, steps=10).ok


def test_a_saved_agent_checks_what_it_is_shown():
    for learner in ("q", SMALL_DQN):
        agent = train("FrozenLake-v1", learner=learner, episodes=5).agent
        for observation in (np.nan, 16, -1, [1, 2], "0", None):
            with pytest.raises(InputError, match="does not fit Discrete"):
                agent.act(observation)


def test_a_complex_observation_is_refused():
    agent = bayes_shaping.train("cartpole", [], episodes=1).agent
    with pytest.raises(bayes_shaping.InputError, match="another shape or type"):
        agent.act(np.array([0, 0, 1j, 0]))


def test_results_are_not_written_over_a_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(bayes_shaping.InputError, match="is a file"):
        bayes_shaping.train("gridworld", output=tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


def test_a_box_whose_values_lie_outside_it_still_tells_states_apart():
    task = tasks.Sampled(spaces.Box(0, 1, (1,)), sample=lambda rng: 100 + rng.random(1, np.float32))
    assert np.isfinite(train(task, episodes=300).agent.arrays["potential"]).sum() == 12


@pytest.mark.parametrize("through", ["info", "method"])
@pytest.mark.parametrize("learner", ["q", "sarsa", "q_lambda", "nstep", {**SMALL_DQN, "batch": 32, "target_every": 10}])
def test_only_legal_actions_are_taken_and_bootstrapped_from(learner, through):
    # An illegal action's Q stays near 0, above the legal ones, so bootstrapping from it would give −1.
    agent = train(lambda: tasks.Strict(through), learner=learner, gamma=1.0, episodes=1000).agent
    masks = [np.arange(3) != cell for cell in range(3)]
    assert [agent.act(cell, mask=masks[cell]) for cell in range(3)] == [1, 2, 0]
    assert agent.value(0, mask=masks[0]) == pytest.approx(-3, abs=0.3)


def test_advice_and_check_obey_masks_and_a_key_turns_them_off():
    def advice(cell, action):
        assert action != cell % 3
        return action

    train(tasks.Strict, {"a": {"advice": advice}}, episodes=30)
    assert check(tasks.Strict, {"a": {"advice": advice}}, steps=30).ok
    with pytest.raises(InputError, match="illegal move"):
        train({"name": "gym", "id": tasks.Strict, "mask": False}, episodes=30)


def test_taxis_mask_is_off_unless_asked_for():
    def fined(**mask):
        table = train({"name": "gym", "id": "Taxi-v4", **mask}, episodes=3).episodes
        return (table.train_return < -table.train_steps).any()

    assert fined() and not fined(mask=True)


def test_a_mask_for_each_dimension():
    assert read_mask([1, 0, 0, 1, 1], spaces.MultiDiscrete([2, 3]), 6).tolist() == [0, 1, 1, 0, 0, 0]
    for mask in ([1, 0], [np.nan, 1, 1], "yes"):
        with pytest.raises(InputError, match="action mask"):
            read_mask(mask, spaces.Discrete(3), 3)


@pytest.mark.parametrize("length", [2560, 12_000])
@pytest.mark.parametrize("ending", [0, 1])
def test_a_tasks_own_end_is_respected(length, ending):
    def outcome(step, action):
        return 0, 0.0, ending and step == length, not ending and step == length, {}

    with warnings.catch_warnings(action="error"):
        table = train(tasks.Scripted(spaces.Discrete(1), 0, outcome), episodes=1).episodes
    assert (table.train_steps[0], table.test_steps[0]) == (length, length)


def test_a_longer_limit_than_the_tasks_own_is_kept_or_refused():
    assert train("MountainCar-v0", max_steps=1000, episodes=1).episodes.test_steps[0] == 1000
    for task in (gym.make("MountainCar-v0"), lambda: gym.make("MountainCar-v0")):
        with pytest.raises(InputError, match="max_episode_steps=1000"):
            train(task, max_steps=1000, episodes=1)


def test_the_wrapper_over_autoreset_is_as_for_separate_episodes():
    experts = {"right": lambda s: s, "one": lambda s: 1.0}
    automatic, manual = (
        ShapedReward(wrap(tasks.corridor(3)), experts, 0.9, "bmc") for wrap in (gym.wrappers.Autoreset, gym.Wrapper)
    )
    automatic.reset()
    for _ in range(3):
        manual.reset()
        for _ in range(2):
            ours, theirs = automatic.step(1), manual.step(1)
            assert ours[1] == theirs[1] and ours[4].get("unshaped_return") == theirs[4].get("unshaped_return")
        assert automatic.step(1)[1] == 0


def test_unshaped_rewards_in_a_vector_task_are_floats():
    def paying(reward):
        return lambda: ShapedReward(tasks.showing(spaces.Discrete(1), 0, 0, reward), {"e": abs}, 0.9)

    for envs in (plain := gym.vector.SyncVectorEnv([paying(0), paying(0.9)]), VectorShapedReward(plain, {}, 0.9)):
        envs.reset()
        assert envs.step([0, 0])[4]["unshaped_reward"].tolist() == [0, 0.9]


def test_the_default_dqn_learns_from_400_episodes_of_one_step():
    task = tasks.Scripted(spaces.Discrete(1), 0, lambda _, action: (0, float(action == 2), True, False, {}), 4)
    assert train(task, learner="dqn").agent.action_values(0) == pytest.approx([0, 0, 1, 0], abs=0.1)
    with pytest.warns(UserWarning, match="never trained"):
        train(task, learner="dqn", episodes=20)


def test_no_users_code_can_change_an_array_that_another_relies_on():
    def vandal(observation):
        observation *= -1
        return 0.0

    def angle(observation):
        return -abs(observation[2] - 0.05)

    spoiled, clean = (train("CartPole-v1", {"a": a, "b": angle}, episodes=20).episodes for a in (vandal, lambda _: 0.0))
    assert spoiled.equals(clean)
    env = ShapedReward(gym.make("CartPole-v1"), {"a": vandal}, 0.9)
    assert np.array_equal(env.reset(seed=0)[0], gym.make("CartPole-v1").reset(seed=0)[0])

    class Zeroing(tasks.Sampled):
        def step(self, action):
            outcome = super().step(action.copy())
            action[:] = 0
            return outcome

    task = Zeroing(spaces.Discrete(1), spaces.MultiDiscrete([2, 2]))
    train(task, episodes=100)
    assert any(action.any() for action in task.taken[-20:])


def test_an_agent_acts_rightly_from_four_threads_and_on_integers():
    agent = train("cartpole", learner={"name": "dqn", "hidden": [128, 128]}, episodes=3).agent
    states = np.random.default_rng(0).normal(size=(2000, 4))
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(agent.action_values, states)), list(map(agent.action_values, states)))
    grid = train("gridworld").agent
    assert all(grid.choose(np.array(cell)) == grid.act(np.array(cell, float)) for cell in np.ndindex(5, 5, 5))


ODD = st.sampled_from([np.nan, np.inf, -1, 7, 0.5, 1e30, None, "x", [], [0, 0, 0], np.zeros((1, 1)), {}, (0,), 10**400])
LEAVES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(2),
        *(spaces.Box(0, 5, shape, kind) for shape in [(), (2, 1)] for kind in (np.uint8, np.int64, np.float16, float)),
    ]
)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(
    space=LEAVES | st.builds(lambda a, b: spaces.Tuple([a, spaces.Dict(k=b)]), LEAVES, LEAVES),
    spoiled=st.sampled_from([None, 0, 1, 2, 3, 4, "mask"]),
    odd=ODD,
    length=st.integers(1, 6),
    interface=st.sampled_from(list(INTERFACES)),
)
def test_an_odd_task_gives_the_right_result_or_a_short_error(space, spoiled, odd, length, interface):
    def outcome(step, action):
        fields = [space.sample(), 1.0, step >= length, False, {"action_mask": odd} if spoiled == "mask" else {}]
        if step == 1 and type(spoiled) is int:
            fields[spoiled] = odd
        return tuple(fields)

    space.seed(0)
    try:
        result = INTERFACES[interface](tasks.Scripted(space, space.sample(), outcome))
    except InputError as error:
        assert spoiled is not None and len(str(error)) < 500
        return
    if interface == "wrapper":
        assert all(np.isfinite(step[1]) for step in result)
        return
    assert np.isfinite(result.episodes).all(axis=None) and np.isfinite(result.agent.action_values(space.sample())).all()
    if spoiled in (None, 0, 4, "mask"):
        assert (result.episodes.train_return == min(length, 5)).all()


class Dials(gym.Env):
    """Three dials, with a mask in one of three layouts. An illegal setting raises."""

    observation_space, action_space = spaces.Discrete(1), spaces.MultiDiscrete([5, 4, 6])

    def __init__(self, layout):
        each = [np.arange(size) % 2 == 1 for size in (5, 4, 6)]
        self.legal = np.all(np.meshgrid(*each, indexing="ij"), axis=0)
        if layout == "joint":
            self.legal = np.indices((5, 4, 6)).sum(0) == 6  # no mask for each dimension could say this
        self.mask = {"joint": self.legal.ravel(), "list": each, "swapped": each[::-1]}[layout]

    def reset(self, *, seed=None, options=None):
        return 0, {"action_mask": self.mask}

    def step(self, action):
        assert self.legal[tuple(action)]
        return 0, float(action[0]), True, False, {"action_mask": self.mask}


@pytest.mark.parametrize("layout", ["joint", "list"])
def test_ppo_obeys_either_layout_of_a_mask(layout):
    agent, env = train(lambda: Dials(layout), learner={"name": "ppo", "copies": 2}, steps=200).agent, Dials(layout)
    assert env.legal[tuple(agent.act(0, mask=env.mask))]


def test_a_mask_in_no_layout_names_those_that_work():
    with pytest.raises(InputError, match=r"each dimension in turn \(15 in all, for the sizes \[5, 4, 6\]"):
        train(lambda: Dials("swapped"), learner="ppo", steps=1)


def test_a_budget_in_steps_whose_rows_cannot_fit_is_refused():
    with pytest.raises(InputError, match=r"results would take.*Lower runs or steps"):
        train("gridworld", max_steps=1, steps=10**9)
