"""Proximal policy optimisation (Schulman and others 2017), over either kind of network."""

import itertools
import math
from typing import Annotated

import numpy as np
from pydantic import Field

from bayes_shaping.compiler.parts import Variables, kernel, part
from bayes_shaping.core import limits
from bayes_shaping.core.arrays import Array, draw
from bayes_shaping.core.errors import InputError
from bayes_shaping.core.inputs import FLOAT32_ROOM, make_inputs
from bayes_shaping.core.settings import Count, NonNegative, Positive, Share
from bayes_shaping.core.task import Task
from bayes_shaping.learners.base import Discount
from bayes_shaping.learners.network import COPY_FROM_TARGET, COPY_TO_TARGET, DESCEND, FIT, PREPARE, Network
from bayes_shaping.learners.networked import Networked
from bayes_shaping.learners.policies import ADAM_EPSILON, Policy, make_policy
from bayes_shaping.learners.rollout_states import RolloutStates, make_rollout_states

LOG_CHANCE, ADVANTAGE, REWARD, VALUE, TARGET, ENDED, BOOTSTRAP, POTENTIAL = range(8)
INPUT_LIMIT = 10.0  # standard deviations
DISCRETE_ENTROPY = 0.01


@kernel
def advantages(facts: Array, gamma: float, trace_decay: float, reward_factor: float) -> None:
    """Generalised advantage estimation (Schulman and others 2016), over [step, copy, LOG_CHANCE and so on].

    The last step holds only the value at which the rollout stopped. Where an episode ended, BOOTSTRAP is the value
    of its last state: 0 if it terminated, and the critic's if it was cut short.
    """
    for i in range(facts.shape[1]):
        advantage = 0.0
        for t in range(len(facts) - 2, -1, -1):
            step = facts[t, i]
            later = step[BOOTSTRAP] if step[ENDED] else facts[t + 1, i, VALUE]
            error = reward_factor * step[REWARD] + gamma * later - step[VALUE]
            advantage = error + (0.0 if step[ENDED] else gamma * trace_decay * advantage)
            step[ADVANTAGE], step[TARGET] = advantage, advantage + step[VALUE]


class Totals(Variables):
    batches: int = 0
    returns: int = 0
    return_sum: float = 0.0
    return_squares: float = 0.0
    reward_factor: float = 1.0


@part
class ActorCritic:
    actor: Network
    critic: Network
    policy: Policy
    # A rollout, as [step, copy, ...]. `states` and `facts` have one step more, for where it stopped.
    states: RolloutStates
    offsets: Array
    actions: Array
    facts: Array
    order: Array
    rng: np.random.Generator
    running_returns: Array  # for each copy; empty if rewards are not normalised
    discount: Discount
    trace_decay: float
    batch: int
    epochs: int
    lr: float
    lr_min: float
    now: Totals

    def value_of(self, observation: Array) -> float:
        """The last step's row of copy 0 is free until the rollout stops."""
        spare = self.states.rows[len(self.actions), :1]
        self.states.inputs.compress(observation, spare[0])
        self.states.evaluate(self.critic, spare)
        return self.critic.outputs[0, 0]

    def estimate_advantages(self, spent: float) -> None:
        self.discount.advance(spent)
        for t in range(len(self.facts)):
            self.states.evaluate(self.critic, self.states.rows[t])
            for i in range(self.facts.shape[1]):
                self.facts[t, i, VALUE] = self.critic.outputs[i, 0]
        self.normalise_rewards()
        advantages(self.facts, self.discount.now.gamma, self.trace_decay, self.now.reward_factor)

    def update(self, spent: float) -> None:
        self.actor.lr[0] = self.critic.lr[0] = self.lr + spent * (min(self.lr_min, self.lr) - self.lr)
        for _ in range(self.epochs):
            for k in range(len(self.order)):
                other = k + draw(self.rng, len(self.order) - k)
                self.order[k], self.order[other] = self.order[other], self.order[k]
            for start in range(0, len(self.order) - self.batch + 1, self.batch):
                self.fit(self.order[start : start + self.batch])
        self.states.normalise()

    def keep_policy(self) -> None:
        self.actor.run(COPY_TO_TARGET, 0)
        self.policy.keep()

    def restore_policy(self) -> None:
        """To how it was when it was last kept, or else at first."""
        self.actor.run(COPY_FROM_TARGET, 0)
        self.policy.restore()

    def fit(self, rows: Array) -> None:
        """A row is a step in its upper 32 bits, and a copy in its lower."""
        actor, critic, total, squares = self.actor, self.critic, 0.0, 0.0
        for k in range(len(rows)):
            t, i = rows[k] >> 32, rows[k] & 0xFFFFFFFF
            self.states.inputs.expand(self.states.rows[t, i], actor.inputs[k])
            self.states.inputs.expand(self.states.rows[t, i], critic.inputs[k])
            advantage, critic.targets[k, 0] = self.facts[t, i, ADVANTAGE], self.facts[t, i, TARGET]
            total, squares = total + advantage, squares + advantage * advantage
        if not squares < FLOAT32_ROOM * FLOAT32_ROOM:
            raise InputError("The networks diverged, or the rewards are too large for them. Lower learner.lr.")
        mean = total / len(rows) if len(rows) > 1 else 0.0
        factor = 1.0 / (math.sqrt(max(squares / len(rows) - mean * mean, 0.0)) + 1e-8)
        actor.run(PREPARE, len(rows))
        for k in range(len(rows)):
            t, i = rows[k] >> 32, rows[k] & 0xFFFFFFFF
            sampled = self.facts[t, i, LOG_CHANCE], (self.facts[t, i, ADVANTAGE] - mean) * factor
            self.policy.gradient(
                actor.outputs[k], self.offsets[t, i], self.actions[t, i], sampled, 1.0 / len(rows), actor.targets[k]
            )
        actor.run(DESCEND, len(rows))
        self.now.batches += 1
        self.policy.descend(actor.lr[0], self.now.batches)
        critic.run(PREPARE, len(rows))
        critic.run(FIT, len(rows))

    def normalise_rewards(self) -> None:
        """By the spread of discounted returns so far. They are never clipped, which could change the best policy."""
        now = self.now
        for i in range(len(self.running_returns)):
            for t in range(len(self.facts) - 1):
                running = self.discount.now.gamma * self.running_returns[i] + self.facts[t, i, REWARD]
                self.running_returns[i] = 0.0 if self.facts[t, i, ENDED] else running
                now.returns, now.return_sum = now.returns + 1, now.return_sum + running
                now.return_squares += running * running
        if now.return_squares > 0:
            square, mean = now.return_squares / now.returns, now.return_sum / now.returns
            now.reward_factor = 1.0 / math.sqrt(max(square - mean * mean, 1e-4 * square))

    def gradient_steps(self) -> int:
        return int(self.now.batches)

    def export(self) -> dict[str, Array]:
        states, potential = np.concatenate(self.states.rows[:-1]), self.facts[:-1, :, POTENTIAL].ravel()
        arrays = self.states.inputs.export(states, potential) | self.policy.export() | self.actor.export()
        critic = {f"critic_{name}": array for name, array in self.critic.export().items()}
        return arrays | critic | {"value_scale": np.array(1 / self.now.reward_factor)}


