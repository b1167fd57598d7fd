"""DQN's replay memory."""

import numpy as np

from bayes_shaping import limits
from bayes_shaping.arrays import Array, copy, draw
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.learners.frames import Frames, Vectors, make_frames
from bayes_shaping.tasks.rewards import RewardVector
from bayes_shaping.tasks.task import Task


@part
class ReplayBuffer:
    """The latest transitions. Rewards stay in channels, so a batch is shaped with today's weights."""

    states: Vectors | Frames
    actions: Array
    continues: Array
    barred: Array  # in the state after
    rewards: Array
    levels: Array  # kept for saved agents
    order: Array  # a permutation of the rows in use
    drawn: Array  # the rows of a batch
    rng: np.random.Generator
    added: int = variable(0)

    def add(self, states: Array, action: int, rewards: RewardVector, terminated: bool, barred: Array) -> None:
        row = self.added % len(self.actions)
        self.states.put(row, 0, states[0])
        self.states.put(row, 1, states[1])
        copy(barred, self.barred[row])
        copy(rewards.values, self.rewards[row])
        copy(rewards.levels, self.levels[row])
        self.actions[row] = action
        self.continues[row] = not terminated
        self.added += 1

    def used(self) -> int:
        return min(self.added, len(self.actions))

    def draw(self) -> None:
        """Make `drawn` a sample without replacement, by the first steps of Fisher-Yates."""
        order = self.order
        used = self.used()
        for i in range(len(self.drawn)):
            j = np.uint64(i + draw(self.rng, used - i))
            order[i], order[j] = order[j], order[i]
            self.drawn[i] = order[i]
            while not self.states.holds(self.drawn[i]):
                self.drawn[i] = draw(self.rng, used)


def make_replay(size: int, batch: int, task: Task, channels: int, rng: np.random.Generator) -> ReplayBuffer:
    dimensions = 0 if task.image else task.coordinates.size
    maskable = len(task.no_barred_actions())
    limits.check_size(
        "The replay memory", size * (dimensions + 2 * channels + 2 + maskable // 8), "Lower learner.memory."
    )
    return ReplayBuffer(
        make_frames(size, task.image) if task.image else Vectors(np.zeros((size, 2, dimensions), np.float32)),
        np.zeros(size, np.uint16),
        np.zeros(size, bool),
        np.zeros((size, maskable), bool),
        np.zeros((size, channels)),
        np.zeros((size, channels)),
        np.arange(size, dtype=np.uint32),
        np.zeros(batch, np.uint32),
        rng,
    )
