import pickle
import re
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
import tasks
from conftest import ROOT
from gymnasium.utils.env_checker import check_env

import bayes_shaping
from bayes_shaping import InputError, ShapedReward, VectorShapedReward

EXPERTS = {"upright": lambda obs: -abs(obs[2]), "tilted": lambda obs: abs(obs[2])}


def cartpole(posterior=None):
    return ShapedReward(gym.make("CartPole-v1"), EXPERTS, gamma=0.99, posterior=posterior)


def play(env, episodes, seed=0):
    rng, steps = np.random.default_rng(seed), []
    for episode in range(episodes):
        env.reset(seed=seed + episode)
        steps.append(env.step(rng.integers(2)))
        while not any(steps[-1][2:4]):
            steps.append(env.step(rng.integers(2)))
    return steps


@pytest.mark.filterwarnings("ignore")
def test_gymnasiums_checker():
    check_env(cartpole(), skip_render_check=True)
    check_env(ShapedReward(gym.make("Pendulum-v1"), EXPERTS, 0.99, "bmc"), skip_render_check=True)
    assert gym.make(cartpole().spec).weights == {"upright": 0.5, "tilted": 0.5}


def test_raw_heuristics_are_sorted_out_by_default():
    env = cartpole()
    steps = play(env, 20)
    assert env.weights["upright"] == 1 and env.report["trust"]["tilted"] < 0.2
    assert steps[-1][4]["unshaped_reward"] == 1 != steps[-1][1]


@pytest.mark.parametrize("posterior", ["bmc", "calibrated"])
def test_the_wrapper_and_training_share_their_numbers(posterior):
    class Recorded(gym.Wrapper):
        def reset(self, **options):
            episodes.append([])
            return super().reset(**options)

        def step(self, action):
            episodes[-1].append(action)
            return super().step(action)

    episodes, experts = [], {"right": lambda s: s / 5, "left": lambda s: -s}
    table = bayes_shaping.train(
        Recorded(tasks.corridor()), experts, posterior=posterior, gamma=0.9, max_steps=30, episodes=10
    ).episodes
    env = ShapedReward(gym.wrappers.TimeLimit(tasks.corridor(), 30), experts, 0.9, posterior)
    for row, actions in zip(table.itertuples(), episodes[::2], strict=True):
        env.reset()
        assert sum(env.step(action)[1] for action in actions) == row.shaped_return
        assert env.weights["right"] == row.weight_right


@pytest.mark.parametrize("posterior", ["bmc", "calibrated", {"name": "regional", "dimensions": [2]}, "bandit"])
def test_a_posterior_survives_pickling_and_saving(posterior, tmp_path):
    env, restored = cartpole(posterior), cartpole(posterior)
    play(env, 10)
    env.save_posterior(tmp_path / "posterior.json")
    restored.load_posterior(tmp_path / "posterior.json")
    copies = [pickle.loads(pickle.dumps(env)), restored, cartpole(posterior), env]
    pickled, loaded, fresh, original = ([step[1] for step in play(each, 5, seed=50)] for each in copies)
    assert pickled == loaded == original != fresh
    assert copies[0].report == env.report


def test_a_posterior_for_other_experts_is_refused(tmp_path):
    cartpole().save_posterior(tmp_path / "p.json")
    with pytest.raises(InputError, match=r"p\.json holds"):
        ShapedReward(gym.make("CartPole-v1"), {"other": abs}, 0.99).load_posterior(tmp_path / "p.json")


def test_subprocess_workers():
    def make(experts=EXPERTS):
        import gymnasium

        from bayes_shaping import ShapedReward

        return ShapedReward(gymnasium.make("CartPole-v1"), experts, 0.99)

    envs = gym.vector.AsyncVectorEnv([make] * 2, context="spawn")
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(300):
        envs.step(envs.action_space.sample())
    assert [weights["upright"] for weights in envs.get_attr("weights")] == [1, 1]
    envs.close()


def test_old_steps_can_be_shaped_again_with_todays_weights():
    env = cartpole("bmc")
    old = play(env, 10)
    coefficients = env.coefficients
    again = play(env, 1)
    stored = [info["unshaped_reward"] + coefficients @ info["shaping_terms"] for *_, info in old[: len(again)]]
    assert stored == pytest.approx([step[1] for step in again])


def test_a_task_that_never_ends_updates_in_bounded_memory():
    env = ShapedReward(tasks.for_ever(), {"ten": lambda _: 10, "zero": lambda _: 0}, 0.9, "bmc")
    env.reset()
    tracemalloc.start()
    for _ in range(20_000):
        env.step(0)
    assert tracemalloc.get_traced_memory()[1] < 50_000 and env.weights["ten"] > 0.99
    tracemalloc.stop()


def test_advice_on_actions_is_refused():
    with pytest.raises(InputError, match="wrapper cannot"):
        ShapedReward(gym.make("CartPole-v1"), {"a": {"advice": lambda obs, action: action}}, 0.99)


def test_a_stable_baselines_model_can_still_learn_inside_the_wrapper():
    from stable_baselines3 import PPO
    from stable_baselines3.common.monitor import Monitor

    env = ShapedReward(monitor := Monitor(gym.make("CartPole-v1")), EXPERTS, 0.99, {"name": "calibrated"})
    model = PPO("MlpPolicy", env, gamma=0.99, seed=0, device="cpu", n_steps=512, n_epochs=1).learn(512)
    assert env.report["trust"]["upright"] > env.report["trust"]["tilted"]
    assert monitor.get_episode_rewards() == monitor.get_episode_lengths()
    assert len(np.unique(model.rollout_buffer.rewards)) > 50


def test_the_manuals_loop_learns():
    page, names = (ROOT / "docs" / "wrappers.md").read_text(), {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), names)
    first, last = np.mean(names["returns"][:20]), np.mean(names["returns"][-20:])
    assert last > 2 * first and all(total.is_integer() for total in names["returns"])


def test_a_cleanrl_style_loop_learns_sooner():
    def successes(experts):
        envs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TimeLimit(tasks.corridor(25), 60)] * 4)
        envs = VectorShapedReward(gym.wrappers.vector.RecordEpisodeStatistics(envs), experts, 0.95)
        q, rng, wins, resetting = np.zeros((25, 2)), np.random.default_rng(0), 0, np.zeros(4, bool)
        states, _ = envs.reset(seed=0)
        for _ in range(1000):
            actions = np.where(
                rng.random(4) < 0.2, rng.integers(2, size=4), (q[states] + 1e-9 * rng.random((4, 2))).argmax(1)
            )
            after, rewards, terminated, truncated, infos = envs.step(actions)
            q[states, actions] += (
                0.3 * ~resetting * (rewards + 0.95 * q[after].max(1) * ~terminated - q[states, actions])
            )
            states, resetting = after, terminated | truncated
            wins += infos["episode"]["r"].sum() if "episode" in infos else 0
        return wins

    assert successes({"right": lambda s: 1000 * s, "left": lambda s: -s}) > 30 + 2 * successes({})
