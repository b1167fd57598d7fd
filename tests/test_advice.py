import pickle

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import tasks
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from bayes_shaping import InputError, train
from bayes_shaping.api import make_job
from bayes_shaping.compiler.links import bind
from bayes_shaping.experiments.dpba import talk
from bayes_shaping.experts.datasets import Steps, read_steps
from bayes_shaping.experts.demonstrations import decision_tree, similarity
from bayes_shaping.experts.inverse import infer_reward
from bayes_shaping.networks.bins import make_bins
from bayes_shaping.networks.neighbours import make_neighbours
from bayes_shaping.shaping.advice_table import make_advice_table
from bayes_shaping.tasks.task import Task


def task_of(name):
    job = make_job(name)
    return job.domain.open(job.protocol)


def test_dpbas_expected_shaping_converges_to_the_advice_under_a_fixed_policy():
    def paid(form):
        swap = tasks.certain([[(0, 0.0, False), (1, 0.0, False)], [(0, 0.0, False), (1, 0.0, False)]])
        expert = {"advice": lambda state, action: 3.0 * action + state, "form": form, "lr": 0.05}
        table = train(
            swap, {"a": expert}, {"name": "sarsa", "epsilon_min": 1.0}, gamma=0.8, max_steps=200, episodes=60
        ).episodes
        return table.shaped_return[20:].mean() / 200

    assert paid("dpba") == pytest.approx(2.0, abs=0.06)
    assert paid("potential") < 0


def test_good_advice_on_actions_earns_the_weight():
    experts = {"good": talk("Moves", anywhere=[2, 3]), "bad": talk("Moves", anywhere=[0, 1])}
    room = {"name": "maze", "size": 10, "goal": [9, 9]}
    advised, alone = train(room, experts, episodes=200, runs=10), train(room, episodes=200, runs=10)
    assert advised.curves("weight_good")[:, 50].mean() > 0.9
    assert advised.curves("train_steps")[:, :30].mean() < 0.75 * alone.curves("train_steps")[:, :30].mean()
    assert advised.episodes.shaped_return.equals(advised.episodes.train_return)


@pytest.mark.parametrize(
    ("form", "learner"), [("look_ahead", "q"), ("look_back", "q_lambda"), ("look_ahead", "dqn"), ("initial", "dqn")]
)
def test_an_unsafe_pair_is_refused(form, learner):
    with pytest.raises(InputError, match=f"form={form}, which learner={learner} cannot use"):
        train("CartPole-v1", {"a": {"potential": lambda obs, action: 0, "form": form}}, learner)


def test_a_press_goes_to_the_steps_before_it_and_fades_from_its_own_time():
    memory = make_advice_table(make_bins(np.zeros(1), np.array([9.0]), np.array([10]), [[0]]), 2, 0.5, 0.9)

    def press():
        memory.begin()
        for state in range(8):
            memory.see(np.array([float(state)]))
            memory.act(state % 2)
        memory.credit(1.0, 2, 5)
        return [memory.read(step, step % 2) for step in range(8)]

    credited = pytest.approx([0, 0, 0.25, 0.25, 0.25, 0.25, 0, 0])
    assert press() == credited and memory.read(2, 1) == 0
    for _ in range(1000):
        memory.fade(0.5)
    assert press() == credited


@settings(max_examples=30)
@given(st.integers(1, 400), st.integers(1, 5), st.integers(0, 99))
def test_the_tree_finds_the_nearest_point(count, dimensions, seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(count, dimensions)).round(1)
    tree = make_neighbours(points)
    for query in rng.normal(size=(5, dimensions)):
        row, distance = tree.nearest(query, np.inf)
        assert distance == pytest.approx(((points - query) ** 2).sum(1).min()) == ((points[row] - query) ** 2).sum()


