"""PPO against answers known without it: closed forms, torch, and small tasks."""

import re
import tracemalloc

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import tasks
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from test_checkpoints import FUSE, Fused, ctrl_c, stopped
from test_tracking import read_back

import bayes_shaping
from bayes_shaping import InputError, check, train
from bayes_shaping.api import make_job
from bayes_shaping.learners.advantages import estimate_advantages
from bayes_shaping.learners.frames import make_frames
from bayes_shaping.learners.policies import make_policy
from bayes_shaping.settings.config import choices
from bayes_shaping.tasks.task import Task
from bayes_shaping.training.trainer import Trainer

SMALL = {"name": "ppo", "copies": 4, "rollout": 32, "batch": 64, "hidden": [16], "lr": 0.01}
PAIR = SMALL | {"copies": 2}  # for vector=async, where each copy starts a process
ONE = spaces.Discrete(1)


def test_gae_is_the_discounted_sum_of_errors_and_stops_at_each_end():
    values, rewards = np.c_[[1.0, 2, 3, 4, 5]], np.c_[[1.0, 0, 2, 1]]
    ended, last_values = np.c_[[False, True, False, False]], np.c_[[0.0, 10, 0, 0]]  # cut short, in a state worth 10
    advantages = np.zeros((4, 1))
    estimate_advantages(rewards, values, ended, last_values, 0.5, 0.4, advantages)
    errors = [1 + 0.5 * 2 - 1, 0 + 0.5 * 10 - 2, 2 + 0.5 * 4 - 3, 1 + 0.5 * 5 - 4]
    assert advantages[:, 0] == pytest.approx(
        [errors[0] + 0.2 * errors[1], errors[1], errors[2] + 0.2 * errors[3], errors[3]]
    )


@pytest.mark.parametrize(("terminates", "value"), [(True, 1 + 0.9), (False, 10.0)])
@pytest.mark.parametrize("potential", [0.0, 5.0])
def test_the_critic_bootstraps_at_a_time_limit_and_not_at_an_end(terminates, value, potential):
    def make():
        return tasks.Scripted(
            spaces.Discrete(2), 0, lambda step, _: (step % 2, 1.0, terminates and step == 2, False, {})
        )

    result = train(make, {"e": lambda _: potential}, SMALL, posterior="uniform", gamma=0.9, max_steps=2, steps=20_000)
    assert result.agent.value(0) == pytest.approx(value, abs=0.1)


@settings(max_examples=30)
@given(
    st.integers(0, 10**6), st.sampled_from([spaces.Discrete(4), spaces.MultiDiscrete([9, 8]), spaces.Box(-1, 1, (3,))])
)
def test_the_policys_gradient_is_torchs(seed, space):
    rng, task = np.random.default_rng(seed), Task("", ONE, space, 1.0, 1)
    policy, n = make_policy(task, 0.2, 0.3), task.heads.outputs
    old, offsets, action, found = (
        rng.normal(size=n),
        rng.normal(size=n),
        np.zeros(len(task.heads.choices) or n),
        np.zeros(n),
    )
    sampled = policy.sample(old, offsets, rng, False, action), rng.normal()
    outputs, log_std = torch.tensor(old + rng.normal(0, 0.2, n), requires_grad=True), torch.zeros(n, requires_grad=True)
    policy.gradient(outputs.detach().numpy(), offsets, action, sampled, 1.0, found)

    def log_chance_and_entropy(values):
        if not task.heads.choices:
            normal = torch.distributions.Normal(values, log_std.exp())
            return normal.log_prob(torch.tensor(action)).sum(), normal.entropy().sum()
        values = values + torch.tensor(offsets)
        parts = [torch.distributions.Categorical(logits=each) for each in values.split(task.heads.choices)]
        return sum(p.log_prob(torch.tensor(a)) for p, a in zip(parts, action, strict=True)), sum(
            p.entropy() for p in parts
        )

    new, entropy = log_chance_and_entropy(outputs)
    ratio = (new - log_chance_and_entropy(torch.tensor(old))[0].detach()).exp()
    (-torch.min(ratio * sampled[1], ratio.clamp(0.8, 1.2) * sampled[1]) - 0.3 * entropy).backward()
    assert found == pytest.approx(outputs.grad.numpy(), abs=1e-5)
    if not task.heads.choices:
        assert policy.adam[0] == pytest.approx(log_std.grad.numpy(), abs=1e-4)


