import functools
import itertools
import json
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecEnvWrapper, VecFrameStack, VecMonitor, VecNormalize

import bayes_shaping
from bayes_shaping import AskInside, ExpertError, InputError, ShapedReward
from bayes_shaping.errors import Caution
from bayes_shaping.experts.function import ModuleValue
from bayes_shaping.persistence.state import capture, restore
from bayes_shaping.sb3 import Advice
from bayes_shaping.sb3.checkpoint import ModelState
from bayes_shaping.sb3.shaping import Shaping
from bayes_shaping.shaping.wrappers import make_shaper
from bayes_shaping.tasks.task import Task
from bayes_shaping.training import checkpoints
from bayes_shaping.training.episode_log import make_episode_log
from bayes_shaping.training.trainer import Trainer

GAMMA = 0.9
EXPERTS = {"square": lambda obs: 30 * obs[0] ** 2 + 7, "line": {"function": lambda x: 9 * x[:, 0], "batched": True}}
FIXED = {"name": "uniform", "prior": [1, 2]}


def potential(x):
    """Of EXPERTS under FIXED."""
    return (30 * x**2 + 7) / 3 + 6 * x


class Walk(gym.Env):
    """It sees its place and the time. It ends three steps from the middle, or is cut after five."""

    observation_space = spaces.Box(-5, 5, (2,))

    def __init__(self, continuous=False):
        self.action_space = spaces.Box(-2, 2, (1,)) if continuous else spaces.Discrete(2)
        self.steps = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.t = int(self.np_random.integers(-1, 2)), 0
        return self.seen(), {"x": self.x}

    def seen(self):
        return np.array([self.x, self.t], np.float32)

    def step(self, action):
        left, self.x, self.t = self.x, self.x + (1 if np.sum(action) > 0 else -1), self.t + 1
        self.steps.append((left, self.x, abs(self.x) == 3, self.t == 5))
        return self.seen(), self.x + 0.5, abs(self.x) == 3, self.t == 5, {"x": self.x}

    def action_masks(self):
        return np.array([True, self.x < 2])