def test_similarity_is_a_gaussian_of_the_nearest_state_with_that_action():
    rating_function = similarity(
        Steps(np.zeros(3), np.array([[0.0, 0], [19, 19], [10, 0]]), np.array([2, 2, 3])), task_of("maze"), 0.2
    )
    expected = [0, 0, np.exp(-(3**2 + 4**2) / 19**2 / 0.08), np.exp(-(7**2 + 4**2) / 19**2 / 0.08)]
    rate = bind(rating_function, "rate", np.zeros(2), 0)
    assert [rate((np.array([3.0, 4.0]), action)) for action in range(4)] == pytest.approx(expected)


def test_hat_recovers_a_rule_and_inverse_rl_prefers_the_demonstrated_states():
    rng, task = np.random.default_rng(0), task_of("cartpole")
    seen = rng.normal(0, [0.05, 0.3, 0.01, 0.2], (500, 4))
    steps = Steps(np.zeros(500), seen, (seen[:, 3] > 0).astype(int))
    tree, reward = decision_tree(steps, task), infer_reward(steps, task)
    assert [tree.rate(np.array([0, 0, 0, turning]), 1) for turning in (-0.1, 0.1)] == [0, 1]
    assert reward.value(np.zeros(4)) > 0.3 + max(reward.value(np.array([0, -s, 0.18 * s, 1.5 * s])) for s in (-1, 1))


CLEAN = "episode,obs_0,obs_1,action\n0,-0.5,0.01,2\n0,-0.25,-0.02,0\n1,0.125,0,1\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").upper(),
        "My demonstrations, January\n\n" + CLEAN.replace("\n0,-0.25", "\n,,,\n\n0,-0.25"),
        'action , "Obs 1", note, obs_0, Episode\n'
        '2.0, 1e-2, "a, b", -.5, first\n0,−0.02,,-0.25,first\n1,0,,0.125,second',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text, tmp_path):
    (tmp_path / "d.csv").write_bytes(text.encode())
    steps = read_steps(tmp_path / "d.csv", task_of("mountaincar"))
    assert np.column_stack([steps.episodes, steps.observations, steps.actions]).tolist() == [
        [0, -0.5, 0.01, 2],
        [0, -0.25, -0.02, 0],
        [1, 0.125, 0, 1],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (CLEAN.splitlines()[0], "row 1: there is nothing under the header"),
        (CLEAN.replace("action", "move"), "row 1: there is no column action"),
        (CLEAN.replace("\n", ",obs_2\n"), "there are 3 obs_ columns, and the task has 2"),
        (CLEAN.replace(",-0.02", ""), "row 3: there are 3 cells"),
        (CLEAN.replace("-0.02", "-0,02"), "row 3: there are 5 cells"),
        (CLEAN.replace(",0\n", ",7\n"), "row 3: 7 is not an action"),
        (CLEAN.replace(",0\n", ",left\n"), "row 3: action is 'left'"),
        (CLEAN.replace("0.125", "nan"), "row 4: obs_0 is nan"),
        (CLEAN.replace("0.125", '"1,250"'), "row 4: obs_0 is 1,250, whose comma"),
    ],
)
def test_a_bad_file_names_itself_and_the_row(text, message, tmp_path):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=rf"d\.csv.*{message}"):
        train("mountaincar", {"d": {"demonstrations": tmp_path / "d.csv"}})