@pytest.mark.parametrize("task", ["CartPole-v1", "Pendulum-v1"])
def test_the_fused_kernel_and_torch_agree(task):
    learner = {**SMALL, "hidden": [24, 70], "lr": 0.001}
    ours, theirs, longer = (
        train(task, learner=learner | {"backend": backend}, max_steps=20, steps=steps).agent.arrays
        for backend, steps in [("auto", 512), ("torch", 512), ("auto", 1024)]
    )
    for name in ("layer_0", "layer_1", "layer_2", "critic_layer_1"):
        assert ours[name] == pytest.approx(theirs[name], abs=5e-4) and longer[name] != pytest.approx(
            theirs[name], abs=5e-4
        )


class Target(gym.Env):
    """One step, which pays for coming near to one action."""

    observation_space = ONE

    def __init__(self, actions, best):
        self.action_space, self.best = actions, np.array(best)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return 0, -float(np.abs(action - self.best).sum()), True, False, {}


@pytest.mark.parametrize(
    ("actions", "best"),
    [
        (spaces.Discrete(3, start=5), 6),
        (spaces.MultiDiscrete([2, 3]), [1, 2]),
        (spaces.MultiDiscrete([30, 30, 30]), [3, 29, 17]),
        (spaces.MultiBinary(7), [1, 0, 1, 1, 0, 0, 1]),
        (spaces.Box(10, 20, (1, 2)), [[12, 20]]),
        (spaces.Box(10, np.inf, (1,)), [11.5]),
        (spaces.Box(-np.inf, -10, (1,)), [-11.5]),
    ],
    ids=str,
)
def test_every_kind_of_action_is_learned_and_saved(actions, best, tmp_path):
    train(lambda: Target(actions, best), learner=SMALL, steps=8000, output=tmp_path)
    action = bayes_shaping.load_agent(tmp_path).act(0)
    assert action == pytest.approx(np.array(best), abs=0.3) and np.shape(action) == actions.shape


@pytest.mark.parametrize("through", ["info", "method"])
def test_masks_are_obeyed(through):
    agent = train(lambda: tasks.Strict(through), learner=SMALL, steps=4000).agent
    assert [agent.act(cell, mask=np.arange(3) != cell) for cell in range(3)] == [1, 2, 0]


def test_a_mask_for_each_dimension_is_obeyed():
    class Masked(Target):
        def action_masks(self):
            return np.tile(np.arange(30) != 7, 3)

        def step(self, action):
            assert 7 not in action
            return super().step(action)

    assert train(lambda: Masked(spaces.MultiDiscrete([30] * 3), [7] * 3), learner=SMALL, steps=2000).summary["complete"]


def test_the_defaults_learn_cartpole_with_tests_in_under_a_fifth_of_the_steps(cli):
    cli(
        "train",
        "domain=cartpole",
        "domain.stop_after=0",
        "expert=[]",
        "learner=ppo",
        "steps=100000",
        "hydra.run.dir=out",
    )
    result, table = bayes_shaping.load("out"), pd.read_csv("out/episodes.csv")
    assert result.curves()[0, -40:].mean() > 200 > 5 * table.train_return[:20].mean() and result.curves().shape == (
        1,
        200,
    )
    assert table.test_return.isna().mean() > 0.5 and table.test_return.notna().iloc[-1]
    assert table.test_steps.sum() < 0.2 * table.train_steps.sum() and 100_000 < result.summary["env_steps"] < 120_000
    logged = read_back("out")
    assert logged.step.iloc[-1] == 100_000 and logged.test_steps.iloc[-1] == result.curves()[0, -1]
    assert re.search(r"return [2-5]\d\d ", cli("watch", "out", "--gif", "agent.gif", "--episodes", 1, "--frames", 502))


@pytest.mark.parametrize("posterior", choices("posterior"))
def test_it_runs_on_a_built_in_domain_with_every_posterior(posterior):
    compiled = posterior in ("bmc", "calibrated")  # each of the others would take seconds to compile
    learner = SMALL | {"rollout": 16, "epochs": 1}
    result = train(
        "gridworld", ["opt", "good"], learner, posterior=posterior, max_steps=20, episodes=9, compiled=compiled
    )
    is_shaped = (result.episodes.shaped_return != result.episodes.train_return).any()
    assert len(result.episodes) == 9 and is_shaped == (posterior != "calibrated")


