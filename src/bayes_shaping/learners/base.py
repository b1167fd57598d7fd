"""What the loop needs from a learner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from bayes_shaping.bins import Bins
from bayes_shaping.compiler.parts import Array, Fields, argmax_among, draw, part, variables
from bayes_shaping.domains.base import Task
from bayes_shaping.errors import InputError
from bayes_shaping.settings import Count, Settings, Share
from bayes_shaping.shaping import Signal


class Student(Fields):
    """One run's learner. Subclasses are parts."""

    on_policy: bool  # whether the next action must be chosen before the update
    gamma: float
    values: Array
    barred: Array  # the actions that the task forbids in the current state; empty if it has no mask

    def allows(self, action: int) -> bool:
        return len(self.barred) == 0 or not self.barred[action]

    def begin(self, episode: int) -> None:
        """Start a training episode."""

    def observe(self, observation: Array) -> None:
        """Move on: the current state becomes the previous one."""
        raise NotImplementedError

    def evaluate(self, signal: Signal) -> None:
        """Fill `values` with Q of the current state, for the signal's mix of channels."""
        raise NotImplementedError

    def update(self, action: int, signal: Signal, terminated: bool, next_action: int) -> None:
        """Learn from the step between the previous state and the current one."""
        raise NotImplementedError

    def start_from(self, values: Array, into_q: bool) -> None:
        """Where the current state is new, start its Q from `values`, or note them as what Q leaves out."""

    def finish(self, mix: Array) -> None:
        """End a training episode."""

    def gradient_steps(self) -> int:
        return 0

    def export(self, mix: Array) -> dict[str, Array]:
        """The arrays of a saved agent."""
        raise NotImplementedError


@part
class Schedule:
    """max(floor, start × decayᵗ), in episode t from 0."""

    start: float
    floor: float
    decay: float

    def at(self, episode: int) -> float:
        return max(self.floor, self.start * self.decay ** float(episode))


def make_schedule(start: float, floor: float, decay: float | None, episodes: float) -> Schedule:
    """With no `decay`, the floor is reached after `episodes`."""
    floor = min(floor, start)
    if decay is None:
        decay = max(floor / start, 1e-3) ** (1 / max(episodes, 1)) if start > 0 else 1.0
    return Schedule(start, floor, decay)


class Exploring(Fields):
    """The ε-greedy policy. Its empty methods are where a coach takes advice about actions."""

    schedule: Schedule
    rng: np.random.Generator
    actions: int
    random_ties: bool
    now: Any

    def begin(self, episode: int) -> None:
        self.now.epsilon = self.schedule.at(episode)

    def choose(self, learner: Student, signal: Signal, training: bool) -> int:
        if training and self.rng.random() < self.now.epsilon:
            return self.any_action(learner.barred)
        learner.evaluate(signal)
        return (
            self.best_action(learner.values, learner.barred)
            if training
            else argmax_among(learner.values, learner.barred)
        )

    def chooses_first(self) -> bool:
        """Whether the next action must be chosen before the learner's update."""
        return False

    def see(self, observation: Array, learner: Student, training: bool) -> None:
        pass

    def act(self, observation: Array, action: int) -> None:
        pass

    def learn(self, signal: Signal, reward: float, action: int, next_action: int, terminated: bool) -> float:
        return 0.0

    def finish(self, report: Array) -> None:
        pass

    def any_action(self, barred: Array) -> int:
        legal = self.actions
        for is_barred in barred:
            legal -= is_barred
        action = draw(self.rng, legal)
        for earlier in range(len(barred)):
            action += barred[earlier] and earlier <= action
        return action

    def best_action(self, values: Array, barred: Array) -> int:
        best, ties = argmax_among(values, barred), 1
        if self.random_ties:
            for action in range(best + 1, len(values)):
                if values[action] == values[best] and not (len(barred) and barred[action]):
                    ties += 1
                    best = action if draw(self.rng, ties) == 0 else best
        return best


@part
class Explorer(Exploring):
    pass


@dataclass(frozen=True)
class Recipe:
    """Makes the learner for each run of a job."""

    make: Callable[[np.random.Generator], Student]
    calls_python: bool = False


class Learner(Settings):
    name: str
    episodes: Count
    gamma: Share | None
    epsilon: Share
    epsilon_min: Share
    epsilon_decay: Share | None
    lr: Annotated[float, Field(gt=0, le=1)]
    lr_min: Share
    lr_decay: Share | None
    ties: Literal["first", "random"]

    def prepare(self, task: Task, channels: int, episodes: int) -> Recipe:
        raise NotImplementedError

    def bins_for(self, task: Task) -> Bins:
        """The cells in which advice is learned or remembered."""
        size = task.coordinates.size
        if size > 256:
            raise InputError(f"Advice cannot be learned over {size:,} dimensions. Use form=steer.")
        table = Learner.named("learner", {"name": "q", "groups": None if size <= 4 else [[i] for i in range(size)]})
        return table.bins_for(task)

    def discount(self, task: Task) -> float:
        return task.gamma if self.gamma is None else self.gamma

    def rate(self, episodes: int) -> Schedule:
        return make_schedule(self.lr, self.lr_min, self.lr_decay, episodes)

    def explorer(self, task: Task, episodes: int, rng: np.random.Generator) -> Explorer:
        schedule = make_schedule(self.epsilon, self.epsilon_min, self.epsilon_decay, episodes / 2)
        return Explorer(schedule, rng, len(task.actions), self.ties == "random", variables(epsilon=0.0))
