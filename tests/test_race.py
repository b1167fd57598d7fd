"""The race: its rule against scipy and closed forms, and PPO under it."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import tasks
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from test_checkpoints import Fused, ctrl_c, stopped
from test_invariance import clear_mdps
from test_ppo import SMALL

import bayes_shaping
from bayes_shaping import InputError, train
from bayes_shaping.api import make_job
from bayes_shaping.compiler.cache import compiling
from bayes_shaping.compiler.links import bind
from bayes_shaping.posteriors.calibrated import Calibrated
from bayes_shaping.shaping.race import ADVISED, CONTROL, Race, RaceSettings
from bayes_shaping.training.ppo.allocation import make_allocation
from bayes_shaping.training.trainer import Trainer


def new_race(experts=2):
    return Race(
        [f"e{k}" for k in range(experts)], RaceSettings(tilt=1.0, least=0.03, weighs=True), np.random.default_rng(0)
    )


def play(race, control, advised):
    race.note_episodes(np.repeat([CONTROL, ADVISED], [len(control), len(advised)]), np.r_[control, advised])


def predict(race, slopes, rollouts=30):
    """Rewards are this sum of independent experts, with noise."""
    rng = np.random.default_rng(0)
    for _ in range(rollouts):
        levels = rng.normal(size=(len(slopes), 2000))
        race.note_rollout(5 + 1000 * levels, np.array(slopes) @ levels + rng.normal(size=2000), 0.1)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(2, 30))
def test_the_chance_is_welchs_t_with_the_freedom_of_the_smaller_sample(seed, n, m):
    rng, race = np.random.default_rng(seed), new_race()
    control, advised = rng.normal(3, 1, n), rng.normal(3.3, 2, m)
    play(race, control[:1], advised[:1])
    assert race.chance == 0.5 and race.leader == CONTROL
    play(race, control[1:], advised[1:])
    t = stats.ttest_ind(advised, control, equal_var=False).statistic
    assert race.chance == pytest.approx(stats.t.cdf(t, min(n, m) - 1))
    assert race.leader == (advised.mean() > control.mean())
    assert race.share() == pytest.approx(np.clip(race.chance, 1 / 8, 7 / 8))


@pytest.mark.parametrize(("gain", "least", "most"), [(0.0, 0.005, 0.05), (1.0, 0.9, 1.0)])
def test_one_judgement_seldom_crowns_advice_that_gains_nothing(gain, least, most):
    rng, wins = np.random.default_rng(0), []
    for _ in range(600):
        play(race := new_race(), rng.normal(size=30), rng.normal(gain, size=30))
        wins.append(race.decide(0, 0.1) == ADVISED)
    assert least <= np.mean(wins) <= most


@pytest.mark.parametrize(("advised", "winner"), [(0.1, None), (0.2, ADVISED), (0.0, CONTROL)])
def test_returns_that_never_vary_tie_only_if_they_are_equal(advised, winner):
    play(race := new_race(), [0.1] * 3, [advised] * 7)
    assert race.decide(0, 0.1) == winner


def test_the_weights_are_the_correlations_beyond_least():
    predict(race := new_race(3), [0.5, 0.25, -0.5], 100)
    race.decide(7, 0.1)
    excess = np.array([0.5, 0.25]) / 1.25 - 0.03
    assert race.weights == pytest.approx([*excess / excess.sum(), 0], abs=0.01)
    assert race.events[-1][:3] == (7, "dropped", "e2")


@pytest.mark.parametrize(("gain", "event", "trust"), [(2.0, "won", 1.0), (-2.0, "undone", 0.0)])
def test_advice_that_predicts_reward_is_trusted_only_if_it_wins(gain, event, trust):
    predict(race := new_race(), [0.5, -0.5])
    race.decide(0, 0.1)
    assert race.trust() == pytest.approx([0.5, 0], abs=0.01)
    play(race, np.arange(10) % 2, np.arange(10) % 2 + gain)
    race.decide(9, 0.15)
    assert race.trust() == pytest.approx([trust, 0], abs=0.01)
    assert race.events[-1][:3] == (9, event, "e0") and race.chance == 0.5


@pytest.mark.parametrize(("spent", "dose"), [(0.0, 1.0), (1 / 3, 1.0), (0.5, 0.5), (0.67, 0.0)])
def test_the_tilt_is_in_no_units_and_ends_at_two_thirds(spent, dose):
    race, (task, expert) = new_race(), np.random.default_rng(0).normal(size=(2, 50))
    race.tried_since = spent
    race.decide(0, spent)
    tilted = race.tilted(1e-6 * task + 3, np.array([1e9 * expert, np.full(50, 0.1)]))
    assert tilted == pytest.approx(stats.zscore(task) + dose * stats.zscore(expert))
    assert race.is_over == (dose == 0) == (race.share() == 0)


@pytest.mark.parametrize("pays", [False, True])
def test_while_nothing_pays_other_mixes_are_tried(pays):
    race, mixes = new_race(4), set()
    for spent in np.arange(0, 0.6, 0.03):
        if pays:
            race.note_rollout(np.ones((4, 1)) * np.arange(9), np.arange(9.0), spent)
        race.decide(0, spent)
        mixes.add(tuple(race.weights.round(6)))
    assert len(mixes) == (1 if pays else 5)


def test_a_restored_race_goes_on_as_the_first():
    first, second = new_race(), new_race()
    predict(first, [0.5, 0.2])
    for gain in (2.0, 0.1):
        play(first, np.arange(10) % 2, np.arange(10) % 2 + gain)
        first.decide(5, 0.15)
    second.restore(first.state())
    np.testing.assert_equal(vars(second) | {"rng": 0}, vars(first) | {"rng": 0})  # the learner keeps the generator


@settings(max_examples=30)
@given(st.integers(1, 9), st.floats(0.125, 0.875), st.sampled_from([(10, 10), (5, 100), (100, 5)]))
def test_any_number_of_copies_gives_each_policy_its_share_of_the_steps(copies, share, lengths):
    allocation, steps = make_allocation(copies), np.zeros((copies, 2))
    allocation.share = share
    for i in range(copies):
        length = 0
        while steps[i].sum() < 10_000:
            allocation.choose(i, length)
            length = lengths[allocation.players[i]]
            steps[i, allocation.players[i]] += length
    assert steps[:, ADVISED].sum() / steps.sum() == pytest.approx(share, abs=0.015)


def small_run(task="CartPole-v1", posterior="calibrated", **learner):
    job = make_job(task, {"e": sum}, SMALL | {"copies": 1, "rollout": 4} | learner, posterior, steps=100)
    return Trainer(job, job.open()).runner.make(0)


@pytest.mark.parametrize(("reward", "is_evidence"), [(0.0, False), (1.0, True)])
def test_episodes_that_end_unpaid_do_not_count_against_the_advice(reward, is_evidence):
    with compiling(False):
        racing = small_run().update_race.owner
        racing.notes.rewards[:] = reward
        racing.notes.terminated[2] = racing.agent.ended[2] = True
        racing.update()
    assert (racing.race.correlations[0] == 1 + is_evidence).all()


def test_an_experts_advantage_is_its_discounted_change():
    with compiling(False):
        critic = small_run(posterior={"name": "calibrated", "horizon": 0.5}).update_race.owner.critic
        critic.changes[:, 0, 0] = changes = np.array([1.0, -1.0, 0.0, 2.0])
        critic.ended[2] = critic.terminated[2] = True
        critic.learn()  # the network starts at 0
    unit = 0.5 / np.sqrt(np.mean(changes**2))
    assert critic.advantages[0, :, 0] == pytest.approx(unit * np.array([1 - 0.25, -1.0, 0.0, 2.0]))


def test_a_step_of_the_other_policy_counts_for_at_most_one():
    with compiling(False):
        actor = small_run().agent.actors[CONTROL]
        actor.log_probs[:, 0] = np.log([0.1, 0.5, 0.9, 0.2])
        actor.prepare(np.log(np.c_[[0.4, 0.5, 0.3, 0.8]]), 0.01)
    assert actor.weights[:, 0] == pytest.approx([0.25, 1, 1, 0.25])


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_the_loser_becomes_a_copy_that_learns_apart(backend):
    run = small_run("Pendulum-v1", backend=backend)
    control, advised = run.agent.actors

    def learn(actor):
        actor.advantages[:, 0] = run.agent.actions[:, 0, 0] = [1, -1, 2, 0]
        actor.prepare(run.agent.log_probs, 0.01)
        arguments = run.agent.states, run.agent.offsets, run.agent.actions, run.agent.order
        bind(actor, "fit", *arguments)(arguments)

    def numbers(actor):
        return np.concatenate([array.ravel() for array in actor.export().values()])

    learn(advised)
    assert not np.array_equal(numbers(control), numbers(advised))
    run.update_race.owner.copy_policy(ADVISED)
    learn(advised)
    assert not np.array_equal(numbers(control), numbers(advised))
    learn(control)  # with the same state of Adam
    assert np.array_equal(numbers(control), numbers(advised))


ROOM = {"name": "maze", "size": 40, "goal": [39, 39], "max_steps": 120}


def in_the_room(experts):
    return train(ROOM, experts, "ppo", steps=200_000, runs=2, threads=1)


def test_partial_hints_find_a_reward_that_random_play_never_earns_in_any_units():
    def advice(scale, offset):
        return {"down": lambda cell: scale * cell[0] + offset, "right": lambda cell: cell[1] / scale}

    result, rescaled = in_the_room(advice(1.0, 0.0)), in_the_room(advice(1024.0, -(2.0**20)))
    assert in_the_room({}).episodes.train_return.sum() == 0
    assert result.curves("train_return")[:, -20:].min() > 0.9
    assert min(result.trust.values()) > 0.9 and "won" in set(result.events.event)
    assert result.episodes.train_steps.equals(rescaled.episodes.train_steps)
    assert (result.episodes.shaped_return == result.episodes.train_return).all()


RIGHT, WRONG = {"upright": lambda seen: -abs(seen[2])}, {"=tilt": lambda seen: abs(seen[2])}


@pytest.fixture(scope="module")
def mixed():
    return train("CartPole-v1", WRONG | RIGHT, "ppo", steps=40_000, runs=2, threads=1)


def test_wrong_advice_is_dropped_and_all_advice_fades(mixed):
    assert mixed.trust["=tilt"] < 0.1 and mixed.weights == {"=tilt": 0, "upright": 1}
    for _, events in mixed.events.groupby("seed"):
        assert events[events.expert == "=tilt"].event.tolist() == ["followed", "dropped", "faded"]
        assert events[events.event == "faded"].step.between(26_666, 26_667 + 2048).all()
    late = mixed.episodes.step > 26_667 + 2048
    assert set(mixed.episodes.advised[~late]) == {0, 1} and set(mixed.episodes.advised[late]) == {0}


def test_events_are_kept_as_text_drawn_and_read_back_whole(mixed, tmp_path):
    mixed.save(tmp_path)
    assert bayes_shaping.load(tmp_path).events.equals(mixed.events)
    assert list(mixed.events) == ["seed", "step", "event", "expert", "reason"]
    written = pd.read_csv(tmp_path / "events.csv")
    assert set(written.expert) == {"'=tilt", "upright"}
    written[1:].to_csv(tmp_path / "events.csv", index=False)
    with pytest.raises(InputError, match=r"events\.csv"):
        bayes_shaping.load(tmp_path)
    [race] = [axes for axes in mixed.plot().axes if axes.get_title() == "The race"]
    assert {"control", "advised", "faded"} <= {line.get_label() for line in race.lines}


def test_the_command_says_what_happened(cli):
    out = cli(
        "train",
        "domain=cartpole",
        "learner=ppo",
        "posterior=calibrated",
        "expert=guess",
        "steps=9000",
        "runs=1",
        "logger=none",
    )
    assert "Against a control that took no advice" in out and "events.csv" in out


class Choice(gym.Env):
    """One step, whose first action pays 1."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0 - action, True, False, {}


