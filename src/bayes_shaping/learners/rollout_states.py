"""The states of a rollout, as the inputs of networks."""

import math

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.networks.inputs import Inputs
from bayes_shaping.networks.network import Network
from bayes_shaping.tasks.task import Task


@part
class RolloutStates:
    inputs: Inputs
    rows: Array  # [step, copy], compressed; with one step more, for where the rollout stopped
    moments: Array  # [first value, sum or sum of squares, coordinate]; no columns if inputs are not normalised
    observations: int = variable(0)

    def observe(self, t: int, i: int, observation: Array) -> None:
        self.inputs.compress(observation, self.rows[t, i])
        for axis in range(self.moments.shape[1]):
            change = observation[axis] - self.moments[0, axis]
            self.moments[1, axis] += change
            self.moments[2, axis] += change * change
        self.observations += 1

    def observe_all(self, t: int, observations: Array) -> None:
        """For a rollout that another library plays. Its last row ends it."""
        for i in range(len(observations)):
            self.observe(t, i, observations[i])
        if t == len(self.rows) - 1:
            self.normalise()

    def evaluate(self, network: Network, rows: Array) -> None:
        for i in range(len(rows)):
            self.inputs.expand(rows[i], network.inputs[i])
        network.evaluate(len(rows))

    def normalise(self) -> None:
        """Later states are standardised by the mean and spread of all so far."""
        for axis in range(self.moments.shape[1]):
            mean = self.moments[1, axis] / self.observations
            variance = self.moments[2, axis] / self.observations - mean * mean
            if variance > 1e-12 * mean * mean and variance > 0 and not self.inputs.one_hot[axis]:
                self.inputs.centre[axis] = self.moments[0, axis] + mean
                self.inputs.factor[axis] = 1 / math.sqrt(variance)


def make_rollout_states(task: Task, inputs: Inputs, steps: int, copies: int, normalises: bool) -> RolloutStates:
    moments = np.zeros((3, task.coordinates.size if normalises and not task.image else 0))
    moments[0] = inputs.centre[: moments.shape[1]]
    rows = np.zeros((steps + 1, copies, task.coordinates.size), np.uint8 if task.image else np.float32)
    return RolloutStates(inputs, rows, moments)