class Reach(Walk):
    observation_space = spaces.Dict(
        {key: spaces.Box(-5, 5, (1,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )

    def seen(self):
        values = {"observation": self.t, "achieved_goal": self.x, "desired_goal": 4}
        return {key: np.array([value], np.float32) for key, value in values.items()}

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -1.0, *rest

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (abs(achieved - desired) > 0.5)[..., 0]


def near(obs):
    return 3 - 20 * abs(obs["achieved_goal"][0] - obs["desired_goal"][0])


def walks(algorithm, task=Walk, **options):
    return make_vec_env(task, 2, seed=0, env_kwargs={"continuous": issubclass(algorithm, SAC | TD3 | TQC)}, **options)


def small(algorithm, env=None, **options):
    if issubclass(algorithm, PPO | A2C | MaskablePPO):
        usual = {"n_steps": 40} | ({} if issubclass(algorithm, A2C) else {"batch_size": 80, "n_epochs": 1})
    else:
        usual = {"buffer_size": 120, "learning_starts": 60, "train_freq": 20, "batch_size": 16}
    env = env or walks(algorithm)
    policy = "MultiInputPolicy" if isinstance(env.observation_space, spaces.Dict) else "MlpPolicy"
    settings = {"gamma": GAMMA, "seed": 0, "device": "cpu", "policy_kwargs": {"net_arch": [8]}}
    return algorithm(policy, env, **usual | settings | options)


def spying(algorithm, look):
    """The algorithm, which calls `look` at the start of each update."""

    class Spied(algorithm):
        def train(self, *arguments, **options):
            look(self)
            super().train(*arguments, **options)

    return Spied


def last_samples(algorithm, env, advice, steps=160, **options):
    """Drawn as the last update draws them, and with the observations as the task gave them."""
    drawn = []
    model = small(
        spying(algorithm, lambda m: drawn.append(m.replay_buffer.sample(300, m._vec_normalize_env))), env, **options
    )
    model.learn(steps, advice)
    samples, restore = drawn[-1], env.unnormalize_obs if isinstance(env, VecNormalize) else lambda seen: seen

    def as_given(seen):
        seen = restore({key: each.numpy() for key, each in seen.items()} if isinstance(seen, dict) else seen.numpy())
        return {key: each[:, 0].round() for key, each in seen.items()} if isinstance(seen, dict) else seen.round()

    dones = samples.dones.numpy().ravel()
    assert 0 < dones.mean() < 1
    return as_given(samples.observations), as_given(samples.next_observations), dones, samples.rewards.numpy().ravel()


def scaled(env, rewards, shaping):
    if not isinstance(env, VecNormalize):
        return rewards + shaping
    scale = np.sqrt(env.ret_rms.var + env.epsilon)
    assert np.abs(rewards / scale).max() > env.clip_reward < np.abs(shaping / scale).max()
    return np.clip(rewards / scale, -env.clip_reward, env.clip_reward) + shaping / scale


def normalised(env):
    return VecNormalize(env, clip_reward=0.3, gamma=GAMMA)


LAYERS = {"bare": lambda env: env, "normalised": normalised, "stacked": lambda env: normalised(VecFrameStack(env, 3))}


def check_rollout(algorithm, make_gym_env, experts):
    """Beside a twin with no advice, whose first rollout has the same steps, clipping and bootstrapped values."""
    rewards = []
    for callback in (None, Advice(experts, FIXED)):
        env = make_gym_env()
        small(spying(algorithm, lambda model: rewards.append(model.rollout_buffer.rewards.copy())), env).learn(
            80, callback
        )
        left, reached, terminated, cut = np.transpose(env.get_attr("steps"))
        env.close()
    assert terminated.any() and (cut & ~terminated).any()
    scale = np.sqrt(env.ret_rms.var + env.epsilon) if isinstance(env, VecNormalize) else 1
    shaping = GAMMA * potential(reached) * (1 - terminated) - potential(left)
    assert rewards[1] - rewards[0] == pytest.approx(shaping / scale, abs=1e-4)
    return rewards[0], reached, terminated, cut


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize("algorithm", [PPO, A2C, MaskablePPO])
def test_the_rewards_of_a_rollout(algorithm, layers):
    plain, reached, terminated, cut = check_rollout(algorithm, lambda: LAYERS[layers](walks(algorithm)), EXPERTS)
    if layers == "bare":
        assert np.array_equal(plain != reached + 0.5, cut & ~terminated)  # only these were bootstrapped


@pytest.mark.parametrize("in_subprocesses", [False, True])
def test_experts_that_take_env_and_info_see_the_state_before_the_reset(in_subprocesses):
    experts = {"square": lambda obs, env: 30 * env.unwrapped.x**2 + 7, "line": lambda obs, info: 9 * info["x"]}
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}} if in_subprocesses else {}
    if in_subprocesses:
        with pytest.raises(InputError, match=r"'square' takes env.*AskInside"):
            small(PPO, env := walks(PPO, **options)).learn(80, Advice(experts, FIXED))
        env.close()
        options["wrapper_class"] = lambda env: AskInside(env, experts)
    check_rollout(PPO, lambda: normalised(walks(PPO, **options)), experts)


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize("algorithm", [DQN, SAC, TD3])
def test_the_rewards_of_replayed_samples(algorithm, layers):
    env = LAYERS[layers](walks(algorithm))
    left, reached, dones, rewards = last_samples(algorithm, env, Advice(EXPERTS, FIXED))
    (x, _), (after, t) = left[:, -2:].T, reached[:, -2:].T
    assert np.array_equal(dones, abs(after) == 3) and ((t == 5) & (dones == 0)).any()
    shaping = GAMMA * potential(after) * (1 - dones) - potential(x)
    assert rewards == pytest.approx(scaled(env, after + 0.5, shaping), abs=1e-4)


def test_a_buffer_that_takes_time_limits_for_endings_gets_no_potential_there():
    options = {"replay_buffer_kwargs": {"handle_timeout_termination": False}}
    left, reached, dones, rewards = last_samples(DQN, walks(DQN), Advice(EXPERTS, FIXED), **options)
    x, after = left[:, 0], reached[:, 0]
    assert dones[abs(after) < 3].any()
    assert rewards == pytest.approx(after + 0.5 + GAMMA * potential(after) * (1 - dones) - potential(x), abs=1e-4)


def test_the_shaping_of_n_steps_telescopes():
    *_, plain = last_samples(SAC, walks(SAC), None, steps=80, learning_starts=79, n_steps=3)
    left, reached, dones, rewards = last_samples(
        SAC, walks(SAC), Advice(EXPERTS, FIXED), 80, learning_starts=79, n_steps=3
    )
    steps = reached[:, 1] - left[:, 1]
    assert set(steps) == {1, 2, 3}
    shaping = GAMMA**steps * potential(reached[:, 0]) * (1 - dones) - potential(left[:, 0])
    assert rewards - plain == pytest.approx(shaping, abs=1e-4)


@pytest.mark.parametrize("algorithm, layers", [(DQN, "bare"), (SAC, "normalised"), (TD3, "bare")])
def test_relabelled_samples_are_shaped_for_their_new_goal(algorithm, layers):
    env, advice = LAYERS[layers](walks(algorithm, Reach)), Advice({"near": near}, "uniform")
    env.clip_reward, env.clip_obs = 0.3, 1e9  # the task's own goal never varies
    left, reached, dones, rewards = last_samples(algorithm, env, advice, replay_buffer_class=HerReplayBuffer)
    x, after, goal = left["achieved_goal"], reached["achieved_goal"], left["desired_goal"]
    assert np.mean(goal != 4) == 0.8
    shaping = GAMMA * (3 - 20 * abs(after - goal)) * (1 - dones) - (3 - 20 * abs(x - goal))
    assert rewards == pytest.approx(scaled(env, -1.0 * (after != goal), shaping), abs=1e-4)


def test_old_steps_get_todays_weights_even_if_the_advice_never_saw_them():
    drawn, advice = [], Advice(EXPERTS, "bmc")
    model = small(spying(DQN, lambda model: drawn.append(model.replay_buffer.sample(300)))).learn(80)
    with pytest.warns(Caution, match="starts from its prior"):
        model.learn(40, advice, reset_num_timesteps=False)
    weights, samples = advice.report["weight"], drawn[-1]
    assert abs(weights["line"] - 0.5) > 0.1

    def today(x):
        return weights["square"] * (30 * x**2 + 7) + weights["line"] * 9 * x

    x, after, dones = samples.observations[:, 0], samples.next_observations[:, 0], samples.dones[:, 0]
    assert torch.allclose(samples.rewards[:, 0], after + 0.5 + GAMMA * today(after) * (1 - dones) - today(x), atol=1e-4)


def same_parameters(first, second):
    return all(map(torch.equal, first.policy.parameters(), second.policy.parameters()))


@pytest.mark.parametrize("algorithm", [PPO, A2C, MaskablePPO, DQN, SAC, TD3, "HER"])
def test_zero_alone_changes_nothing(algorithm):
    task, options = (Reach, {"replay_buffer_class": HerReplayBuffer}) if algorithm == "HER" else (Walk, {})
    algorithm = SAC if algorithm == "HER" else algorithm
    other = Advice({"near": near}, "uniform") if task is Reach else Advice(EXPERTS, FIXED)
    plain, zero, advised = (
        small(algorithm, normalised(walks(algorithm, task)), **options).learn(160, callback)
        for callback in (None, Advice(["zero"]), other)
    )
    assert same_parameters(plain, zero) and not same_parameters(plain, advised)


def test_shaping_stays_small_while_vecnormalize_has_seen_no_reward():
    rewards, unpaid = [], lambda env: gym.wrappers.TransformReward(env, lambda _: 0.0)
    algorithm = spying(PPO, lambda model: rewards.append(model.rollout_buffer.rewards.copy()))
    small(algorithm, VecNormalize(walks(PPO, wrapper_class=unpaid))).learn(80, Advice(EXPERTS, FIXED))
    assert 10 < np.abs(rewards[0]).max() < potential(2) + 1


def test_logs_evaluations_and_results_hold_the_tasks_own_returns(tmp_path, cli):
    env, advice = walks(PPO), Advice(EXPERTS, "bmc", output=tmp_path / "out")
    evaluation, model = EvalCallback(Monitor(tested := Walk()), eval_freq=80, verbose=0), small(PPO, env)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(160, [advice, evaluation])
    returns = [total for each in env.env_method("get_episode_rewards") for total in each]
    log, episodes = pd.read_csv(tmp_path / "progress.csv").iloc[-1], advice.result.episodes
    assert sum(returns) == sum(episodes.train_return) != sum(episodes.shaped_return) and len(returns) == len(episodes)
    assert log["rollout/ep_rew_mean"] == pytest.approx(np.mean(returns))
    assert evaluation.last_mean_reward == pytest.approx(sum(step[1] + 0.5 for step in tested.steps) / 5)
    assert log["weight/line"] == pytest.approx(advice.result.weights["line"])
    loaded = bayes_shaping.load(tmp_path / "out")
    assert loaded.episodes.equals(episodes) and loaded.summary["steps"] == loaded.summary["env_steps"] == 160
    assert loaded.summary["complete"] and len(list(tmp_path.glob("out/wandb/offline-run-*"))) == 1
    cli("plot", "out")
    with pytest.raises(InputError, match="never overwritten"):
        small(PPO).learn(80, Advice(EXPERTS, "bmc", output=tmp_path / "out"))


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_two_calls_of_learn_are_as_one(algorithm):
    whole = small(algorithm).learn(160, once := Advice(EXPERTS, "bmc"))
    parts = small(algorithm).learn(80, twice := Advice(EXPERTS, "bmc")).learn(80, twice, reset_num_timesteps=False)
    assert same_parameters(whole, parts) and once.result.episodes.equals(twice.result.episodes)


def test_a_second_call_that_resets_the_copies_starts_new_episodes():
    model, advice = small(PPO, env := VecFrameStack(walks(PPO), 2)), Advice(EXPERTS, FIXED)
    model.learn(80, advice).learn(80, advice)
    episodes = advice.result.episodes
    assert sorted(episodes.train_return) == sorted(np.concatenate(env.env_method("get_episode_rewards")))
    assert episodes.train_steps.sum() < advice.result.summary["steps"] == 160  # some were cut short


def test_a_checkpoint_keeps_the_posterior_the_episodes_and_the_shaping_of_the_buffer(tmp_path):
    experts = {"square": EXPERTS["square"], "line": lambda obs, info: 9 * info["x"]}  # which no buffer can be asked
    model, advice = small(DQN), Advice(experts, "bmc")
    before = set(vars(model)), set(vars(model.replay_buffer)), set(vars(model.env))
    model.learn(160, [advice, CheckpointCallback(80, str(tmp_path), save_replay_buffer=True)])
    assert (
        set(vars(model)) - {"_logger"},
        set(vars(model.replay_buffer)),
        set(vars(model.env)) - {"actions"},
    ) == before
    drawn, path = [], tmp_path / "rl_model_160_steps.zip"
    loaded = spying(DQN, lambda model: drawn.append(model.replay_buffer.sample(300))).load(path, walks(DQN))
    loaded.load_replay_buffer(tmp_path / "rl_model_replay_buffer_160_steps.pkl")
    assert set(vars(loaded)) <= set(vars(model)) and set(vars(loaded.replay_buffer)) == before[1]
    with pytest.raises(InputError, match="did not see"), pytest.warns(Caution):
        loaded.learn(2, Advice(experts, "bmc"), reset_num_timesteps=False)
    loaded.train_freq = loaded.train_freq._replace(frequency=1)  # too soon for an episode to end
    loaded.learn(2, resumed := Advice(experts, "bmc", resume=path), reset_num_timesteps=False)
    assert resumed.result.episodes.equals(advice.result.episodes) and resumed.result.summary["env_steps"] == 162
    weights, samples = advice.report["weight"], drawn[-1]
    x = samples.observations[:, 0][ended := samples.dones[:, 0] == 1]
    refunded = samples.next_observations[ended, 0] + 0.5 - weights["square"] * (30 * x**2 + 7) - weights["line"] * 9 * x
    assert resumed.report["weight"] == weights and torch.allclose(samples.rewards[ended, 0], refunded, atol=1e-4)


def test_training_that_another_callback_stops_is_drawn_to_its_end():
    small(PPO).learn(10**15, [advice := Advice(EXPERTS, FIXED), StopTrainingOnMaxEpisodes(5)])
    assert advice.result.summary["complete"] and advice.result.summary["steps"] == advice.model.num_timesteps < 80


def test_an_error_leaves_the_model_as_it_was_and_keeps_the_episodes(tmp_path):
    model, answers = small(SAC), iter(range(100))
    before = set(vars(model)) | {"_logger"}
    with pytest.raises(ExpertError, match="tired"):
        model.learn(160, Advice({"tired": lambda _: next(answers)}, "uniform", output=tmp_path, logger="none"))
    assert set(vars(model)) == before and "step_wait" not in vars(model.env)
    assert not bayes_shaping.load(tmp_path).summary["complete"]


class Doubled(VecEnvWrapper):
    def reset(self):
        return self.venv.reset()

    def step_wait(self):
        observations, rewards, dones, infos = self.venv.step_wait()
        return observations, 2 * rewards, dones, infos


class OwnBuffer(ReplayBuffer):
    def _get_samples(self, rows, env=None):
        return self.rewards[rows]


def hindsight(env):
    return small(DQN, env, replay_buffer_class=HerReplayBuffer)


@pytest.mark.parametrize(
    "make, experts, reason",
    [
        (lambda: small(PPO), {"a": {"advice": lambda obs, action: action}}, "advises on actions"),
        (lambda: ARS("LinearPolicy", Walk()), EXPERTS, "no rewards to shape"),
        (lambda: small(PPO, Doubled(VecNormalize(walks(PPO)))), EXPERTS, "Put VecNormalize outside"),
        (lambda: small(A2C, ShapedReward(Walk(), EXPERTS, GAMMA, FIXED)), EXPERTS, "shaped twice"),
        (lambda: hindsight(walks(DQN, Reach)), {"a": lambda obs, env: 0}, "new goals: expert 'a' takes env"),
        (lambda: hindsight(VecFrameStack(walks(DQN, Reach), 2)), {"near": near}, "new goals.*stacked"),
    ],
)
def test_what_cannot_be_done_rightly_is_refused_before_training(make, experts, reason):
    with pytest.raises(InputError, match=reason):
        (model := make()).learn(80, Advice(experts, "uniform"))
    assert model.num_timesteps == 0 and "train" not in vars(model)


def test_a_buffer_that_reads_rewards_its_own_way_is_refused_before_any_update():
    model = small(DQN, replay_buffer_class=OwnBuffer)
    with pytest.raises(InputError, match="way of its own"):
        model.learn(200, Advice(EXPERTS, "uniform"))
    assert not model.policy.optimizer.state and "train" not in vars(model)


def test_a_model_takes_one_advice():
    with pytest.raises(InputError, match="one Advice"):
        (model := small(PPO)).learn(80, [Advice(EXPERTS, FIXED), Advice(EXPERTS, FIXED)])
    assert "train" not in vars(model.learn(80))


def test_the_wrapper_refuses_to_relabel():
    with pytest.warns(Caution, match="The task has goals"):
        env = ShapedReward(Reach(), {"near": near}, GAMMA, "uniform")
    with pytest.raises(InputError, match=r"sb3\.Advice"):
        hindsight(env).learn(160)


@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO, DQN, QRDQN, SAC, TD3, TQC])
def test_a_saved_agent_acts_as_the_model_does(algorithm, tmp_path):
    env, advice = normalised(walks(algorithm)), Advice(EXPERTS, FIXED)
    model = small(algorithm, env, policy_kwargs={"net_arch": [8], "activation_fn": torch.nn.ELU}).learn(80, advice)
    advice.result.agent.save(tmp_path / "agent.npz")
    agent, seen = bayes_shaping.load_agent(tmp_path / "agent.npz"), np.random.default_rng(0).normal(0, 3, (30, 2))
    expected = model.predict(env.normalize_obs(seen), deterministic=True)[0]
    assert np.array([agent.act(each) for each in seen]) == pytest.approx(expected, abs=1e-5)
    if algorithm is PPO:
        value = model.policy.predict_values(torch.tensor(env.normalize_obs(np.ones((1, 2))))).item()
        assert agent.value(np.ones(2)) == pytest.approx(value * np.sqrt(env.ret_rms.var) + potential(1), rel=1e-4)


