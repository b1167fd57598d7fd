"""What the loop needs from a posterior, and the evidence that it gives in return."""

from typing import Any, ClassVar

import numpy as np

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.errors import InputError
from bayes_shaping.settings.base import Positive, Settings
from bayes_shaping.tasks.task import Task

WINDOW = 2000  # an episode longer than this gives its evidence in pieces
FIRM_TRUST = 0.9  # advice that was followed with this much trust keeps its weight once it is outgrown


@part
class Trajectory:
    """The steps of an episode that the posterior has not yet learned from.

    Row t is the state that step t left, and row `length` is the state reached last.
    """

    observations: Array  # only the coordinates that the posterior asked for
    values: Array  # Φᵢ(sₜ)
    rewards: Array  # unshaped
    returns: Array  # d, filled by `close`
    length: int = variable(0)
    earned: float = variable(0.0)  # in the episode, over all its windows
    terminated: bool = variable(False)
    ended: bool = variable(False)
    gamma: float

    def clear(self) -> None:
        self.length = 0
        self.earned = 0.0

    def visit(self, observation: Array, values: Array) -> None:
        t = self.length
        for axis in range(self.observations.shape[1]):
            self.observations[t, axis] = observation[axis]
        copy(values, self.values[t])

    def pay(self, reward: float) -> None:
        self.rewards[self.length] = reward
        self.length += 1
        self.earned += reward

    def is_full(self) -> bool:
        return self.length == len(self.rewards)

    def close(self, terminated: bool, ended: bool) -> None:
        """`ended` is False for a window that its episode outlasts."""
        self.terminated = terminated
        self.ended = ended
        self.discount(0.0, self.gamma)

    def discount(self, future: float, gamma: float) -> None:
        """Fill `returns`, given the return from the last state."""
        for t in range(self.length - 1, -1, -1):
            future = self.rewards[t] + gamma * future
            self.returns[t] = future

    def usual_reward(self) -> float:
        """What most steps pay, leaving out the last. Where no one reward is that common, the largest."""
        steps = max(self.length - 1, 1)
        candidate = 0.0
        lead = 0
        for t in range(steps):  # Boyer and Moore's majority vote
            if lead == 0:
                candidate = self.rewards[t]
            lead += 1 if self.rewards[t] == candidate else -1
        votes = 0
        largest = candidate
        for t in range(steps):
            votes += self.rewards[t] == candidate
            largest = max(largest, self.rewards[t])
        return candidate if 2 * votes > steps else largest

    def carry_over(self) -> None:
        """Start the next window at the state where this one ended."""
        last = self.length
        self.length = 0
        if self.ended:
            self.earned = 0.0
        self.visit(self.observations[last], self.values[last])


def make_trajectory(window: int, dimensions: int, experts: int, gamma: float) -> Trajectory:
    return Trajectory(
        np.zeros((window + 1, dimensions)), np.zeros((window + 1, experts)), np.zeros(window), np.zeros(window), gamma
    )


@part
class PosteriorState:
    """One run's posterior. The pooled potential is `coefficients · features`. Subclasses are parts."""

    coefficients: Array
    report: Array  # a column per expert and a row per name in Posterior.reports; row 0 holds the weights

    def features(self, observation: Array, values: Array, out: Array) -> None:
        copy(values, out)

    def observe(self, trajectory: Trajectory) -> bool:
        """Called after each step but an episode's last. Returns whether the coefficients changed."""
        return False

    def update(self, trajectory: Trajectory) -> None:
        """Learn from an episode, or from a window of a long one."""

    def bonus(self, changes: Array) -> float:
        """What a step pays beyond exact shaping. Only a baseline pays any, since it can change the best policy."""
        return 0.0

    def describe(self) -> dict[str, Any] | None:
        """For weights that depend on the state: the map to keep in summary.json."""
        return None

    def changes(self) -> bool:
        """Whether the coefficients can ever change. Weights that sum to 1 cannot, if there is only one."""
        return len(self.coefficients) > 1


@part
class Fixed(PosteriorState):
    def changes(self) -> bool:
        return False


@part
class Unshaped(Fixed):
    """Its potential is 0. Its stream notes how each expert changes, for a tilt or a bonus."""


class Posterior(Settings):
    name: str
    reports: ClassVar[tuple[str, ...]] = ("weight",)
    reads_observations: ClassVar[bool] = False
    weighs_actions: ClassVar[bool] = True  # whether advice about actions is judged too

    def build(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        """A posterior about at least one expert."""
        raise NotImplementedError

    def for_policy_gradients(self) -> "Posterior":
        """These settings, with the defaults that suit a learner such as PPO."""
        return self

    def initial_state(self, names: list[str], task: Task, rng: np.random.Generator) -> PosteriorState:
        return self.build(names, task, rng) if names else Fixed(np.zeros(0), np.zeros((len(self.reports), 0)))


class WithPrior(Posterior):
    prior: Positive | list[Positive] | dict[str, Positive]

    def prior_for(self, names: list[str]) -> Array:
        """One number for all experts, a list in their order, or numbers by name with 1 for the rest."""
        if isinstance(self.prior, dict):
            if unknown := self.prior.keys() - set(names):
                raise InputError(f"posterior.prior names {min(unknown)!r}, which is not one of {names}.")
            return np.array([self.prior.get(name, 1.0) for name in names])
        if isinstance(self.prior, list) and len(self.prior) != len(names):
            raise InputError(f"posterior.prior has {len(self.prior)} numbers for the experts {names}.")
        return np.ones(len(names)) * self.prior
