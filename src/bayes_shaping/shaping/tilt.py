"""Advice under Stable-Baselines3's policy gradients: while a guard allows, the experts' advantages join the task's."""

from typing import Any

import numpy as np

from bayes_shaping.arrays import Array, dot, mean_of, spread_of
from bayes_shaping.compiler.links import fetch
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.learners.ppo import Ppo
from bayes_shaping.learners.rollout_states import RolloutStates
from bayes_shaping.posteriors.agreement import Agreement
from bayes_shaping.posteriors.base import WINDOW
from bayes_shaping.shaping.expert_critic import ExpertCritic, make_expert_critic
from bayes_shaping.shaping.guard import GO_ON, Guard, make_guard
from bayes_shaping.shaping.race import fading
from bayes_shaping.shaping.shaper import Shaper

# A step's row. From CHANGES on, it has two numbers for each expert: its change, and its value.
REWARD, ENDED, TERMINATED, CHANGES = range(4)
RETURN, STEPS, LAST_REWARD = range(3)  # of an episode so far
BLOCK = 1000  # steps; a block of evidence is a rollout, unless that is under one of these or over four
STRETCH = 64  # steps of one copy, in which outcomes count as one
CRITIC_LR = 0.002


@part
class Tilt:
    steps: Array  # [step, copy, REWARD and so on], which the learner's loop fills
    advantages: Array  # [step, copy]: the task's, which `apply` changes
    task_values: Array  # [step, copy], by the task's critic
    critic: ExpertCritic
    posterior_state: Agreement
    guard: Guard
    own: Array  # [step, copy]: 1, the task's advantage, and each expert's
    spreads: Array  # of the columns of `own`
    episodes: Array  # [copy, RETURN and so on]
    strength: float
    has_outcome: bool = variable(False)  # in the block in hand

    def apply(self, spent: float) -> int:
        """Learn from a rollout, and tilt its advantages. Returns what the guard wants done with the policy."""
        if self.is_over(spent):
            return GO_ON
        self.estimate_advantages()
        search, rewards, outcomes = self.guard.search, self.steps[:, :, REWARD], self.count_outcomes()
        if outcomes and not search.is_over():
            search.note_outcomes(outcomes, rewards, self.steps[:, :, CHANGES + 1 :: 2])
        self.give_evidence()
        order = self.guard.decide(spent, outcomes > 0)
        is_perfect = outcomes == 0 and rewards[0, 0] > 0  # every step paid the same, and nothing failed
        if dot(self.guard.mix, self.guard.mix) > 0 and not is_perfect:
            fit = 1.0 if search.now.is_on else self.posterior_state.fit()
            self.add(self.strength * fading(spent) * fit)
        return order

    def is_over(self, spent: float) -> bool:
        return fading(spent) == 0 or self.posterior_state.terms.is_closed

    def estimate_advantages(self) -> None:
        self.critic.learn()
        for t in range(len(self.own)):
            for i in range(self.own.shape[1]):
                self.own[t, i, 0] = 1.0
                self.own[t, i, 1] = self.advantages[t, i]
                for k in range(len(self.critic.sizes)):
                    self.own[t, i, 2 + k] = self.critic.advantages[k, t, i]

    def count_outcomes(self) -> int:
        """The stretches whose rewards varied, or that ended with one. It also tells the guard of each episode."""
        count = 0
        for i in range(len(self.episodes)):
            episode, counted = self.episodes[i], -1
            for t in range(len(self.steps)):
                step = self.steps[t, i]
                varies = episode[STEPS] > 0 and step[REWARD] != episode[LAST_REWARD]
                if t // STRETCH > counted and (varies or (step[TERMINATED] != 0 and step[REWARD] != 0)):
                    count, counted = count + 1, t // STRETCH
                episode[RETURN], episode[STEPS] = episode[RETURN] + step[REWARD], episode[STEPS] + 1
                episode[LAST_REWARD] = step[REWARD]
                if step[ENDED] or episode[STEPS] == WINDOW:
                    self.guard.note_episode(episode[RETURN])
                    episode[RETURN] = episode[STEPS] = 0.0
        self.has_outcome = self.has_outcome or count > 0
        return count

    def give_evidence(self) -> None:
        (length, copies), usual = self.advantages.shape, mean_of(self.task_values)
        for t in range(length):
            for i in range(copies):
                self.posterior_state.note(self.own[t, i], self.task_values[t, i] <= usual)
            size, left = self.posterior_state.steps_in_block(), (length - 1 - t) * copies
            if (left == 0 and size >= BLOCK) or min(size, left) >= 2 * BLOCK:
                self.posterior_state.close_block(self.has_outcome and self.guard.search.is_over())
                self.has_outcome = self.has_outcome and left > 0

    def add(self, dose: float) -> None:
        """Mix the experts' standardised advantages, and add that with `dose` times the spread of the task's."""
        own, mix, spreads = self.own, self.guard.mix, self.spreads
        for column in range(1, len(spreads)):
            spreads[column] = spread_of(own[:, :, column])
        for t in range(len(own)):
            for i in range(own.shape[1]):
                own[t, i, 0] = 0.0
                for k in range(len(mix)):
                    if mix[k] > 0 and spreads[2 + k] > 0:
                        own[t, i, 0] += mix[k] * own[t, i, 2 + k] / spreads[2 + k]
        spreads[0] = spread_of(own[:, :, 0])
        if not spreads[0] > 0:
            return
        for t in range(len(own)):
            for i in range(own.shape[1]):
                self.advantages[t, i] += dose * spreads[1] * own[t, i, 0] / spreads[0]


def apply_tilt(pointer: Any, spent: float) -> float:
    """The entry of a link to a `Tilt`."""
    return float(fetch(pointer).apply(spent))


def make_tilt(shaper: Shaper, networks: Ppo, states: RolloutStates) -> Tilt:
    posterior_state: Any = shaper.posterior_state
    settings: Any = shaper.posterior
    length, copies, experts = len(states.rows) - 1, states.rows.shape[1], len(shaper.names)
    network = networks.network_for(shaper.task, states, experts, 0.01, shaper.rng)
    network.lr[0] = CRITIC_LR
    steps = np.zeros((length, copies, CHANGES + 2 * experts))
    rollout = states, steps[:, :, CHANGES::2], steps[:, :, ENDED], steps[:, :, TERMINATED]
    return Tilt(
        steps=steps,
        advantages=np.zeros((length, copies)),
        task_values=np.zeros((length, copies)),
        critic=make_expert_critic(network, networks.batch, *rollout, settings.horizon, shaper.rng),
        posterior_state=posterior_state,
        guard=make_guard(posterior_state, copies, settings.trial_episodes, shaper.rng),
        own=np.zeros((length, copies, 2 + experts)),
        spreads=np.zeros(2 + experts),
        episodes=np.zeros((copies, 3)),
        strength=settings.tilt,
    )
