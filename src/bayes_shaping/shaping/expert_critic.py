"""Each expert's advantage: how much an action raised what the expert values, beyond what was to be expected.

A critic would learn to cancel exact shaping. Here each expert has a critic of its own instead, for the reward
Φ(s′) − Φ(s), in which its units and its offset drop out. For advice on actions, that reward is the rating.
"""

import math

import numpy as np

from bayes_shaping.arrays import Array, draw
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.learners.advantages import estimate_advantages
from bayes_shaping.learners.rollout_states import RolloutStates
from bayes_shaping.networks.network import Network

EPOCHS = 2  # over each rollout


@part
class ExpertCritic:
    network: Network  # with an output for each expert
    # The learner's loop fills these.
    states: RolloutStates
    changes: Array  # [step, copy, expert]
    ended: Array  # [step, copy]
    terminated: Array
    # Each is [expert, step, copy].
    values: Array
    advantages: Array
    # Each is [step, copy], for one expert at a time.
    rewards: Array
    last_values: Array
    sizes: Array  # the mean square of each expert's changes
    rng: np.random.Generator
    horizon: float  # the experts' discount, and their λ
    batch: int
    epochs: int
    rollouts: int = variable(0)

    def learn(self) -> None:
        """Fill `advantages` for the rollout in hand, and fit the network to it."""
        self.rollouts += 1
        for t in range(len(self.states.rows)):
            self.states.evaluate(self.network, self.states.rows[t])
            for i in range(self.ended.shape[1]):
                for k in range(len(self.sizes)):
                    self.values[k, t, i] = self.network.outputs[i, k]
        for k in range(len(self.sizes)):
            self.estimate(k, self.unit(k))
        self.fit()

    def unit(self, k: int) -> float:
        """The factor that brings an expert's values to about 1."""
        squares = 0.0
        for t in range(len(self.ended)):
            for i in range(self.ended.shape[1]):
                squares += self.changes[t, i, k] ** 2
        self.sizes[k] += (squares / self.ended.size - self.sizes[k]) / self.rollouts
        return (1.0 - self.horizon) / math.sqrt(self.sizes[k]) if self.sizes[k] > 0 else 0.0

    def estimate(self, k: int, unit: float) -> None:
        values = self.values[k]
        for t in range(len(self.ended)):
            for i in range(self.ended.shape[1]):
                self.rewards[t, i] = unit * self.changes[t, i, k]
                # The last state of an episode that was cut short is not kept, so the one before stands in.
                self.last_values[t, i] = 0.0 if self.terminated[t, i] else values[t, i]
        if unit > 0:  # an expert that has never changed has no advantage
            gamma = self.horizon
            estimate_advantages(self.rewards, values, self.ended, self.last_values, gamma, gamma, self.advantages[k])

    def fit(self) -> None:
        network = self.network
        for _ in range(self.epochs * self.ended.size // self.batch):
            for row in range(self.batch):
                t = draw(self.rng, len(self.ended))
                i = draw(self.rng, self.ended.shape[1])
                self.states.inputs.expand(self.states.rows[t, i], network.inputs[row])
                for k in range(len(self.sizes)):
                    network.targets[row, k] = self.values[k, t, i] + self.advantages[k, t, i]
            network.evaluate_to_learn(self.batch)
            network.fit(self.batch)


def make_expert_critic(
    network: Network,
    batch: int,
    states: RolloutStates,
    changes: Array,
    ended: Array,
    terminated: Array,
    horizon: float,
    rng: np.random.Generator,
) -> ExpertCritic:
    steps, copies, experts = changes.shape
    return ExpertCritic(
        network=network,
        states=states,
        changes=changes,
        ended=ended,
        terminated=terminated,
        values=np.zeros((experts, steps + 1, copies)),
        advantages=np.zeros((experts, steps, copies)),
        rewards=np.zeros((steps, copies)),
        last_values=np.zeros((steps, copies)),
        sizes=np.zeros(experts),
        rng=rng,
        horizon=horizon,
        batch=min(batch, steps * copies),
        epochs=EPOCHS,
    )
