"""One of PPO's policies, and how it learns from a rollout that another may have played in part."""

import math

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.learners.policies import Policy
from bayes_shaping.learners.rollout_states import RolloutStates
from bayes_shaping.networks.inputs import FLOAT32_ROOM
from bayes_shaping.networks.network import Network

TINY = 1e-8


@kernel
def step_and_copy(row: int) -> tuple[int, int]:
    """A row of a batch holds both in one number, because a division would be slow."""
    return row >> 32, row & 0xFFFFFFFF


@part
class Actor:
    network: Network
    policy: Policy
    # Each is [step, copy].
    log_probs: Array  # of the action taken, under this policy as it was then
    advantages: Array
    weights: Array  # min(1, π/μ), where μ is the policy that acted
    batches: int = variable(0)

    def prepare(self, played_log_probs: Array, lr: float) -> None:
        self.network.lr[0] = lr
        for t in range(len(self.weights)):
            for i in range(self.weights.shape[1]):
                log_ratio = self.log_probs[t, i] - played_log_probs[t, i]
                self.weights[t, i] = math.exp(log_ratio) if log_ratio < 0 else 1.0

    def fit(self, states: RolloutStates, offsets: Array, actions: Array, rows: Array) -> None:
        network = self.network
        weight = total = squares = 0.0
        for k in range(len(rows)):
            t, i = step_and_copy(rows[k])
            states.inputs.expand(states.rows[t, i], network.inputs[k])
            weight += self.weights[t, i]
            total += self.weights[t, i] * self.advantages[t, i]
            squares += self.weights[t, i] * self.advantages[t, i] ** 2
        if not squares < FLOAT32_ROOM * FLOAT32_ROOM:
            raise InputError("The networks diverged, or the rewards are too large for them. Lower learner.lr.")
        share = 1.0 / max(weight, 1.0)
        mean = share * total if len(rows) > 1 else 0.0
        factor = 1.0 / (math.sqrt(max(share * squares - mean * mean, 0.0)) + TINY)
        network.evaluate_to_learn(len(rows))
        for k in range(len(rows)):
            t, i = step_and_copy(rows[k])
            sampled = self.log_probs[t, i], (self.advantages[t, i] - mean) * factor
            its_share = share * self.weights[t, i]
            outputs = network.outputs[k]
            gradient = network.targets[k]
            self.policy.gradient(outputs, offsets[t, i], actions[t, i], sampled, its_share, gradient)
        network.descend(len(rows))
        self.batches += 1
        self.policy.descend(network.lr[0], self.batches)

    def export(self) -> dict[str, Array]:
        return self.policy.export() | self.network.export()


def make_actor(network: Network, policy: Policy, steps: int, copies: int) -> Actor:
    log_probs, advantages, weights = np.zeros((3, steps, copies))
    return Actor(network, policy, log_probs, advantages, weights)
