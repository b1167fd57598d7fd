"""Advice under Stable-Baselines3's policy gradients: while a guard allows, the experts' advantages join the task's."""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, copy, dot, fill, mean_of, spread_of
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.learners.ppo import Ppo
from bayes_shaping.learners.rollout_states import RolloutStates
from bayes_shaping.posteriors.agreement import Agreement
from bayes_shaping.posteriors.base import WINDOW
from bayes_shaping.shaping.expert_critic import ExpertCritic, make_expert_critic
from bayes_shaping.shaping.guard import GO_ON, Guard, make_guard
from bayes_shaping.shaping.race import fading
from bayes_shaping.shaping.shaper import Shaper

BLOCK = 1000  # steps; a block of evidence is a rollout, unless that is under one of these or over four
STRETCH = 64  # steps of one copy, in which outcomes count as one
CRITIC_LR = 0.002


@part
class Tilt:
    # The learner's loop fills these. Each is [step, copy], but for `levels`; and `critic` has the experts' changes.
    rewards: Array
    ended: Array
    terminated: Array
    levels: Array  # [step, copy, expert]
    advantages: Array  # the task's, which `apply` changes
    task_values: Array  # by the task's critic
    critic: ExpertCritic
    posterior_state: Agreement
    guard: Guard
    sample: Array  # one step's evidence: 1, the task's advantage, and each expert's
    mixed: Array  # [step, copy]: the experts' advantages, standardised and weighed
    # Each is for the episode in play on each copy.
    returns: Array
    lengths: Array
    last_rewards: Array
    strength: float
    has_outcome: bool = variable(False)  # in the block in hand

    def apply(self, spent: float) -> int:
        """Learn from a rollout, and tilt its advantages. Returns what the guard wants done with the policy."""
        if self.is_over(spent):
            return GO_ON
        self.critic.learn()
        search, rewards = self.guard.search, self.rewards
        outcomes = self.count_outcomes()
        if outcomes and not search.is_over():
            search.note_outcomes(outcomes, rewards, self.levels)
        self.give_evidence()
        order = self.guard.decide(spent, outcomes > 0)
        is_perfect = outcomes == 0 and rewards[0, 0] > 0  # every step paid the same, and nothing failed
        if dot(self.guard.mix, self.guard.mix) > 0 and not is_perfect:
            fit = 1.0 if search.now.is_on else self.posterior_state.fit()
            self.add(self.strength * fading(spent) * fit)
        return order

    def is_over(self, spent: float) -> bool:
        return fading(spent) == 0 or self.posterior_state.terms.is_closed

    def count_outcomes(self) -> int:
        """The stretches whose rewards varied, or that ended with one. It also tells the guard of each episode."""
        count = 0
        for i in range(len(self.returns)):
            counted = -1
            for t in range(len(self.rewards)):
                reward = self.rewards[t, i]
                varies = self.lengths[i] > 0 and reward != self.last_rewards[i]
                if t // STRETCH > counted and (varies or (self.terminated[t, i] and reward != 0)):
                    count += 1
                    counted = t // STRETCH
                self.returns[i] += reward
                self.lengths[i] += 1
                self.last_rewards[i] = reward
                if self.ended[t, i] or self.lengths[i] == WINDOW:
                    self.guard.note_episode(self.returns[i])
                    self.returns[i] = self.lengths[i] = 0
        self.has_outcome = self.has_outcome or count > 0
        return count

    def give_evidence(self) -> None:
        length, copies = self.advantages.shape
        usual = mean_of(self.task_values)
        for t in range(length):
            for i in range(copies):
                self.sample[1] = self.advantages[t, i]
                copy(self.critic.advantages[:, t, i], self.sample[2:])
                self.posterior_state.note(self.sample, self.task_values[t, i] <= usual)
            size = self.posterior_state.steps_in_block()
            left = (length - 1 - t) * copies
            if (left == 0 and size >= BLOCK) or min(size, left) >= 2 * BLOCK:
                self.posterior_state.close_block(self.has_outcome and self.guard.search.is_over())
                self.has_outcome = self.has_outcome and left > 0

    def add(self, dose: float) -> None:
        """Mix the experts' standardised advantages, and add that with `dose` times the spread of the task's."""
        length, copies = self.advantages.shape
        for t in range(length):
            fill(self.mixed[t], 0.0)
        for k, weight in enumerate(self.guard.mix):
            spread = spread_of(self.critic.advantages[k])
            if weight > 0 and spread > 0:
                for t in range(length):
                    for i in range(copies):
                        self.mixed[t, i] += weight * self.critic.advantages[k, t, i] / spread
        task_spread = spread_of(self.advantages)
        mixed_spread = spread_of(self.mixed)
        if mixed_spread > 0:
            for t in range(length):
                for i in range(copies):
                    self.advantages[t, i] += dose * task_spread * self.mixed[t, i] / mixed_spread


def make_tilt(shaper: Shaper, networks: Ppo, states: RolloutStates) -> Tilt:
    posterior_state: Any = shaper.posterior_state
    settings: Any = shaper.posterior
    length = len(states.rows) - 1
    copies = states.rows.shape[1]
    experts = len(shaper.names)
    network = networks.network_for(shaper.task, states, experts, 0.01, shaper.rng)
    network.lr[0] = CRITIC_LR
    changes, levels = np.zeros((2, length, copies, experts))
    ended, terminated = np.zeros((2, length, copies), bool)
    rollout = states, changes, ended, terminated
    return Tilt(
        rewards=np.zeros((length, copies)),
        ended=ended,
        terminated=terminated,
        levels=levels,
        advantages=np.zeros((length, copies)),
        task_values=np.zeros((length, copies)),
        critic=make_expert_critic(network, networks.batch, *rollout, settings.horizon, shaper.rng),
        posterior_state=posterior_state,
        guard=make_guard(posterior_state, copies, settings.trial_episodes, shaper.rng),
        sample=np.ones(2 + experts),
        mixed=np.zeros((length, copies)),
        returns=np.zeros(copies),
        lengths=np.zeros(copies, np.int64),
        last_rewards=np.zeros(copies),
        strength=settings.tilt,
    )
