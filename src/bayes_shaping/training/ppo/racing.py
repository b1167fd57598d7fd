"""The race under PPO: the loop notes each rollout, and between it and its update the race has its say."""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.links import bind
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
    # Each is [copy, expert], for the last step. The streams and the advice on actions fill them.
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
    no_values: Array  # zeros, with one step more

    def note(self, t: int, i: int, reward: float, terminated: bool, episode_return: float) -> None:
        for k in range(self.changes.shape[2]):
            self.changes[t, i, k] = self.last_changes[i, k]
            self.levels[t, i, k] = self.last_levels[i, k] + self.last_changes[i, k]
        self.rewards[t, i] = reward
        self.terminated[t, i] = terminated
        self.players[t, i] = self.allocation.players[i]
        self.returns[t, i] = episode_return

    def sum_rewards(self, ended: Array, gamma: float, trace_decay: float) -> None:
        estimate_advantages(self.rewards, self.no_values, ended, self.no_values, gamma, trace_decay, self.later_rewards)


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
        no_values=np.zeros((shape[0] + 1, copies)),
    )


class Racing:
    def __init__(
        self,
        race: Race,
        agent: ActorCritic,
        critic: ExpertCritic,
        notes: RaceNotes,
        episode_log: EpisodeLog,
        reports: list[Array],
    ) -> None:
        """`reports` are [weight or trust, expert]. Together they have the race's experts, in its order."""
        self.race = race
        self.agent = agent
        self.critic = critic
        self.notes = notes
        self.episode_log = episode_log
        self.reports = reports
        self.fit_critic = bind(critic, "learn")
        self.sum_rewards = bind(notes, "sum_rewards", agent.ended, 0.0, 0.0)
        self.copy_policy(CONTROL)
        self.publish()

    def update(self) -> None:
        race, agent, notes, ended = self.race, self.agent, self.notes, self.agent.ended
        spent = self.episode_log.spent()
        race.note_episodes(notes.players[ended], notes.returns[ended])
        self.fit_critic(())
        self.sum_rewards((ended, agent.discount.gamma, agent.trace_decay))
        # An ending says something only if it stops a reward: on a task that has paid nothing, all returns are 0.
        if np.ptp(notes.rewards) > 0 or notes.rewards[notes.terminated].any():
            race.note_rollout(notes.levels.reshape(ended.size, -1).T, notes.later_rewards.ravel(), spent)
        winner = race.decide(int(self.episode_log.steps), spent)
        if winner is not None:
            self.copy_policy(winner)
        experts = self.critic.advantages.reshape(-1, ended.size)
        agent.actors[CONTROL].advantages[:] = agent.advantages
        agent.actors[ADVISED].advantages[:] = race.tilted(agent.advantages.ravel(), experts).reshape(ended.shape)
        self.publish()

    def copy_policy(self, winner: int) -> None:
        restore(self.agent.actors[1 - winner], capture(self.agent.actors[winner]))

    def publish(self) -> None:
        """Tell the loop who learns, who plays and who is tested, and what to log."""
        race, allocation = self.race, self.notes.allocation
        self.agent.policy_count = 1 if race.is_over else 2
        self.agent.leader = race.leader
        allocation.share = race.share()
        if race.is_over:
            allocation.players[:] = CONTROL
        report = np.array([race.weights, race.trust()])
        start = 0
        for each in self.reports:
            each[:] = report[:, start : start + each.shape[1]]
            start += each.shape[1]

    def state(self) -> list[Any]:
        return [self.race.state(), capture(self.critic)]

    def restore(self, state: list[Any]) -> None:
        self.race.restore(state[0])
        restore(self.critic, state[1])
