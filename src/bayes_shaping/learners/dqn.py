"""Deep Q-learning with experience replay (Mnih and others 2013), over either kind of network."""

import itertools
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from bayes_shaping.arrays import Array, argmax_among, copy, dot
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.learners.base import Agent, EpsilonGreedy, MakeAgent
from bayes_shaping.learners.exploration import Schedule
from bayes_shaping.learners.networked import Networked
from bayes_shaping.learners.replay import ReplayBuffer, make_replay
from bayes_shaping.networks.inputs import FLOAT32_ROOM, SAVED_STATES, Inputs, make_inputs
from bayes_shaping.networks.network import Network
from bayes_shaping.settings.base import Count, NonNegative, Share, Whole
from bayes_shaping.tasks.rewards import RewardVector
from bayes_shaping.tasks.task import Task

ADAM_EPSILON = 1e-7
CADENCE = "batch", "epochs", "train_every", "batches_after_episode", "warm_up", "target_every", "double"
WARM_UP_SHARE = 0.25  # of the episodes, at most


@part
class DeepQ(Agent):
    network: Network
    inputs: Inputs
    replay: ReplayBuffer
    batch: int
    epochs: int
    train_every: int
    batches_after_episode: int
    warm_up: int
    target_every: int
    double: bool
    rate: Schedule
    states: Array  # previous and current, compressed
    leak: float
    warm_up_episodes: float
    batches: int = variable(0)
    episode: int = variable(0)

    def begin(self, episode: int) -> None:
        self.network.lr[0] = self.rate.at(episode)
        self.episode = episode

    def observe(self, observation: Array) -> None:
        copy(self.states[1], self.states[0])
        self.inputs.compress(observation, self.states[1])

    def evaluate(self, rewards: RewardVector) -> None:
        self.inputs.expand(self.states[1], self.network.inputs[0])
        self.network.evaluate(1)
        for action in range(len(self.values)):
            self.values[action] = self.network.outputs[0, action]

    def update(self, action: int, rewards: RewardVector, terminated: bool, next_action: int) -> None:
        self.replay.add(self.states, action, rewards, terminated, self.barred)
        if self.train_every > 0 and self.replay.added % self.train_every == 0:
            self.train(rewards.mix)

    def finish(self, mix: Array) -> None:
        for _ in range(self.batches_after_episode):
            self.train(mix)

    def train(self, mix: Array) -> None:
        network, replay = self.network, self.replay
        warming_up = replay.added < self.warm_up and self.episode < self.warm_up_episodes
        if replay.used() < self.batch or warming_up:
            return
        rows = replay.drawn
        block = len(network.targets)
        replay.draw()
        for i in range(len(rows)):
            replay.states.get(rows[i], 0, self.inputs, network.inputs[i])
            replay.states.get(rows[i], 1, self.inputs, network.inputs[block + i])
        valued = chosen = block  # the rows of outputs that give the next action's value, and its choice
        if self.target_every > 0:
            network.evaluate_target(block)
            valued = 2 * block
            chosen = block if self.double else 2 * block
        network.evaluate(2 * block if chosen == block else block)
        for i in range(len(rows)):
            row = rows[i]
            target = dot(replay.rewards[rows[i]], mix)
            if not abs(target) < FLOAT32_ROOM:
                raise InputError(
                    "A shaped reward is over 1e15, too large for a network. Scale the rewards or the experts down."
                )
            if replay.continues[row]:
                best = argmax_among(network.outputs[chosen + i, : len(self.values)], replay.barred[row])
                target += self.discount.gamma * np.float64(network.outputs[valued + i, best])
            if not abs(target + network.outputs[i, 0]) < 1000 * FLOAT32_ROOM:
                raise InputError(
                    "The network diverged. Lower learner.lr or learner.l2, or scale the observations down."
                )
            for action in range(len(self.values)):
                network.targets[i, action] = network.outputs[i, action]
            network.targets[i, replay.actions[row]] = target
        network.fit(self.batch)
        self.batches += 1
        if self.target_every > 0 and self.batches % self.target_every == 0:
            network.copy_to_target()

    def gradient_steps(self) -> int:
        return int(self.batches) * self.epochs

    def export(self, mix: Array) -> dict[str, Array]:
        rows = np.unique(np.linspace(0, max(self.replay.used() - 1, 0), SAVED_STATES).astype(int))
        arrays = self.inputs.export(self.replay.states.sample(rows), self.replay.levels[rows] @ mix)
        return arrays | {"leak": np.array(self.leak)} | self.network.export()


def glorot(widths: list[int], rng: np.random.Generator) -> list[Array]:
    """Glorot-uniform weights, with a last row of zeros for the bias."""
    return [
        np.vstack([rng.uniform(-1, 1, (n, m)) * np.sqrt(6 / (n + m)), np.zeros(m)]).astype(np.float32)
        for n, m in itertools.pairwise(widths)
    ]


class Dqn(EpsilonGreedy, Networked):
    leak: Share
    l2: NonNegative
    batch: Annotated[int, Field(ge=1, le=65536)]
    epochs: Count
    memory: Count
    warm_up: Whole
    train_every: Whole
    batches_after_episode: Whole
    target_every: Whole
    double: bool
    rescale: bool

    @model_validator(mode="after")
    def _check_cadence(self) -> Self:
        if self.batch > self.memory:
            raise ValueError("batch must not be larger than memory")
        if not (self.train_every or self.batches_after_episode):
            raise ValueError("with train_every=0 and batches_after_episode=0 it would never train")
        return self

    def network_for(self, task: Task, inputs: int, actions: int, rng: np.random.Generator) -> Network:
        settings: Any = {
            "lr": self.lr,
            "epochs": self.epochs,
            "epsilon": ADAM_EPSILON,
            "l2": self.l2,
            "leak": self.leak,
        }
        return self.make_network(task, inputs, actions, lambda widths: glorot(widths, rng), self.batch, rng, **settings)

    def prepare(self, task: Task, episodes: int, most_steps: int) -> MakeAgent:
        inputs = make_inputs(task, self.rescale)
        actions = len(task.actions)
        dimensions = task.coordinates.size
        cadence = {name: getattr(self, name) for name in CADENCE}
        memory = max(self.batch, min(self.memory, most_steps))
        return lambda channels, rng: DeepQ(
            on_policy=False,
            discount=self.make_discount(task),
            replay=make_replay(memory, self.batch, task, channels, rng),
            network=self.network_for(task, inputs.width(), actions, rng),
            inputs=inputs,
            **cadence,
            rate=self.rate(episodes),
            states=np.zeros((2, dimensions), np.float32),
            values=np.zeros(actions),
            barred=task.no_barred_actions(),
            warm_up_episodes=WARM_UP_SHARE * episodes,
            leak=self.leak,
        )