class Noisy(gym.Env):
    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, actions

    def reset(self, *, seed=None, options=None):
        self.t, self.last = 0, self.observation_space.sample()
        return self.last, {}

    def step(self, action):
        self.t, self.last = self.t + 1, self.observation_space.sample()
        return self.last, 1.0, False, self.t == 3, {}


@pytest.mark.parametrize(
    "observations, actions",
    [
        (spaces.Dict(image=spaces.Box(0, 255, (40, 36, 3), np.uint8), n=spaces.Discrete(3)), spaces.MultiBinary(2)),
        (spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([2, 3])),
        (spaces.Discrete(4), spaces.Box(np.float32([-1, 0]), np.float32([3, 5]))),
    ],
)
def test_other_spaces_reach_experts_and_agents_as_the_task_gave_them(observations, actions):
    flat = functools.partial(spaces.flatten, observations)
    advice = Advice({"same": lambda obs, env: 1 / np.array_equal(flat(obs), flat(env.unwrapped.last))}, "uniform")
    model = small(A2C, make_vec_env(lambda: Noisy(observations, actions), 2), n_steps=4).learn(8, advice)
    agent = advice.result.agent
    for seen in (observations.sample() for _ in range(5)):
        assert agent.act(seen) == pytest.approx(model.predict(seen, deterministic=True)[0], abs=1e-5)


