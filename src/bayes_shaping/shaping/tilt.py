"""How advice reaches a policy gradient: for a while, the trusted experts' advantages are added to the task's.

A critic would learn to cancel exact shaping. Here each expert has a critic of its own instead, for the reward
Φ(s′) − Φ(s), in which its units and its offset drop out. Advice on actions is weighed with them, on one scale.
"""

import math
from typing import Any

import numpy as np

from bayes_shaping.compiler.links import fetch
from bayes_shaping.compiler.parts import Variables, kernel, part
from bayes_shaping.core.arrays import Array, copy, dot, draw, mean_of, spread_of
from bayes_shaping.learners.network import FIT, PREPARE, Network
from bayes_shaping.learners.ppo import Ppo
from bayes_shaping.learners.rollout_states import RolloutStates
from bayes_shaping.posteriors.agreement import Agreement
from bayes_shaping.posteriors.base import WINDOW, Posterior
from bayes_shaping.posteriors.calibrated import Tilting
from bayes_shaping.shaping.guard import GO_ON, Guard, make_guard
from bayes_shaping.shaping.shaper import Shaper

# A step's row. From CHANGES on, it has two numbers for each expert: its change, and its value.
REWARD, ENDED, TERMINATED, CHANGES = range(4)
RETURN, STEPS, LAST_REWARD = range(3)  # of an episode so far
BLOCK = 1000  # steps; a block of evidence is a rollout, unless that is under one of these or over four
STRETCH = 64  # steps of one copy, in which outcomes count as one
CRITIC_BATCH, CRITIC_EPOCHS, CRITIC_LR = 256, 2, 0.002


@kernel
def fading(spent: float) -> float:
    """ξ: 1 for the first third of the budget, and 0 for the last."""
    return min(max(2.0 - 3.0 * spent, 0.0), 1.0)


class Seen(Variables):
    rollouts: int = 0
    has_outcome: bool = False  # in the block in hand