class Ppo(Networked):
    episodes: Count | None
    default_steps: Count
    copies: Annotated[int, Field(ge=1, le=4096)]
    rollout: Count
    batch: Annotated[int, Field(ge=1, le=65536)]
    epochs: Count
    lr: Annotated[float, Field(gt=0, le=1)]
    lr_min: Share
    trace_decay: Share
    clip_range: Positive
    entropy: NonNegative | None
    normalise_observations: bool
    normalise_rewards: bool

    def usual_steps(self) -> int:
        return self.default_steps

    def check_task(self, task: Task) -> None:
        numbers = (
            (self.rollout + 1)
            * self.copies
            * (task.coordinates.size // (8 if task.image else 2) + task.heads.outputs + 16)
        )
        limits.check_size("A rollout", numbers, "Lower learner.copies or learner.rollout.")

    def network_for(
        self, task: Task, states: RolloutStates, outputs: int, batch: int, gain: float, rng: np.random.Generator
    ) -> Network:
        def initial(widths: list[int]) -> list[Array]:
            return orthogonal(widths, [math.sqrt(2)] * len(self.hidden) + [gain], rng)

        settings = {"leak": None, "lr": self.lr, "epochs": 1, "epsilon": ADAM_EPSILON, "l2": 0.0}
        return self.make_network(task, states.inputs.width(), outputs, initial, batch, rng, gain, **settings)

    def student(self, task: Task, copies: int, rng: np.random.Generator) -> ActorCritic:
        steps = self.rollout * self.copies // copies  # as many in all, where there are fewer copies
        shape, batch, outputs = (steps, copies), min(self.batch, steps * copies), task.heads.outputs
        inputs = make_inputs(task, self.normalise_observations, INPUT_LIMIT)
        entropy = (DISCRETE_ENTROPY if task.heads.choices else 0.0) if self.entropy is None else self.entropy
        states = make_rollout_states(task, inputs, steps, copies, self.normalise_observations)
        return ActorCritic(
            actor=self.network_for(task, states, outputs, max(batch, copies), 0.01, rng),
            critic=self.network_for(task, states, 1, max(batch, copies), 1.0, rng),
            policy=make_policy(task, self.clip_range, entropy),
            states=states,
            offsets=np.zeros((*shape, outputs)),
            actions=np.zeros((*shape, len(task.heads.choices) or outputs)),
            facts=np.zeros((steps + 1, copies, POTENTIAL + 1)),
            order=(np.arange(steps)[:, None] << 32 | np.arange(copies)).ravel(),
            rng=rng,
            running_returns=np.zeros(copies if self.normalise_rewards else 0),
            discount=self.make_discount(task),
            trace_decay=self.trace_decay,
            batch=batch,
            epochs=self.epochs,
            lr=self.lr,
            lr_min=self.lr_min,
            now=Totals(),
        )


def orthogonal(widths: list[int], gains: list[float], rng: np.random.Generator) -> list[Array]:
    """Orthogonal weights (Saxe and others 2014), with a last row of zeros for the bias."""
    matrices = []
    for (n, m), gain in zip(itertools.pairwise(widths), gains, strict=True):
        q, r = np.linalg.qr(rng.normal(size=(max(n, m), min(n, m))))
        q *= gain * np.sign(np.diag(r))
        matrices.append(np.vstack([q if n >= m else q.T, np.zeros(m)]).astype(np.float32))
    return matrices
