"""The race under PPO: the loop notes each rollout, and between it and its update the race has its say."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.links import bind, fetch
from bayes_shaping.compiler.parts import part
from bayes_shaping.learners.advantages import estimate_advantages
from bayes_shaping.learners.ppo import ActorCritic
from bayes_shaping.persistence.state import capture, restore
from bayes_shaping.shaping.expert_critic import ExpertCritic
from bayes_shaping.shaping.race import ADVISED, CONTROL, Race
from bayes_shaping.training.episode_log import EpisodeLog
from bayes_shaping.training.ppo.allocation import Allocation, make_allocation


@part
class RaceNotes:
    """What the race needs of a rollout, beyond what the learner keeps."""

    allocation: Allocation
    # Each is [copy, expert], for the last step. The streams and the guides fill them.
    last_changes: Array
    last_levels: Array
    # Each is [step, copy, expert].
    changes: Array
    levels: Array  # of each expert, after the step
    # Each is [step, copy].
    rewards: Array  # unshaped
    terminated: Array
    players: Array
    returns: Array  # of the episode so far
    later_rewards: Array  # their discounted sum

    def note(self, t: int, i: int, reward: float, terminated: bool, episode_return: float) -> None:
        for k in range(self.changes.shape[2]):
            self.changes[t, i, k] = self.last_changes[i, k]
            self.levels[t, i, k] = self.last_levels[i, k] + self.last_changes[i, k]
        self.rewards[t, i] = reward
        self.terminated[t, i] = terminated
        self.players[t, i] = self.allocation.players[i]
        self.returns[t, i] = episode_return


def make_race_notes(steps: int, copies: int, experts: int) -> RaceNotes:
    shape = steps if experts else 0, copies
    return RaceNotes(
        allocation=make_allocation(copies),
        last_changes=np.zeros((copies, experts)),
        last_levels=np.zeros((copies, experts)),
        changes=np.zeros((*shape, experts)),
        levels=np.zeros((*shape, experts)),
        rewards=np.zeros(shape),
        terminated=np.zeros(shape, bool),
        players=np.zeros(shape, np.int64),
        returns=np.zeros(shape),
        later_rewards=np.zeros(shape),
    )


def _estimate(pointer: Any, gamma: float, trace_decay: float) -> float:
    critic, notes, zeros = fetch(pointer)
    critic.learn()
    estimate_advantages(notes.rewards, zeros, critic.ended, zeros, gamma, trace_decay, notes.later_rewards)
    return 0.0


class Racing:
    def __init__(
        self,
        race: Race,
        learner: ActorCritic,
        critic: ExpertCritic,
        notes: RaceNotes,
        episode_log: EpisodeLog,
        reports: list[Array],
    ) -> None:
        """`reports` are [weight or trust, expert]. Together they have the race's experts, in its order."""
        self.race = race
        self.learner = learner
        self.critic = critic
        self.notes = notes
        self.episode_log = episode_log
        self.reports = reports
        self.estimate = bind(_estimate, (critic, notes, np.zeros_like(learner.values)), 0.0, 0.0)
        self.copy_policy(CONTROL)
        self.publish()

    def update(self, _: int) -> None:
        race, learner, notes, ended = self.race, self.learner, self.notes, self.learner.ended
        spent = self.episode_log.spent()
        race.note_episodes(notes.players[ended], notes.returns[ended])
        self.estimate((learner.discount.gamma, learner.trace_decay))
        if np.ptp(notes.rewards) > 0 or notes.terminated.any():
            race.note_rollout(notes.levels.reshape(ended.size, -1).T, notes.later_rewards.ravel(), spent)
        winner = race.decide(int(self.episode_log.steps), spent)
        if winner is not None:
            self.copy_policy(winner)
        experts = self.critic.advantages.reshape(-1, ended.size)
        learner.actors[CONTROL].advantages[:] = learner.advantages
        learner.actors[ADVISED].advantages.flat = race.tilted(learner.advantages.ravel(), experts)
        self.publish()

    def copy_policy(self, winner: int) -> None:
        restore(self.learner.actors[1 - winner], capture(self.learner.actors[winner]))

    def publish(self) -> None:
        """Tell the loop who learns, who plays and who is tested, and what to log."""
        race, allocation = self.race, self.notes.allocation
        self.learner.policies = 1 if race.is_over else 2
        self.learner.leader = race.leader
        allocation.share = race.share()
        if race.is_over:
            allocation.players[:] = CONTROL
        report, start = np.array([race.weights, race.trust()]), 0
        for each in self.reports:
            each[:] = report[:, start : start + each.shape[1]]
            start += each.shape[1]

    def state(self) -> dict[str, Array]:
        return self.race.state() | capture(self.critic)

    def restore(self, state: Mapping[str, Array]) -> None:
        self.race.restore(state)
        restore(self.critic, state)