@pytest.mark.parametrize("learner", ["q", SMALL])
def test_a_budget_in_steps_and_tests_at_intervals(learner):
    table = train("CartPole-v1", learner=learner, steps=3000, test_every=7).episodes
    assert table.train_steps.sum() <= table.step.max() and 2000 < table.step.max() < 3600
    assert table.episode[table.test_return.notna()].tolist() == sorted({*range(7, len(table) + 1, 7), len(table)})
    with pytest.raises(InputError, match="not both"):
        train("CartPole-v1", learner=learner, steps=3000, episodes=7)


def angle(observation):
    return -abs(observation[2])


SAME_ADVICE = {
    "env": lambda observation, env: -abs(np.float32(env.unwrapped.state[2])),
    "info": lambda info: info["angle"],
    "batched": {"function": lambda observations: -abs(observations[:, 2]), "batched": True},
    "batched with env": {
        "function": lambda _, env: [-abs(np.float32(e.unwrapped.state[2])) for e in env],
        "batched": True,
    },
}


class Telling(gym.Wrapper):
    def reset(self, **options):
        observation, _ = super().reset(**options)
        return observation, {"angle": angle(observation)}

    def step(self, action):
        observation, *outcome, _ = super().step(action)
        return observation, *outcome, {"angle": angle(observation)}


TELLING = {"name": "gym", "id": "CartPole-v1", "wrappers": [Telling], "max_steps": 15}


@pytest.mark.parametrize("kind", SAME_ADVICE)
@pytest.mark.parametrize(("learner", "vector"), [("q", "sync"), (SMALL, "sync"), (PAIR, "async")])
def test_an_expert_may_take_info_or_env_or_a_batch_in_any_process(kind, learner, vector):
    shaped = {"posterior": {"name": "calibrated", "tilt": None}, "steps": 600}
    plain = train(TELLING, {"e": angle}, learner, **shaped).episodes
    assert train(TELLING | {"vector": vector}, {"e": SAME_ADVICE[kind]}, learner, **shaped).episodes.equals(plain)
    assert (plain.shaped_return != plain.train_return).any() and (plain.train_steps == 15).any()


@pytest.mark.parametrize("kind", SAME_ADVICE)
def test_so_too_in_check_and_the_wrappers(kind):
    def rewards(expert, mode, asynchronous=False, inside=False):
        def make():
            env = Telling(gym.make("CartPole-v1", max_episode_steps=5))
            return bayes_shaping.AskInside(env, {"e": expert}) if inside else env

        envs = (gym.vector.AsyncVectorEnv if asynchronous else gym.vector.SyncVectorEnv)(
            [make] * 2, autoreset_mode=mode
        )
        envs = bayes_shaping.VectorShapedReward(envs, {"e": expert}, 0.9, "uniform")
        envs.reset(seed=0)
        found = [envs.step(np.array([0, 1]))[1].tolist() for _ in range(12)]
        envs.close()
        return found

    expert = SAME_ADVICE[kind]
    assert len({check(TELLING, {"e": e}, steps=50).experts["e"].low for e in (angle, expert)}) == 1
    assert rewards(expert, "NextStep") == rewards(angle, "NextStep")
    assert rewards(expert, "SameStep", True, True) == rewards(angle, "SameStep")
    if "env" in kind:
        with pytest.raises(InputError, match="AskInside"):
            rewards(expert, "SameStep")


def test_a_torch_expert_is_called_on_the_batch():
    class Counting(torch.nn.Module):
        def forward(self, batch):
            sizes.append(len(batch))
            return batch[:, :1]

    sizes = []
    train("Pendulum-v1", {"e": Counting()}, SMALL, max_steps=10, steps=128)
    assert set(sizes) == {4}