@pytest.mark.parametrize("array, value", [("rows", np.zeros((3, 2))), ("terms", np.full((3, 2, 2), np.nan))])
def test_damaged_advice_is_refused(array, value, tmp_path):
    small(DQN).learn(40, advice := Advice(EXPERTS, FIXED))
    advice.save(tmp_path / "model")
    np.savez(tmp_path / "bad.npz", **dict(np.load(tmp_path / "model.advice.npz")) | {array: value})
    with pytest.raises(InputError, match=f"damaged: its array {array}"):
        small(DQN).learn(40, Advice(EXPERTS, FIXED, resume=tmp_path / "bad.npz"))


def test_a_saved_agent_names_no_code(tmp_path):
    small(PPO).learn(80, advice := Advice(EXPERTS, FIXED))
    agent = advice.result.agent
    recipe = json.loads(agent.arrays["sb3"].tobytes()) | {"policy": {"class": ["builtins", "print"]}}
    agent.arrays["sb3"] = np.frombuffer(json.dumps(recipe).encode(), np.uint8)
    agent.save(tmp_path / "agent.npz")
    with pytest.raises(InputError, match=r"damaged.*builtins:print is not one of"):
        bayes_shaping.load_agent(tmp_path / "agent.npz")


def sb3(algorithm, **options):
    return {
        "name": "sb3",
        "algorithm": algorithm,
        "copies": 2,
        "kwargs": {"policy_kwargs": {"net_arch": [8]}, **options},
    }