@pytest.mark.parametrize(("copies", "backend"), [(1, "auto"), (3, "torch"), (32, "auto")])
def test_hostile_advice_loses_and_never_reaches_the_agent_that_is_tested(copies, backend):
    learner = SMALL | {"copies": copies, "rollout": 192 // copies, "backend": backend}
    hostile = {"hostile": {"advice": lambda _, action: action}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Calibrated, "weighs_actions", False)  # so that it is followed, against the evidence
        result = train(Choice, hostile, learner, posterior={"name": "calibrated", "tilt": 5}, steps=3000)
    assert (result.events.event == "undone").sum() > 2
    assert result.trust["hostile"] < 0.01 and result.agent.act(0) == 0
    assert result.tests.test_return[result.tests.step > 600].min() == 1


@pytest.mark.parametrize("leader", [CONTROL, ADVISED])
def test_the_agent_that_is_saved_is_the_leader(leader):
    run = small_run("Pendulum-v1")
    run.agent.actors[ADVISED].policy.log_std[:] = -1
    run.update_race.owner.race.chance = 0.4 + 0.2 * leader
    run.update_race.owner.publish()
    assert run.agent.export()["log_std"] == -leader


@pytest.mark.filterwarnings("ignore:The job in")
def test_a_race_goes_on_from_a_checkpoint(tmp_path):
    job = lambda: Fused(gym.make("CartPole-v1")), WRONG | RIGHT, SMALL
    partial = stopped(2500, ctrl_c, *job, steps=6000, output=tmp_path)
    whole = train(*job, steps=6000, output=tmp_path)
    assert "dropped" in set(partial.events.event) and "faded" not in set(partial.events.event)
    assert whole.events[: len(partial.events)].equals(partial.events)
    assert (whole.events.step == 0).sum() == (whole.events.event == "faded").sum() == 2
    assert whole.episodes["weight_=tilt"][len(partial.episodes) :].max() == 0


def test_ppo_ends_at_the_optimal_actions_after_following_hostile_advice():
    for mdp, best in clear_mdps(3):
        hostile = {"hostile": {"advice": lambda state, action, best=best: 5.0 * (action != best[state])}}
        learner, options = SMALL, {"gamma": mdp.gamma, "max_steps": 20, "steps": 20_000}
        followed, alone = (train(tasks.as_task(mdp), e, learner, posterior="uniform", **options) for e in (hostile, {}))
        early = [each.episodes.train_return[:200].mean() for each in (followed, alone)]
        assert early[0] < early[1] - 0.2 and followed.trust["hostile"] < 0.01
        assert [followed.agent.act(state) for state in range(3)] == best


def test_ppo_ends_at_the_optimal_actions_after_following_a_hostile_potential(monkeypatch):
    monkeypatch.setattr(Calibrated, "weighs_actions", False)  # so that it is followed, against the evidence
    losses = []
    for mdp, best in clear_mdps(3):
        values, options = mdp.solve().max(1), {"gamma": mdp.gamma, "max_steps": 20, "steps": 20_000}
        hostile = {"hostile": lambda state, values=values: -values[state]}
        followed, alone = (train(tasks.as_task(mdp), each, SMALL, **options) for each in (hostile, {}))
        losses.append(alone.episodes.train_return[:200].mean() - followed.episodes.train_return[:200].mean())
        assert [followed.agent.act(state) for state in range(3)] == best
    assert all(losses) and np.mean(losses) > 0