@pytest.mark.filterwarnings("ignore")
def test_a_minari_dataset(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    hands = (np.array([12, 18, 18]), np.array([3, 3, 3]), np.array([0, 0, 0]))
    episode = EpisodeBuffer(
        0,
        observations=hands,
        actions=np.array([1, 0]),
        rewards=[0, 1],
        terminations=[False, True],
        truncations=[False, False],
    )
    minari.create_dataset_from_buffers("cards/mine-v0", [episode], env=gym.make("Blackjack-v1"))
    steps = read_steps("cards/mine-v0", task_of("Blackjack-v1"))
    assert (steps.observations.tolist(), steps.actions.tolist()) == ([[12, 3, 0], [18, 3, 0]], [1, 0])
    with pytest.raises(InputError, match="cards/mine-v0 observes"):
        read_steps("cards/mine-v0", task_of("cartpole"))
    other_hands = gym.spaces.Tuple([gym.spaces.Discrete(n) for n in (32, 12, 1)])
    for space, actions in [(other_hands, 2), (gym.make("Blackjack-v1").observation_space, 3)]:
        with pytest.raises(InputError, match="and the task"):
            read_steps("cards/mine-v0", Task("other", space, gym.spaces.Discrete(actions), 1.0, 1))
    with pytest.raises(InputError, match="no file or local Minari dataset"):
        read_steps("cards/other-v0", task_of("cartpole"))


def task_with(actions, observations=None):
    return Task("mine", observations or spaces.Box(-9, 9, (2,)), actions, 1.0, 9)


PAIR = [spaces.Discrete(2), spaces.Discrete(3, start=1)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "space, stored, meant",
    [
        (spaces.MultiDiscrete([3], start=[1]), np.array([[1], [2]]), [[1], [2]]),
        (spaces.Discrete(3, start=-1), np.array([-1, 1]), [[-1], [1]]),
        (spaces.Discrete(20_000, start=5), np.array([5, 7]), [[5], [7]]),
        (spaces.Tuple(PAIR), (np.array([0, 1]), np.array([1, 3])), [[0, 1], [1, 3]]),
        (
            spaces.Dict([("z", PAIR[0]), ("a", PAIR[1])]),
            {"a": np.array([1, 3]), "z": np.array([0, 1])},
            [[0, 1], [1, 3]],
        ),
        (spaces.Tuple([PAIR[0], spaces.Box(0, 9)]), (np.array([0, 1]), np.array([[4.0], [5]])), [[0, 4], [1, 5]]),
    ],
)
def test_minari_holds_actions_and_observations_as_the_task_has_them(space, stored, meant, tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    task = task_with(space, spaces.Dict([("z", PAIR[1]), ("a", spaces.Tuple(PAIR))]))
    seen = {"a": (np.array([0, 1, 1]), np.array([3, 2, 1])), "z": np.array([1, 2, 3])}
    ends = {"rewards": [0, 1], "terminations": [False, True], "truncations": [False, False]}
    episode = EpisodeBuffer(0, observations=seen, actions=stored, **ends)
    minari.create_dataset_from_buffers(
        "mine/steps-v0", [episode], observation_space=task.observation_space, action_space=space
    )
    steps = read_steps("mine/steps-v0", task)
    assert steps.observations.tolist() == [[1, 0, 3], [2, 1, 2]]
    assert (task.listed_vectors[steps.actions] if task.lists_actions else steps.actions).tolist() == meant


def test_arrays_hold_actions_as_the_task_takes_them_or_else_their_places():
    seen, shifted = np.zeros((2, 2)), task_with(spaces.MultiDiscrete([3], start=[1]))
    table = pd.DataFrame({"obs_0": [0, 0], "obs_1": [0, 0], "action": [0, 1]})
    for source in [(seen, [[1], [2]]), (seen, [0, 1]), table]:
        assert read_steps(source, shifted).actions.tolist() == [0, 1]
    for steps in [[(0, 1), (1, 3)], ((0, 1), (1, 3)), [[0, 1], [1, 3]], [0, 5]]:
        assert read_steps((seen, steps), task_with(spaces.Tuple(PAIR))).actions.tolist() == [0, 5]
    with pytest.raises(InputError, match="step 1: 4 is not an action"):
        read_steps((seen, [[1], [4]]), shifted)


# Two episodes, of three steps and of two. The observation after an episode's last step is -1.
SEEN, TAKEN = np.arange(10.0).reshape(5, 2), np.array([0, 1, 1, 0, 1])
WITH_LASTS, PICKLED = np.insert(SEEN, [3, 5], -1, axis=0), np.array([{}] * 5)
PADDED = np.insert(SEEN, [3, 5, 5], -1, axis=0).reshape(2, 4, 2)


@pytest.mark.parametrize(
    "arrays",
    [
        {"obs": WITH_LASTS, "acts": TAKEN, "indices": [3], "infos": PICKLED, "terminal": [True, False]},
        {"obs": SEEN, "actions": TAKEN[:, None], "episode_starts": [1, 0, 0, 1, 0]},
        {"observations": SEEN, "actions": TAKEN, "terminals": [0, 0, 0, 0, 1], "timeouts": [0, 0, 1, 0, 0]},
        {"states": WITH_LASTS, "actions": TAKEN, "dones": [0, 0, 1, 0, 1], "infos": PICKLED},
        {"obs": PADDED, "acs": np.append(TAKEN, 0).reshape(2, 3), "lengths": [3, 2]},
    ],
)
def test_the_layouts_of_other_libraries(arrays, tmp_path):
    np.savez_compressed(tmp_path / "d.npz", **arrays)
    steps = read_steps(tmp_path / "d.npz", task_with(spaces.Discrete(2)))
    assert np.array_equal(steps.observations, SEEN) and np.array_equal(steps.actions, TAKEN)
    assert steps.episodes.tolist() == [0, 0, 0, 1, 1]


def test_images_with_their_channels_first_are_turned_back():
    images, task = np.arange(48).reshape(2, 4, 2, 3), task_with(PAIR[0], spaces.Box(0, 255, (4, 2, 3), np.uint8))
    assert read_steps((np.moveaxis(images, -1, 1), [0, 1]), task).observations.ravel().tolist() == list(range(48))
    with pytest.raises(InputError, match="do not fit"):
        read_steps((np.swapaxes(images, 1, 2), [0, 1]), task)


def test_only_a_damaged_file_is_called_damaged(tmp_path):
    def reason():
        with pytest.raises(InputError) as refusal:
            read_steps(path, task_with(spaces.Discrete(2)))
        return str(refusal.value)

    np.savez(path := tmp_path / "d.npz", obs=PICKLED, acts=TAKEN)
    assert "`obs` as pickled objects" in reason()
    np.savez(path, x=SEEN, y=PICKLED)
    assert "and not only x, y" in reason()
    path.write_bytes(path.read_bytes()[:-30])
    assert "is damaged" in reason()
    path.write_bytes(pickle.dumps([SEEN]))
    assert "is a pickle" in reason()


def test_recorded_demonstrations_speed_up_a_new_agent(cli):
    cli("train", "domain=gym", "domain.id=Taxi-v4", "logger=none", "hydra.run.dir=old")
    cli("record", "old", "--episodes", 200, "--out", "good.csv")
    cli("record", "old", "--episodes", 20, "--random", 1, "--out", "bad.csv")
    assert "already exists" in cli("record", "old", "--out", "bad.csv", fails=True)
    experts = {name: {"demonstrations": f"{name}.csv"} for name in ("good", "bad")}
    advised, alone = (train("Taxi-v4", e, episodes=400, runs=3, steering={"share": None}) for e in (experts, {}))
    assert advised.curves("train_return")[:, :200].mean() > alone.curves("train_return")[:, :200].mean() + 150
    assert advised.curves("weight_good")[:, 100].mean() > 0.7
    # Steering every step plays well, but leaves Q itself worse. By default it is no worse.
    default = train("Taxi-v4", experts, episodes=400, runs=3)
    assert advised.curves().mean() < alone.curves().mean() - 15 < default.curves().mean()


@pytest.mark.parametrize(("form", "paid"), [("look_ahead", 0.5 * 2 - 1 - 2), ("look_back", 1 - 1 / 0.5)])
def test_what_a_state_action_potential_pays_over_two_steps(form, paid):
    chain = tasks.certain([[(1, 0.0, False)], [(2, 0.0, True)], [(2, 0.0, True)]])
    expert = {"potential": lambda state, action: state + 1, "form": form}
    assert train(chain, {"e": expert}, "sarsa", gamma=0.5, episodes=1).episodes.shaped_return[0] == paid


def test_misleading_advice_does_not_keep_a_sparse_task_from_its_first_success():
    room = {"name": "maze", "size": 12, "goal": [11, 11]}
    misled = train(room, {"bad": talk("Moves", anywhere=[0, 1])}, episodes=500, runs=10)
    assert misled.curves()[:, -1].mean() < 30