def test_a_job_is_tested_resumed_and_unmoved_by_its_checkpoints(tmp_path, monkeypatch):
    def run(output, stop_at=None):
        def task():
            return gym.wrappers.TimeLimit(Reach(continuous=True), 5)

        steps = itertools.count(1)

        def step(env, action):  # the interruption comes from outside the job, whose fingerprint it must not change
            if next(steps) == stop_at:
                signal.raise_signal(signal.SIGINT)
                assert noticed.wait(60)
            return real_step(env, action)

        monkeypatch.setattr(Monitor, "step", step)
        her = {"replay_buffer_class": "HerReplayBuffer", "buffer_size": 500, "learning_starts": 20, "batch_size": 8}
        learner, task = sb3("SAC", train_freq=4, **her), {"name": "gym", "id": task, "mask": False}
        return bayes_shaping.train(
            task, {"near": near}, learner, posterior="uniform", steps=240, test_every=5, output=output
        )

    def stop(trainer):
        real_stop(trainer)
        noticed.set()

    real_step, real_stop, noticed = Monitor.step, Trainer.stop, threading.Event()
    monkeypatch.setattr(Trainer, "stop", stop)
    whole = run(None)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "out", stop_at=120)
    partial = bayes_shaping.load(tmp_path / "out")
    state = np.load(tmp_path / "out" / "checkpoint" / "state_0.npz", allow_pickle=False)
    assert all(state[name].dtype != object for name in state)
    rows, resumed = len(partial.episodes), run(tmp_path / "out")
    assert 0 < rows < len(resumed.episodes) and resumed.episodes[:rows].equals(whole.episodes[:rows])
    assert resumed.summary["gradient_steps"] == whole.summary["gradient_steps"] == 28
    tested = whole.episodes.episode[whole.episodes.test_return.notna()]
    assert set(tested) == {*range(5, len(whole.episodes), 5), len(whole.episodes)}
    monkeypatch.setattr(checkpoints, "SHORTEST_WAIT", 0.0)
    monkeypatch.setattr(checkpoints, "TIME_SHARE", 1.0)
    paused = run(tmp_path / "paused")
    assert all(np.array_equal(array, whole.agent.arrays[name]) for name, array in paused.agent.arrays.items())