@pytest.mark.parametrize("vector", ["sync", "async"])
@pytest.mark.parametrize(
    ("expert", "cause"),
    [
        (lambda _: 1 / 0, "'e' raised ZeroDivisionError"),
        ({"function": lambda batch: batch, "batched": True}, "a finite number for each of 2 observations"),
        ({"advice": lambda seen, action: 0, "form": "dpba"}, "can only be steered"),
    ],
)
def test_bad_advice_gets_a_short_error(vector, expert, cause):
    with pytest.raises(InputError, match=cause):
        train({"name": "gym", "id": "CartPole-v1", "vector": vector}, {"e": expert}, PAIR, steps=100)


def test_envpool_trains_repeats_itself_and_gives_info():
    task = {"name": "gym", "id": "Pendulum-v1", "vector": "envpool", "max_steps": 10}
    first, again = (
        train(
            task, {"clock": lambda info: info["elapsed_step"]}, SMALL, posterior="uniform", gamma=1.0, steps=500
        ).episodes
        for _ in range(2)
    )
    assert first.equals(again) and (first.shaped_return - first.train_return).to_numpy() == pytest.approx(10)
    with pytest.raises(InputError, match="EnvPool has no task"):
        train(task | {"id": "Nothing-v0"}, learner=SMALL)


def test_a_task_that_cannot_be_copied_trains_on_its_one_copy():
    env = gym.make("CartPole-v1")
    env.unwrapped.handle = (_ for _ in ())
    with pytest.warns(UserWarning, match="one copy trains"):
        assert train(env, learner=SMALL, steps=6000, runs=2).curves("train_return")[:, -20:].mean() > 50


@pytest.mark.filterwarnings("ignore:The job in")
def test_a_checkpoint_keeps_the_networks_the_normalisers_and_the_posterior(tmp_path):
    job = lambda: Fused(gym.make("CartPole-v1")), {"e": angle}, SMALL
    before = stopped(14_000, ctrl_c, *job, steps=16_000, output=tmp_path).episodes
    after = train(*job, steps=16_000, output=tmp_path).episodes
    assert after[: len(before) - 2].equals(before[:-2]) and FUSE["steps"] < 8000
    new = after[len(before) :]
    assert new.train_return.mean() > 4 * before.train_return[:10].mean()
    assert new.trust_e.iloc[0] == pytest.approx(before.trust_e.iloc[-1], abs=0.1)


def test_memory_does_not_grow_with_the_steps_trained():
    job = make_job("CartPole-v1", {"e": angle}, SMALL, steps=10**9)
    runner = Trainer(job, job.open()).runner
    run = runner.make(0)
    loop = runner.compile(run)
    tracemalloc.start()
    run.episode_log.steps = 10**9 - 20_000
    loop(run)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.episode_log.finished and peak < 30_000


