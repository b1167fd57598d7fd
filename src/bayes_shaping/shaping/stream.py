"""Potential-based shaping (Ng, Harada and Russell 1999), for training and the wrappers alike."""

from typing import Any

from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import kernel, part, variable
from bayes_shaping.experts.potentials import PotentialVector
from bayes_shaping.posteriors.base import PosteriorState, Trajectory
from bayes_shaping.tasks.rewards import RewardVector


@kernel
def shaping(potential: Any, next_potential: Any, gamma: float) -> Any:
    """F = γΦ(s′) − Φ(s), equation 5."""
    return gamma * next_potential - potential


@part
class Stream:
    """Follows one stream of episodes: shapes its rewards, and hands its returns to the posterior.

    The experts' answers have one row, or one for each use of a state: on entering it, as evidence, and on
    leaving it.
    """

    experts: PotentialVector
    posterior_state: PosteriorState
    trajectory: Trajectory
    update: Array  # a link to the posterior's `update`, which is large, and so compiled once and not with each loop
    rewards: RewardVector
    coefficients: Array  # held from one update that this stream makes to the next
    before: Array  # features of the state being left
    after: Array
    potential: float = variable(0.0)  # of the current state
    gamma: float
    zero_terminal: bool
    # Each is empty, unless the posterior is `Unshaped`.
    changes: Array  # of each feature in the last step, or 0 at an ending
    levels: Array  # of each before that step

    def begin(self, observation: Array) -> None:
        answers = self.experts.answers
        self.experts.ask(observation)
        self.trajectory.clear()
        self.hold_weights()
        self.posterior_state.features(observation, answers[len(answers) - 1], self.before)
        self.potential = dot(self.coefficients, self.before)
        self.trajectory.visit(observation, answers[len(answers) // 2])

    def step(self, observation: Array, reward: float, terminated: bool) -> float:
        """The shaped reward for reaching `observation`."""
        answers = self.experts.answers
        has_potential = not (terminated and self.zero_terminal)
        if has_potential:
            self.experts.ask(observation)
        self.trajectory.pay(reward)
        self.trajectory.visit(observation, answers[len(answers) // 2])
        if not terminated and self.posterior_state.observe(self.trajectory):
            self.hold_weights()
        if has_potential:
            self.posterior_state.features(observation, answers[0], self.after)
        else:
            fill(self.after, 0.0)
        # A state keeps the potential that it had on entry, even if the weights have changed since
        # (Devlin and Kudenko 2012).
        potential = dot(self.coefficients, self.after)
        shaped = reward + shaping(self.potential, potential, self.gamma)
        for k in range(len(self.changes)):
            self.changes[k] = 0.0 if terminated else self.after[k] - self.before[k]
            self.levels[k] = self.before[k]
        shaped += self.posterior_state.bonus(self.changes)
        self.emit(reward, shaped)
        if len(answers) > 1:
            self.posterior_state.features(observation, answers[len(answers) - 1], self.after)
            potential = dot(self.coefficients, self.after)
        copy(self.after, self.before)
        self.potential = potential
        return shaped

    def emit(self, reward: float, shaped: float) -> None:
        values, levels = self.rewards.values, self.rewards.levels
        if len(values) == 1:
            values[0] = shaped
            levels[0] = self.potential
            return
        values[0] = reward
        for k in range(len(self.before)):
            values[1 + k] = shaping(self.before[k], self.after[k], self.gamma)
            levels[1 + k] = self.before[k]

    def learn(self, terminated: bool, ended: bool) -> None:
        """Update the posterior, at the end of an episode or of a full window of steps."""
        self.trajectory.close(terminated, ended)
        call(self.update[0], "update", self.trajectory)
        self.trajectory.carry_over()
        self.hold_weights()

    def hold_weights(self) -> None:
        copy(self.posterior_state.coefficients, self.coefficients)
        if len(self.rewards.mix) > 1:
            copy(self.coefficients, self.rewards.mix[1:])
            self.rewards.version += 1