def test_a_checkpoint_holds_all_that_the_next_update_needs():
    def kept(model):
        shaper = make_shaper(Task("walk", model.observation_space, model.action_space, GAMMA, 5), EXPERTS, FIXED)
        shaping = Shaping(
            model, shaper, EXPERTS, make_episode_log(shaper.posterior_state.report, np.zeros((2, 0)), 0, 1)
        )
        return ModelState(shaping)

    first, second = small(SAC).learn(160), small(SAC, seed=1).learn(2)
    restore(kept(second), capture(kept(first)))
    for model in (first, second):
        model.set_random_seed(0)
        model.train(gradient_steps=3, batch_size=16)
    assert same_parameters(first, second) and second.num_timesteps == 160


def test_a_sweep_from_the_command_line_can_be_watched(cli):
    small_ppo = [
        "+learner.kwargs.n_steps=64",
        "+learner.kwargs.policy_kwargs.net_arch=[8]",
        "steps=128",
        "test_every=2",
    ]
    task = ["domain=gym", "domain.id=CartPole-v1", "expert=zero", "logger=none", "hydra.sweep.dir=out"]
    assert cli("train", "-m", "learner=sb3", "learner.algorithm=PPO,A2C", *small_ppo, *task).count("mean test") == 2
    folder = next(Path("out").glob("*/summary.json")).parent
    assert "Wrote" in cli("watch", folder, "--gif", "agent.gif", "--frames", 3)


def test_a_job_obeys_masks_or_refuses():
    made = []
    options = {"posterior": "uniform", "steps": 160, "max_steps": 5}
    bayes_shaping.train(lambda: made.append(Walk()) or made[-1], {}, sb3("MaskablePPO", n_steps=32), **options)
    assert {step[1] for env in made for step in env.steps} == {-3, -2, -1, 0, 1, 2}
    with pytest.raises(InputError, match="MaskablePPO"):
        bayes_shaping.train(Walk, {}, sb3("PPO"), **options)


class Ten(gym.Env):
    """Ten steps that pay 1. It sees whole numbers, and the last is far from the others."""

    observation_space = spaces.Box(0, 255, (2,), np.int32)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.seen(), {}

    def seen(self):
        return np.array([200 if self.t == 10 else 0, 5 * self.t], np.int32)

    def step(self, action):
        self.t += 1
        return self.seen(), 1.0, False, self.t == 10, {}


def returns_of(advice):
    return set(advice.result.episodes.train_return)