class Push(gym.Env):
    """Pays only for ten steps in a row that push more than halfway to the side that it shows."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        self.run = 0
        self.side = 1
        return np.float32([self.side]), {}

    def step(self, action):
        self.run, self.side = (self.run + 1) * int(self.side * action[0] > 0.5), -self.side
        return np.float32([self.side]), float(self.run == 10), self.run == 10, False, {}


SIDES = np.tile([[1.0], [-1.0]], (25, 1))
SHOWN = SIDES, 0.9 * SIDES


@pytest.mark.parametrize(
    "expert",
    [
        {"advice": lambda seen, action: seen[0] * action[0]},
        {"demonstrations": SHOWN},
        {"demonstrations": pd.DataFrame({"Obs 0": SHOWN[0].ravel(), "action": SHOWN[1].ravel()}), "method": "hat"},
    ],
    ids=["advice", "arrays", "DataFrame"],
)
def test_advice_on_continuous_actions_finds_a_reward_that_is_mostly_missed_without_it(expert):
    advised, alone = (train(Push, e, SMALL, max_steps=20, steps=6000, runs=8) for e in ({"e": expert}, {}))
    assert advised.curves().mean() > max(0.2, 2 * alone.curves().mean())
    assert check(Push, {"e": expert}, max_steps=20, steps=40).ok


def test_advice_on_listed_actions_tilts_ppo():
    advice = {"right": {"advice": lambda state, action: action}}
    advised, alone = (train(lambda: tasks.corridor(30), e, SMALL, max_steps=45, steps=20_000) for e in (advice, {}))
    assert advised.curves()[0, -1] == 1 and alone.episodes.train_return.sum() == 0


def test_continuous_actions_are_recorded_and_read_back_and_an_agent_advises(cli):
    task = "domain=gym", "domain.id=Pendulum-v1", "domain.max_steps=20", "learner=ppo", "steps=10", "logger=none"
    cli("train", *task, "hydra.run.dir=old")
    cli("record", "old", "--episodes", 2, "--out", "demos.csv")
    table, agent = pd.read_csv("demos.csv"), bayes_shaping.load_agent("old")
    seen = table.filter(like="obs_").to_numpy()
    assert table.action.to_numpy() == pytest.approx([agent.act(row)[0] for row in seen], abs=1e-6)
    np.savez("demos.npz", observations=seen, actions=table.action)
    kinds = {"a": {"demonstrations": "demos.csv"}, "b": {"demonstrations": "demos.npz"}, "old": "old"}
    kinds["mapped"] = {"agent": "old", "action_map": lambda action: action}
    report = check("Pendulum-v1", kinds, agent="old", max_steps=20, steps=40).experts
    assert report["a"].high == report["b"].high == pytest.approx(1) and report["mapped"].high == pytest.approx(0)
    assert cli("train", *task, "+expert.old.agent=old").count("old") >= 1
    with pytest.raises(InputError, match=r"shape \(40, 2\)"):
        check("Pendulum-v1", {"a": {"demonstrations": (seen[:, :2], table.action)}})


@pytest.mark.parametrize("shape", [(4, 36, 36), (36, 36, 4)])
def test_stacked_frames_are_stored_once_and_come_back_whole(shape):
    planes, frames = np.random.default_rng(0).integers(256, size=(13, 36, 36)), make_frames(10, shape)
    states = [np.moveaxis(planes[t : t + 4], 0, shape.index(4)).ravel().astype(np.float32) for t in range(10)]
    for row in range(9):
        frames.put(row, 0, states[row])
        frames.put(row, 1, states[row + 1])
    out = np.zeros_like(states[0])
    frames.get(5, 1, None, out)
    assert frames.planes == 13 and frames.ring.dtype == np.uint8 and np.array_equal(out, states[6])


class Lamp(gym.Env):
    """The action that pays is the side of the picture that is lit."""

    action_space = spaces.Discrete(2)

    def __init__(self, side=36):
        self.observation_space = spaces.Box(0, 255, (side, side, 4), np.uint8)

    def picture(self, lit):
        image = np.zeros(self.observation_space.shape, np.uint8)
        image[:, 18 * lit : 18 * lit + 18] = 255
        return image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit = self.np_random.integers(2)
        return self.picture(self.lit), {}

    def step(self, action):
        return self.picture(0), float(action == self.lit), True, False, {}


@pytest.mark.parametrize("learner", [{"name": "dqn", "batch": 16, "warm_up": 0}, SMALL | {"rollout": 16}])
def test_images_are_learned_by_a_convolutional_network_that_can_be_saved(learner, tmp_path):
    train(Lamp, learner=learner | {"lr": 3e-4}, steps=256, test_every=1000, output=tmp_path)
    agent = bayes_shaping.load_agent(tmp_path)
    assert [agent.act(Lamp().picture(lit)) for lit in (0, 1)] == [0, 1]


@pytest.mark.parametrize("learner", ["dqn", "ppo"])
def test_84_by_84_by_4_fits_the_default_limits(learner):
    job = make_job(lambda: Lamp(84), learner=learner, steps=10**7)
    assert Trainer(job, job.open()).runner.make(0).agent.export(*[np.ones(1)] * (learner == "dqn"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_ppo_learns_on_the_gpu():
    assert (
        train(lambda: Target(spaces.Discrete(3), 1), learner=SMALL | {"device": "cuda"}, steps=2000).agent.act(0) == 1
    )


def test_on_a_sparse_task_the_potential_is_as_high_as_the_prize_unless_told_otherwise():
    def scale(**changes):
        posterior, near = {"name": "calibrated", "tilt": None, **changes}, {"near": lambda cell: cell.sum()}
        result = train({"name": "maze", "max_steps": 30}, near, SMALL, posterior=posterior, steps=120)
        return result.episodes.scale_near.max()

    assert scale() == scale(height=1) > 2 * scale(height=0.1) > 0
