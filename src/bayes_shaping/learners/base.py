"""What the loop needs from a learner."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.learners.exploration import Explorer, Schedule, make_schedule
from bayes_shaping.networks.bins import Bins
from bayes_shaping.settings.base import Count, Settings, Share
from bayes_shaping.tasks.rewards import RewardVector
from bayes_shaping.tasks.task import Task


@part
class Discount:
    """The learner's own, which may rise to the task's by half-way, as in HuRL (Cheng and others 2021)."""

    first: float
    last: float
    gamma: float = variable(0.0)

    def advance(self, spent: float) -> None:
        self.gamma = self.first + min(2.0 * spent, 1.0) * (self.last - self.first)


@part
class Agent:
    """One run's learner. Subclasses are parts."""

    on_policy: bool  # whether `update` needs the next action, which must then be chosen first
    discount: Discount
    values: Array
    barred: Array  # the actions that the task forbids in the current state; empty if it has no mask
    epsilon: float = variable(0.0)  # of ε-greedy in this episode. Steering may explore less.

    def allows(self, action: int) -> bool:
        return len(self.barred) == 0 or not self.barred[action]

    def begin(self, episode: int) -> None:
        """Start a training episode."""

    def observe(self, observation: Array) -> None:
        """Move on: the current state becomes the previous one."""
        raise NotImplementedError

    def evaluate(self, rewards: RewardVector) -> None:
        """Fill `values` with Q of the current state, for the current mix of channels."""
        raise NotImplementedError

    def update(self, action: int, rewards: RewardVector, terminated: bool, next_action: int) -> None:
        """Learn from the step between the previous state and the current one."""
        raise NotImplementedError

    def start_from(self, initial: Array, lasting: Array) -> None:
        """Where the current state is new, start its Q from `initial`, and note `lasting` as what Q leaves out."""

    def finish(self, mix: Array) -> None:
        """End a training episode."""

    def gradient_steps(self) -> int:
        return 0

    def export(self, mix: Array) -> dict[str, Array]:
        """The arrays of a saved agent."""
        raise NotImplementedError


MakeAgent = Callable[[int, np.random.Generator], Agent]  # from the channels of the reward, for each run


class Learner(Settings):
    name: str
    episodes: Count | None  # the default budget
    gamma: Share | None
    gamma_rises: bool = False
    runner: ClassVar[str]  # the class that builds its runs. It is named, because it lies in a higher layer.

    def usual_steps(self) -> int:
        """The default budget, of a learner that has none in episodes."""
        raise InputError(f"learner={self.name} needs a budget: set episodes or steps.")

    def check_task(self, task: Task) -> None:
        """Refuse a task that it cannot learn, before any work is done."""

    def calls_python(self, task: Task) -> bool:
        return False

    def bins_for(self, task: Task) -> Bins:
        """The cells in which advice is learned or remembered."""
        size = task.coordinates.size
        if size > 256:
            raise InputError(f"Advice cannot be learned over {size:,} dimensions. Use form=steer.")
        table = Learner.named("learner", {"name": "q", "groups": None if size <= 4 else [[i] for i in range(size)]})
        return table.bins_for(task)

    def discount(self, task: Task) -> float:
        return task.gamma if self.gamma is None else self.gamma

    def make_discount(self, task: Task) -> Discount:
        discount = Discount(self.discount(task), task.gamma if self.gamma_rises else self.discount(task))
        discount.advance(0.0)
        return discount


class EpsilonGreedy(Learner):
    """A learner of Q, on one copy of the task."""

    episodes: Count
    epsilon: Share
    epsilon_min: Share
    epsilon_decay: Share | None
    lr: Annotated[float, Field(gt=0, le=1)]
    lr_min: Share
    lr_decay: Share | None
    ties: Literal["first", "random"]
    runner: ClassVar = "bayes_shaping.training.runner:QRunner"

    def check_task(self, task: Task) -> None:
        _ = task.actions

    def prepare(self, task: Task, episodes: int, most_steps: int) -> MakeAgent:
        raise NotImplementedError

    def rate(self, episodes: int) -> Schedule:
        return make_schedule(self.lr, self.lr_min, self.lr_decay, episodes)

    def explorer(self, task: Task, episodes: int, rng: np.random.Generator) -> Explorer:
        schedule = make_schedule(self.epsilon, self.epsilon_min, self.epsilon_decay, episodes / 2)
        return Explorer(schedule, rng, len(task.actions), self.ties == "random")