@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped", "ignore:You have specified a mini-batch")
@pytest.mark.parametrize("algorithm", [PPO, DQN])
@pytest.mark.parametrize("shared", ["copy", "vector", "subprocess"])
def test_an_evaluation_on_the_training_copies_joins_no_episodes(algorithm, shared):
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
    env = Ten() if shared == "copy" else make_vec_env(Ten, 2, **options if shared == "subprocess" else {})
    with pytest.warns(Caution, match="Something else reset"):
        small(algorithm, env).learn(80, [advice := Advice(EXPERTS, FIXED), EvalCallback(env, eval_freq=27, verbose=0)])
    env.close()
    assert returns_of(advice) == {10}


def test_an_evaluation_between_two_calls_joins_no_episodes():
    model = small(A2C, env := Ten(), n_steps=27).learn(27, advice := Advice(EXPERTS, FIXED))
    evaluate_policy(model, env, 1, warn=False)
    with pytest.warns(Caution, match="Something else reset"):
        model.learn(27, advice, reset_num_timesteps=False)
    assert list(advice.result.episodes.train_return) == [10] * 3
    twin = pickle.loads(pickle.dumps(env))
    twin.reset()
    assert (twin.t, env.t) == (0, 7)


@pytest.mark.filterwarnings("ignore:The model has trained")
@pytest.mark.parametrize("algorithm, options", [(A2C, {"n_steps": 1}), (DQN, {"train_freq": 1})])
@pytest.mark.parametrize("before, rows", [(7, 2), (10, 3)])
def test_an_episode_that_began_before_the_advice_is_left_out(algorithm, options, before, rows):
    model = small(algorithm, Ten(), **options).learn(before)
    model.learn(30, advice := Advice(EXPERTS, FIXED), reset_num_timesteps=False)
    assert list(advice.result.episodes.train_return) == [10] * rows


def test_under_vecnormalize_returns_and_last_states_are_the_tasks_own():
    small(PPO, normalised(make_vec_env(Ten, 2))).learn(80, advice := Advice(EXPERTS, FIXED))
    models = []
    learner = sb3(spying(DQN, models.append), buffer_size=400, learning_starts=390) | {"normalise": True}
    episodes = bayes_shaping.train(Ten, EXPERTS, learner, posterior=FIXED, steps=400, max_steps=10).episodes
    assert returns_of(advice) == set(episodes.train_return) == set(episodes.test_return.dropna()) == {10}
    buffer = models[0].replay_buffer
    assert buffer.next_observations[buffer.timeouts == 1].tolist() == [[200, 50]] * 40


@pytest.mark.filterwarnings("ignore:Each copy normalises")
def test_returns_come_from_beneath_each_copys_normaliser():
    def task():
        return gym.wrappers.NormalizeReward(Ten())

    small(PPO, make_vec_env(task, 2)).learn(80, advice := Advice(EXPERTS, FIXED))
    episodes = bayes_shaping.train(task, EXPERTS, sb3("A2C"), posterior=FIXED, steps=80).episodes
    assert returns_of(advice) == set(episodes.train_return) == set(episodes.test_return.dropna()) == {10}


def test_an_early_checkpoint_never_replaces_later_results(tmp_path):
    def resume(steps):
        path = tmp_path / f"rl_model_{steps}_steps"
        advice = Advice(EXPERTS, FIXED, resume=path, output=tmp_path / "out", logger="none")
        PPO.load(path, make_vec_env(Ten, 2), device="cpu").learn(80, advice, reset_num_timesteps=False)

    def rows(name):
        return len(bayes_shaping.load(tmp_path / name).episodes)

    def interrupt(model):
        if model.num_timesteps == 320:
            raise KeyboardInterrupt

    advice = Advice(EXPERTS, FIXED, output=tmp_path / "out", logger="none")
    model = small(spying(PPO, interrupt), make_vec_env(Ten, 2)).learn(
        240, [advice, CheckpointCallback(40, str(tmp_path))]
    )
    with pytest.raises(InputError, match="came after this checkpoint"):
        resume(80)
    assert rows("out") == 24
    with pytest.raises(KeyboardInterrupt):
        model.learn(160, advice, reset_num_timesteps=False)
    with pytest.warns(Caution, match="out-interrupted-1"):
        resume(160)
    assert (rows("out"), rows("out-interrupted-1")) == (24, 32)


def test_a_model_named_like_advice_keeps_its_file(tmp_path):
    path = tmp_path / "model.npz"
    small(DQN).learn(2, advice := Advice(EXPERTS, FIXED)).save(path)
    advice.save(path)
    assert DQN.load(path).num_timesteps == 40 and (tmp_path / "model.npz.advice.npz").exists()


