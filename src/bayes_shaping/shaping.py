"""Potential-based shaping (Ng, Harada and Russell 1999), for training and the wrappers alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayes_shaping.compiler.parts import Array, copy, dot, fill, kernel, part, variables
from bayes_shaping.posteriors.base import Belief, Trajectory, make_trajectory


@kernel
def shaping(potential: Any, next_potential: Any, gamma: float) -> Any:
    """F = γΦ(s′) − Φ(s), equation 5."""
    return gamma * next_potential - potential


@part
class Signal:
    """One step's reward in channels; the shaped reward is `rewards · mix`.

    To reweight, channel 0 is the task's reward and each other channel is the shaping of one feature of
    the potential. A learner that keeps the channels apart can apply today's weights to all that it has
    learned. Without reweighting there is one channel, which holds the shaped reward.
    """

    rewards: Array
    mix: Array
    levels: Array  # `levels · mix` is the potential of the state that the step left
    now: Any  # `version` counts the changes of `mix`


@part
class Shaper:
    """Follows one stream of episodes: shapes its rewards, and hands its returns to the posterior.

    `answers` holds the experts' values for a state. It has one row, or one for each use of the state:
    on entering it, as evidence, and on leaving it.
    """

    belief: Belief
    trajectory: Trajectory
    signal: Signal
    coefficients: Array  # held from one update that this stream makes to the next
    before: Array  # features of the state being left
    after: Array
    now: Any
    gamma: float
    zero_terminal: bool

    def begin(self, observation: Array, answers: Array) -> None:
        self.trajectory.clear()
        self.hold_weights()
        self.belief.features(observation, answers[len(answers) - 1], self.before)
        self.now.potential = dot(self.coefficients, self.before)
        self.trajectory.visit(observation, answers[len(answers) // 2])

    def needs_answers(self, terminated: bool) -> bool:
        return not (terminated and self.zero_terminal)

    def step(self, observation: Array, answers: Array, reward: float, terminated: bool) -> float:
        """The shaped reward for reaching `observation`."""
        self.trajectory.pay(reward)
        self.trajectory.visit(observation, answers[len(answers) // 2])
        if not terminated and self.belief.observe(self.trajectory):
            self.hold_weights()
        if self.needs_answers(terminated):
            self.belief.features(observation, answers[0], self.after)
        else:
            fill(self.after, 0.0)
        # A state keeps the potential that it had on entry, even if the weights have changed since
        # (Devlin and Kudenko 2012).
        potential = dot(self.coefficients, self.after)
        shaped = reward + shaping(self.now.potential, potential, self.gamma)
        self.emit(reward, shaped)
        if len(answers) > 1:
            self.belief.features(observation, answers[len(answers) - 1], self.after)
            potential = dot(self.coefficients, self.after)
        copy(self.after, self.before)
        self.now.potential = potential
        return shaped

    def emit(self, reward: float, shaped: float) -> None:
        rewards, levels = self.signal.rewards, self.signal.levels
        if len(rewards) == 1:
            rewards[0], levels[0] = shaped, self.now.potential
            return
        rewards[0] = reward
        for k in range(len(self.before)):
            rewards[1 + k] = shaping(self.before[k], self.after[k], self.gamma)
            levels[1 + k] = self.before[k]

    def learn(self, terminated: bool, ended: bool) -> None:
        """Update the posterior, at the end of an episode or of a full window of steps."""
        self.trajectory.close(terminated, ended)
        self.belief.update(self.trajectory)
        self.trajectory.carry_over()
        self.hold_weights()

    def hold_weights(self) -> None:
        copy(self.belief.coefficients, self.coefficients)
        if len(self.signal.mix) > 1:
            copy(self.coefficients, self.signal.mix[1:])
            self.signal.now.version += 1


def make_shaper(
    belief: Belief, dimensions: int, gamma: float, window: int, zero_terminal: bool, reweight: bool
) -> Shaper:
    features = len(belief.coefficients)
    channels = 1 + features if reweight else 1
    trajectory = make_trajectory(window, dimensions, belief.report.shape[1], gamma)
    trajectory.values.fill(np.nan)  # for `spans`
    return Shaper(
        belief,
        trajectory,
        Signal(np.zeros(channels), np.ones(channels), np.zeros(channels), variables(version=0)),
        np.zeros(features),
        np.zeros(features),
        np.zeros(features),
        variables(potential=0.0),
        gamma,
        zero_terminal,
    )


def spans(shaper: Shaper, reports: Sequence[str]) -> Array:
    """How far each expert's term of the potential ranges over recent states. A tiny weight can still add much."""
    belief, values = shaper.belief, shaper.trajectory.values
    slopes = belief.report[reports.index("scale")] if "scale" in reports else belief.coefficients[: values.shape[1]]
    return np.abs(slopes) * (np.fmax.reduce(values) - np.fmin.reduce(values))
