"""Proximal policy optimisation (Schulman and others 2017), over either kind of network."""

import itertools
import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from bayes_shaping import limits
from bayes_shaping.arrays import Array, copy_rows, draw
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.learners.actor import Actor, make_actor, step_and_copy
from bayes_shaping.learners.advantages import estimate_advantages
from bayes_shaping.learners.base import Discount
from bayes_shaping.learners.networked import Networked
from bayes_shaping.learners.policies import ADAM_EPSILON, make_policy
from bayes_shaping.learners.rollout_states import RolloutStates, make_rollout_states
from bayes_shaping.networks.inputs import make_inputs
from bayes_shaping.networks.network import Network
from bayes_shaping.settings.base import Count, NonNegative, Positive, Share
from bayes_shaping.tasks.task import Task

INPUT_LIMIT = 10.0  # standard deviations
DISCRETE_ENTROPY = 0.01
# Of the last layer's first weights. A critic that starts at 0 gives no advantage until there is a reward. Its noise
# would be normalised like any advantage, and would drive the policy into a corner.
ACTOR_GAIN, CRITIC_GAIN = 0.01, 0.0


@part
class ActorCritic:
    actors: tuple[Actor, Actor]  # the same one twice, unless two race
    critic: Network
    # A rollout, as [step, copy, ...]. `states` and `values` have one step more, for where it stopped.
    states: RolloutStates
    offsets: Array  # of the logits, which bar illegal actions
    actions: Array
    log_probs: Array  # of the actions, under the policy that took them
    potentials: Array
    rewards: Array  # shaped
    ended: Array
    last_values: Array  # where an episode ended: 0 if it terminated, and the critic's if it was cut short
    values: Array
    advantages: Array
    order: Array
    rng: np.random.Generator
    running_returns: Array  # for each copy; empty if rewards are not normalised
    discount: Discount
    trace_decay: float
    batch: int
    epochs: int
    lr: float
    lr_min: float
    policy_count: int = variable(1)  # that learn
    leader: int = variable(0)  # the one that is tested and saved
    return_count: int = variable(0)
    return_sum: float = variable(0.0)
    return_squares: float = variable(0.0)
    reward_factor: float = variable(1.0)

    def value_of(self, observation: Array) -> float:
        """The last step's row of copy 0 is free until the rollout stops."""
        spare = self.states.rows[len(self.actions), :1]
        self.states.inputs.compress(observation, spare[0])
        self.states.evaluate(self.critic, spare)
        return self.critic.outputs[0, 0]

    def estimate(self, spent: float) -> None:
        """Fill `values` and `advantages`, which the first policy learns from."""
        self.discount.advance(spent)
        for t in range(len(self.values)):
            self.states.evaluate(self.critic, self.states.rows[t])
            for i in range(self.values.shape[1]):
                self.values[t, i] = self.critic.outputs[i, 0]
        self.normalise_rewards()
        gamma, trace_decay = self.discount.gamma, self.trace_decay
        estimate_advantages(
            self.rewards, self.values, self.ended, self.last_values, gamma, trace_decay, self.advantages
        )
        copy_rows(self.advantages, self.actors[0].advantages)

    def update(self, spent: float) -> None:
        lr = self.lr + spent * (min(self.lr_min, self.lr) - self.lr)
        self.critic.lr[0] = lr
        for p in range(self.policy_count):
            self.actors[p].prepare(self.log_probs, lr)
        for _ in range(self.epochs):
            for k in range(len(self.order)):
                other = k + draw(self.rng, len(self.order) - k)
                self.order[k], self.order[other] = self.order[other], self.order[k]
            for start in range(0, len(self.order) - self.batch + 1, self.batch):
                rows = self.order[start : start + self.batch]
                for p in range(self.policy_count):
                    self.actors[p].fit(self.states, self.offsets, self.actions, rows)
                self.fit_critic(rows)
        self.states.normalise()

    def fit_critic(self, rows: Array) -> None:
        for k in range(len(rows)):
            t, i = step_and_copy(rows[k])
            self.states.inputs.expand(self.states.rows[t, i], self.critic.inputs[k])
            self.critic.targets[k, 0] = self.advantages[t, i] + self.values[t, i]
        self.critic.evaluate_to_learn(len(rows))
        self.critic.fit(len(rows))

    def normalise_rewards(self) -> None:
        """By the spread of discounted returns so far. They are never clipped, which could change the best policy."""
        for i in range(len(self.running_returns)):
            for t in range(len(self.rewards)):
                running = self.discount.gamma * self.running_returns[i] + self.rewards[t, i]
                self.running_returns[i] = 0.0 if self.ended[t, i] else running
                self.return_count += 1
                self.return_sum += running
                self.return_squares += running * running
        if self.return_squares > 0:
            square = self.return_squares / self.return_count
            mean = self.return_sum / self.return_count
            self.reward_factor = 1.0 / math.sqrt(max(square - mean * mean, 1e-4 * square))
        for t in range(len(self.rewards)):
            for i in range(self.rewards.shape[1]):
                self.rewards[t, i] *= self.reward_factor

    def gradient_steps(self) -> int:
        return int(self.actors[0].batches)

    def export(self) -> dict[str, Array]:
        inputs = self.states.inputs.export(np.concatenate(self.states.rows[:-1]), self.potentials.ravel())
        critic = {f"critic_{name}": array for name, array in self.critic.export().items()}
        scale = {"value_scale": np.array(1 / self.reward_factor)}
        return inputs | self.actors[self.leader].export() | critic | scale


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
    runner: ClassVar = "bayes_shaping.training.ppo.runner:PpoRunner"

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
        self, task: Task, states: RolloutStates, outputs: int, gain: float, rng: np.random.Generator
    ) -> Network:
        def initial(widths: list[int]) -> list[Array]:
            return orthogonal(widths, [math.sqrt(2)] * len(self.hidden) + [gain], rng)

        steps = len(states.rows) - 1
        copies = states.rows.shape[1]
        batch = max(min(self.batch, steps * copies), copies)
        settings = {"leak": None, "lr": self.lr, "epochs": 1, "epsilon": ADAM_EPSILON, "l2": 0.0}
        return self.make_network(task, states.inputs.width(), outputs, initial, batch, rng, gain, **settings)

    def actor(self, task: Task, states: RolloutStates, rng: np.random.Generator) -> Actor:
        steps = len(states.rows) - 1
        copies = states.rows.shape[1]
        entropy = (DISCRETE_ENTROPY if task.heads.choices else 0.0) if self.entropy is None else self.entropy
        network = self.network_for(task, states, task.heads.outputs, ACTOR_GAIN, rng)
        return make_actor(network, make_policy(task, self.clip_range, entropy), steps, copies)

    def agent(self, task: Task, copies: int, rng: np.random.Generator) -> ActorCritic:
        steps = self.rollout * self.copies // copies  # as many in all, where there are fewer copies
        shape = (steps, copies)
        batch = min(self.batch, steps * copies)
        outputs = task.heads.outputs
        inputs = make_inputs(task, self.normalise_observations, INPUT_LIMIT)
        states = make_rollout_states(task, inputs, steps, copies, self.normalise_observations)
        actor = self.actor(task, states, rng)
        return ActorCritic(
            actors=(actor, actor),
            critic=self.network_for(task, states, 1, CRITIC_GAIN, rng),
            states=states,
            offsets=np.zeros((*shape, outputs)),
            actions=np.zeros((*shape, len(task.heads.choices) or outputs)),
            log_probs=np.zeros(shape),
            potentials=np.zeros(shape),
            rewards=np.zeros(shape),
            ended=np.zeros(shape, bool),
            last_values=np.zeros(shape),
            values=np.zeros((steps + 1, copies)),
            advantages=np.zeros(shape),
            order=(np.arange(steps)[:, None] << 32 | np.arange(copies)).ravel(),
            rng=rng,
            running_returns=np.zeros(copies if self.normalise_rewards else 0),
            discount=self.make_discount(task),
            trace_decay=self.trace_decay,
            batch=batch,
            epochs=self.epochs,
            lr=self.lr,
            lr_min=self.lr_min,
        )


def orthogonal(widths: list[int], gains: list[float], rng: np.random.Generator) -> list[Array]:
    """Orthogonal weights (Saxe and others 2014), with a last row of zeros for the bias."""
    matrices = []
    for (n, m), gain in zip(itertools.pairwise(widths), gains, strict=True):
        q, r = np.linalg.qr(rng.normal(size=(max(n, m), min(n, m))))
        q *= gain * np.sign(np.diag(r))
        matrices.append(np.vstack([q if n >= m else q.T, np.zeros(m)]).astype(np.float32))
    return matrices
