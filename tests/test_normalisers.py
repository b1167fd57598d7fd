"""Tasks whose wrappers keep running statistics."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import NormalizeObservation, NormalizeReward
from gymnasium.wrappers.utils import RunningMeanStd

import bayes_shaping
from bayes_shaping import InputError, train
from bayes_shaping.api import make_job
from bayes_shaping.experts.base import Problem
from bayes_shaping.persistence.state import capture, restore
from bayes_shaping.tasks.normalisers import Statistics, running_moments
from bayes_shaping.training.trainer import Trainer
from bayes_shaping.training.vector import STARTED

TABLE = {"name": "q", "bins": 9}  # no state may lie on the edge of a bin
PPO = {"name": "ppo", "copies": 2, "rollout": 32, "batch": 32, "hidden": [16], "lr": 0.01, "lr_min": 0.01}


class Climb(gym.Env):
    """Shows 100 to 108 in turn. Action 0 pays on the first four steps, and action 1 on the last four."""

    observation_space, action_space = gym.spaces.Box(100, 108, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.float32([100]), {}

    def step(self, action):
        self.steps += 1
        return np.float32([100 + self.steps]), float(action == (self.steps > 4)), self.steps == 8, False, {}


class Centred(gym.ObservationWrapper):
    """A user's own normaliser. `last` belongs to the episode."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space, self.mean, self.seen, self.last = gym.spaces.Box(-9, 9, (1,)), 0.0, 0, 0.0

    def observation(self, observation):
        self.seen, self.last = self.seen + 1, observation
        self.mean += (observation - self.mean) / self.seen
        return np.float32(observation - self.mean)


def normalised():
    return NormalizeObservation(Climb())


def earned(agent, env):
    observation, total = env.reset()[0], 0
    for _ in range(8):
        observation, reward, *_ = env.step(agent.act(observation))
        total += reward
    return total


@pytest.mark.parametrize(
    ("task", "learner"),
    [
        (normalised, TABLE),
        (normalised(), TABLE),
        (lambda: Centred(Climb()), TABLE | {"bins": 13}),
        (normalised, PPO),
        (normalised(), PPO),
        (lambda: Centred(Climb()), PPO),
    ],
)
def test_a_saved_agent_earns_on_a_new_copy_what_its_tests_earned(task, learner, tmp_path):
    make = task if callable(task) else normalised
    result = train(task, learner=learner, steps=2400, gamma=0.5)
    result.agent.save(tmp_path / "agent.npz")
    agent = bayes_shaping.load_agent(tmp_path / "agent.npz")
    with pytest.warns(UserWarning, match="prepare"):
        assert earned(agent, make()) < 8
    assert earned(agent, agent.prepare(make())) == result.episodes.test_return.iloc[-1] == 8
    played = make_job(make).open()
    assert [moment.score for moment in played.roll(agent.policy(played, 0.0, 0), episodes=1)][-1] == 8
    assert not any(name.endswith("last") for name in agent.arrays)
    with pytest.raises(InputError, match="which this task lacks"):
        agent.prepare(Climb())


@pytest.mark.parametrize(
    ("task", "learner"),
    [(normalised(), "q"), (normalised, PPO), (normalised, {"name": "sb3", "copies": 2, "kwargs": {"n_steps": 32}})],
)
def test_every_copy_teaches_one_set_of_statistics_and_tests_teach_nothing(task, learner):
    arrays = train(task, learner=learner, steps=64, test_every=1).agent.arrays
    count, mean = (arrays[f"statistics.NormalizeObservation.0.obs_rms.{key}"] for key in ("count", "mean"))
    waiting = 0 if learner == "q" else 2  # each copy has begun its next episode
    assert count == pytest.approx(72 + waiting, abs=0.01)
    assert mean == pytest.approx((72 * 104 + waiting * 100) / (72 + waiting), abs=0.01)


def test_copies_in_other_processes_share_them_too():
    def make():
        return NormalizeReward(NormalizeObservation(gym.make("CartPole-v1")))

    here, there = (
        train({"name": "gym", "id": make, "vector": each}, learner=PPO, steps=300) for each in ("sync", "async")
    )
    assert here.episodes.equals(there.episodes)
    assert all(np.array_equal(array, there.agent.arrays[name]) for name, array in here.agent.arrays.items())


def test_a_checkpoint_of_ppo_keeps_them():
    job = make_job(normalised, learner=PPO, steps=64)
    runner = Trainer(job, job.open()).runner
    run = runner.make(0)
    runner.compile(run)(run)
    state = {name: array.copy() for name, array in capture(runner.state_of(run)).items()}
    resumed = runner.make(0)
    restore(runner.state_of(resumed), state)
    tester = resumed.tester.python.owner
    tester.handle(0)
    assert tester.observations[STARTED, 0] == pytest.approx(-1.48, abs=0.01)  # a new wrapper would show 0.01


def test_moments_learned_side_by_side_add_up():
    samples = np.random.default_rng(0).normal(1e6, 3, (4, 5, 1))
    statistics, rows = Statistics(running_moments(normalised())), []
    for copy in samples[1:]:
        moments = RunningMeanStd(0, (1,))
        moments.update(samples[0])
        statistics.values[:] = moments.count, *moments.mean, *moments.var
        moments.update(copy)
        rows.append([moments.count, *moments.mean, *moments.var])
    statistics.merge(np.array(rows))
    assert statistics.values == pytest.approx([20, samples.mean(), samples.var()], rel=1e-8)


def test_as_an_expert_an_agent_sees_what_it_saw_in_training():
    agent = train(normalised, steps=2400, gamma=0.5).agent
    job = make_job(normalised, {"old": agent})
    task = job.open()
    potential = job.expert["old"].build(Problem(job.domain, task, job.protocol))
    advised = [potential(m.environment.observation) for m in task.roll(lambda environment: 0, episodes=1)]
    env = agent.prepare(normalised())
    seen = [env.reset()[0], *(env.step(0)[0] for _ in range(8))]
    assert advised == pytest.approx(list(map(agent.value, seen))) and np.ptp(advised) > 0.5


@pytest.mark.parametrize("learner", ["q", "dqn", PPO, {"name": "sb3", "copies": 2, "kwargs": {"n_steps": 32}}])
def test_scores_are_in_the_tasks_own_reward_and_the_learner_gets_the_normalised_one(learner):
    table = train(lambda: NormalizeReward(gym.make("CartPole-v1")), learner=learner, steps=200).episodes
    tested = table.dropna(subset="test_return")
    assert (table.train_return == table.train_steps).all() and (table.shaped_return != table.train_return).all()
    assert len(tested) and (tested.test_return == tested.test_steps).all()


def test_wrappers_inside_a_normaliser_of_rewards_are_the_task_and_those_outside_are_not():
    def make():
        doubled = gym.wrappers.TransformReward(Climb(), lambda reward: 2 * reward)
        return gym.wrappers.ClipReward(NormalizeReward(doubled), -0.1, 0.1)

    task = make_job(make).open()
    assert [moment.score for moment in task.roll(lambda environment: 0, episodes=2)][-1] == 8