def test_a_model_or_a_part_that_gives_no_value_is_refused_as_an_expert(tmp_path):
    dqn, ppo, sac = small(DQN), small(PPO), small(SAC)
    parts = [dqn, dqn.policy, dqn.predict, functools.partial(ppo.policy.predict, deterministic=True), ppo.policy]
    parts += [ppo.policy.features_extractor, sac.actor, sac.critic, small(QRDQN).quantile_net]
    for expert in [*parts, {"agent": ppo}, {"advice": dqn.predict}, {"function": dqn.policy, "batched": True}]:
        with pytest.raises(InputError, match=r"'old' cannot be used: Stable-Baselines3's \S+ does not.*q_net"):
            Advice({"old": expert})
    ppo.save(tmp_path / "model")
    torch.save({}, tmp_path / "weights.pt")
    for name, reason in [("model.zip", "is a Stable-Baselines3 model"), ("weights.pt", "is not a saved agent")]:
        with pytest.raises(InputError, match=reason):
            bayes_shaping.train(Walk, {"old": {"agent": tmp_path / name}})


def test_a_q_network_gets_images_as_its_own_predict_gives_them():
    space = spaces.Box(0, 255, (40, 36, 3), np.uint8, seed=0)
    model, images = small(DQN, Noisy(space, spaces.Discrete(2))), np.array([space.sample() for _ in range(3)])
    expected = model.q_net(torch.tensor(np.moveaxis(images, -1, 1))).amax(1)
    assert torch.allclose(ModuleValue(model.q_net, space)(images), expected)


def test_a_policy_whose_weights_are_not_in_torch_is_refused():
    model = small(PPO)
    model.policy = torch.nn.Module()  # as in SBX
    with pytest.raises(InputError, match=r"outside torch.*ShapedReward"):
        model.learn(80, Advice(EXPERTS, FIXED))


class Pooled(VecEnvWrapper):
    """Like the adapter in EnvPool's examples, it wraps something that is no VecEnv."""

    def reset(self):
        return self.venv.reset()[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        seen, rewards, terminated, truncated, _ = self.venv.step(self.actions)
        infos = [{} for _ in seen]
        for i in np.flatnonzero(terminated | truncated):
            infos[i]["terminal_observation"] = seen[i].copy()
            seen[i] = self.venv.reset(np.array([i]))[0]
        return seen, rewards, terminated | truncated, infos


@pytest.mark.filterwarnings("ignore:The `render_mode`", "ignore:.*precision lowered")
def test_advice_on_an_adapter_of_envpool():
    pool = pytest.importorskip("envpool").make_gymnasium("CartPole-v1", num_envs=2, num_threads=1)
    model = small(PPO, VecMonitor(Pooled(pool)), seed=None).learn(400, advice := Advice(EXPERTS, FIXED))
    assert list(advice.result.episodes.train_return) == [episode["r"] for episode in model.ep_info_buffer]


@pytest.mark.parametrize("flags", [1, 3])
def test_the_agent_of_maskable_ppo_acts_on_flags(flags):
    task, mask = Noisy(Walk.observation_space, spaces.MultiBinary(flags)), np.array([0, 1, 1, 1, 1, 0][: 2 * flags])
    task.action_masks = lambda: mask
    model = small(MaskablePPO, task, batch_size=40).learn(40, advice := Advice(EXPERTS, FIXED))
    agent = advice.result.agent
    for seen in np.random.default_rng(0).normal(0, 3, (10, 2)):
        for legal in (None, mask):
            assert np.array_equal(
                agent.act(seen, legal), model.predict(seen, deterministic=True, action_masks=legal)[0]
            )


def test_a_job_finds_the_policy_of_recurrent_ppo():
    learner = sb3("RecurrentPPO", n_steps=20, batch_size=40, n_epochs=1, policy_kwargs={"lstm_hidden_size": 4})
    result = bayes_shaping.train(Ten, EXPERTS, learner, posterior=FIXED, steps=80)
    assert result.summary["gradient_steps"] == 2 and result.summary["final"]["test_return"] == 10


@pytest.mark.parametrize(
    "learner, reason",
    [(sb3("DQN"), r"replay memory would take 7.5 GiB.*buffer_size=267\d+"), (sb3("PPO", n_steps=10**6), "n_steps=")],
)
def test_a_buffer_beyond_the_limit_is_refused(learner, reason):
    with pytest.raises(InputError, match=reason):
        bayes_shaping.train(lambda: Noisy(spaces.Box(0, 1, (1000,)), spaces.Discrete(2)), {}, learner)


def test_importing_the_package_imports_no_learning_library():
    code = "import sys, bayes_shaping as b; b.load_agent; assert not {'stable_baselines3', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("held", "sign"), [("sweep", "sweep-comparison.json"), ("comparison", "rounds.json")])
def test_the_callback_does_not_write_into_another_kind_of_folder(held, sign, tmp_path):
    (tmp_path / sign).touch()
    with pytest.raises(InputError, match=f"already holds a {held}"):
        small(PPO).learn(16, Advice(EXPERTS, FIXED, output=tmp_path, logger="none"))
    assert {path.name for path in tmp_path.iterdir()} <= {sign, ".lock"}