@part
class Tilt:
    steps: Array  # [step, copy, REWARD and so on], which the learner's loop fills
    advantages: Array  # [step, copy]: the task's, which `apply` changes
    task_values: Array  # [step, copy], by the task's critic
    states: RolloutStates
    critic: Network
    belief: Agreement
    guard: Guard
    values: Array  # [step, copy, expert]
    own: Array  # [step, copy]: 1, the task's advantage, and each expert's
    sizes: Array  # the mean square of each expert's changes
    spreads: Array  # of the columns of `own`
    episodes: Array  # [copy, RETURN and so on]
    rng: np.random.Generator
    horizon: float  # the experts' discount, and their λ
    weighs: bool  # otherwise all advice is followed, while returns rise under it
    strength: float
    now: Seen

    def apply(self, spent: float) -> int:
        """Learn from a rollout, and tilt its advantages. Returns what the guard wants done with the policy."""
        if self.is_over(spent):
            return GO_ON
        self.estimate_advantages()
        self.fit_critic()
        search, rewards, outcomes = self.guard.search, self.steps[:, :, REWARD], self.count_outcomes()
        if outcomes and not search.is_over():
            search.note_outcomes(outcomes, rewards, self.steps[:, :, CHANGES + 1 :: 2])
        if self.weighs:
            self.give_evidence()
        else:
            self.belief.follow_all()
        order = self.guard.decide(spent, outcomes > 0)
        is_perfect = outcomes == 0 and rewards[0, 0] > 0  # every step paid the same, and nothing failed
        if dot(self.guard.mix, self.guard.mix) > 0 and not is_perfect:
            fit = self.belief.fit() if self.weighs and not search.now.is_on else 1.0
            self.add(self.strength * fading(spent) * fit)
        return order

    def is_over(self, spent: float) -> bool:
        return fading(spent) == 0 or self.belief.terms.is_closed

    def estimate_advantages(self) -> None:
        steps, values, own, gamma = self.steps, self.values, self.own, self.horizon
        length, copies, experts = len(steps), steps.shape[1], len(self.sizes)
        self.now.rollouts += 1
        for t in range(length + 1):
            self.states.evaluate(self.critic, self.states.rows[t])
            for i in range(copies):
                copy(self.critic.outputs[i, :experts], values[t, i])
        for k in range(experts):
            squares = 0.0
            for t in range(length):
                for i in range(copies):
                    squares += steps[t, i, CHANGES + 2 * k] ** 2 / (length * copies)
            self.sizes[k] += (squares - self.sizes[k]) / self.now.rollouts
            unit = (1.0 - gamma) / math.sqrt(self.sizes[k]) if self.sizes[k] > 0 else 0.0
            for i in range(copies):
                advantage = 0.0
                for t in range(length - 1, -1, -1):
                    step = steps[t, i]
                    # The last state of an episode that was cut short is not kept, so the one before stands in.
                    later = 0.0 if step[TERMINATED] else values[t if step[ENDED] else t + 1, i, k]
                    error = unit * step[CHANGES + 2 * k] + gamma * later - values[t, i, k]
                    advantage = error + (0.0 if step[ENDED] else gamma * gamma * advantage)
                    own[t, i, 0], own[t, i, 1], own[t, i, 2 + k] = 1.0, self.advantages[t, i], advantage * (unit > 0)

    def fit_critic(self) -> None:
        critic, size = self.critic, self.advantages.size
        batch = min(CRITIC_BATCH, size)
        for _ in range(CRITIC_EPOCHS * size // batch):
            for row in range(batch):
                t, i = draw(self.rng, len(self.steps)), draw(self.rng, self.steps.shape[1])
                self.states.inputs.expand(self.states.rows[t, i], critic.inputs[row])
                for k in range(len(self.sizes)):
                    critic.targets[row, k] = self.values[t, i, k] + self.own[t, i, 2 + k]
            critic.run(PREPARE, batch)
            critic.run(FIT, batch)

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
        self.now.has_outcome = self.now.has_outcome or count > 0
        return count

    def give_evidence(self) -> None:
        (length, copies), usual = self.advantages.shape, mean_of(self.task_values)
        for t in range(length):
            for i in range(copies):
                self.belief.note(self.own[t, i], self.task_values[t, i] <= usual)
            size, left = self.belief.steps_in_block(), (length - 1 - t) * copies
            if (left == 0 and size >= BLOCK) or min(size, left) >= 2 * BLOCK:
                self.belief.close_block(self.now.has_outcome and self.guard.search.is_over())
                self.now.has_outcome = self.now.has_outcome and left > 0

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


def make_tilt(
    shaper: Shaper, networks: Ppo, states: RolloutStates, advantages: Array, values: Array, advisers: int = 0
) -> Tilt | None:
    """For the advisers, and before them the potentials if their posterior tilts. None if that leaves nobody."""
    belief, settings, rng = shaper.belief, shaper.posterior, shaper.rng
    potentials = len(shaper.names) if isinstance(belief, Agreement) else 0
    (length, copies), experts = advantages.shape, potentials + advisers
    if experts == 0:
        return None
    if not isinstance(settings, Tilting):
        settings = Tilting(**dict(Posterior.named("posterior", "calibrated")))
    if advisers or not isinstance(belief, Agreement):
        belief = settings.agreement(experts)
    critic = networks.network_for(shaper.task, states, experts, max(CRITIC_BATCH, copies), 0.01, rng)
    critic.lr[0] = CRITIC_LR
    return Tilt(
        steps=np.zeros((length, copies, CHANGES + 2 * experts)),
        advantages=advantages,
        task_values=values,
        states=states,
        critic=critic,
        belief=belief,
        guard=make_guard(belief, copies, settings.trial_episodes, rng),
        values=np.zeros((length + 1, copies, experts)),
        own=np.zeros((length, copies, 2 + experts)),
        sizes=np.zeros(experts),
        spreads=np.zeros(2 + experts),
        episodes=np.zeros((copies, 3)),
        rng=rng,
        horizon=settings.horizon,
        weighs=shaper.posterior.weighs_actions,
        strength=settings.tilt or 0.0,
        now=Seen(),
    )
