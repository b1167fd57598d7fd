"""PPO's distributions over actions, from a network's outputs, and the gradient of its clipped loss."""

import math

import numpy as np

from bayes_shaping.arrays import Array, fill
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.tasks.task import Task

BARRED = -1e30  # added to the logit of an illegal action
ADAM_EPSILON = 1e-5
LEAST_LOG_STD, MOST_LOG_STD = -5.0, 2.0


@kernel
def surrogate_slope(log_ratio: float, advantage: float, clip: float) -> float:
    """The derivative of min(rA, clip(r)A) by log π, where r is the ratio of new to old (Schulman and others 2017)."""
    ratio = math.exp(min(log_ratio, 20.0))
    return 0.0 if (ratio > 1 + clip if advantage > 0 else ratio < 1 - clip) else ratio * advantage


@part
class Policy:
    """`outputs` are the network's, for one state. `offsets` are added to logits, to mask actions."""

    low: Array  # an action's coordinates are low + scale × what is sampled
    scale: Array
    clip: float
    entropy: float  # the weight of its bonus

    def sample(self, outputs: Array, offsets: Array, rng: np.random.Generator, greedy: bool, action: Array) -> float:
        """Fill `action`, and return its log probability."""
        raise NotImplementedError

    def log_prob(self, outputs: Array, offsets: Array, action: Array) -> float:
        raise NotImplementedError

    def for_task(self, action: Array, out: Array) -> None:
        raise NotImplementedError

    def gradient(
        self, outputs: Array, offsets: Array, action: Array, sampled: tuple[float, float], share: float, out: Array
    ) -> None:
        """Of the loss, by the outputs. `sampled` holds the old log probability and the advantage."""
        raise NotImplementedError

    def descend(self, lr: float, steps: int) -> None:
        """Learn any parameters of its own, from the gradients since the last time."""

    def export(self) -> dict[str, Array]:
        raise NotImplementedError


@part
class Categorical(Policy):
    """One choice, or several that are independent."""

    starts: Array  # of each choice's logits, then their number
    probabilities: Array
    logs: Array

    def soften(self, outputs: Array, offsets: Array, start: int, end: int) -> None:
        highest = -math.inf
        total = 0.0
        for k in range(start, end):
            self.logs[k] = np.float64(outputs[k]) + offsets[k]
            highest = max(highest, self.logs[k])
        for k in range(start, end):
            self.probabilities[k] = math.exp(self.logs[k] - highest) if self.logs[k] != highest else 1.0
            total += self.probabilities[k]
        shift = highest + math.log(total)
        inverse = 1.0 / total
        for k in range(start, end):
            self.logs[k] = self.logs[k] - shift
            self.probabilities[k] = self.probabilities[k] * inverse

    def sample(self, outputs: Array, offsets: Array, rng: np.random.Generator, greedy: bool, action: Array) -> float:
        log_prob = 0.0
        for j in range(len(action)):
            start = self.starts[j]
            end = self.starts[j + 1]
            self.soften(outputs, offsets, start, end)
            chosen = start
            left = 0.0 if greedy else rng.random()
            for k in range(start, end):
                if self.logs[k] > self.logs[chosen] if greedy else left >= 0 and self.probabilities[k] > 0:
                    chosen = k
                left -= self.probabilities[k]
            action[j] = chosen - start
            log_prob = log_prob + self.logs[chosen]
        return log_prob

    def log_prob(self, outputs: Array, offsets: Array, action: Array) -> float:
        total = 0.0
        for j in range(len(action)):
            self.soften(outputs, offsets, self.starts[j], self.starts[j + 1])
            total += self.logs[self.starts[j] + int(action[j])]
        return total

    def for_task(self, action: Array, out: Array) -> None:
        for j in range(len(action)):
            out[j] = self.low[j] + action[j]

    def gradient(
        self, outputs: Array, offsets: Array, action: Array, sampled: tuple[float, float], share: float, out: Array
    ) -> None:
        slope = surrogate_slope(self.log_prob(outputs, offsets, action) - sampled[0], sampled[1], self.clip)
        for j in range(len(action)):
            start = self.starts[j]
            end = self.starts[j + 1]
            entropy = 0.0
            for k in range(start, end):
                entropy -= self.probabilities[k] * self.logs[k]
            for k in range(start, end):
                taken = 1.0 if k == start + int(action[j]) else 0.0
                out[k] = share * (
                    slope * (self.probabilities[k] - taken)
                    + self.entropy * self.probabilities[k] * (self.logs[k] + entropy)
                )

    def export(self) -> dict[str, Array]:
        return {"choices": np.diff(self.starts)}


@part
class Gaussian(Policy):
    """The outputs are means, and each dimension has one learned spread. An action is clipped to its bounds."""

    bounds: Array  # [low or high, dimension]
    log_std: Array
    inverse_std: Array
    adam: Array  # [gradient, first moment or second, dimension]

    def sample(self, outputs: Array, offsets: Array, rng: np.random.Generator, greedy: bool, action: Array) -> float:
        log_density = 0.0
        for j in range(len(action)):
            z = 0.0 if greedy else rng.standard_normal()
            action[j] = np.float64(outputs[j]) + z / self.inverse_std[j]
            log_density -= 0.5 * z * z + self.log_std[j]
        return log_density

    def log_prob(self, outputs: Array, offsets: Array, action: Array) -> float:
        log_density = 0.0
        for j in range(len(action)):
            z = (action[j] - outputs[j]) * self.inverse_std[j]
            log_density -= 0.5 * z * z + self.log_std[j]
        return log_density

    def for_task(self, action: Array, out: Array) -> None:
        for j in range(len(action)):
            out[j] = min(max(self.low[j] + self.scale[j] * action[j], self.bounds[0, j]), self.bounds[1, j])

    def gradient(
        self, outputs: Array, offsets: Array, action: Array, sampled: tuple[float, float], share: float, out: Array
    ) -> None:
        slope = surrogate_slope(self.log_prob(outputs, offsets, action) - sampled[0], sampled[1], self.clip)
        for j in range(len(action)):
            z = (action[j] - outputs[j]) * self.inverse_std[j]
            out[j] = -share * slope * z * self.inverse_std[j]
            self.adam[0, j] -= share * (slope * (z * z - 1.0) + self.entropy)

    def descend(self, lr: float, steps: int) -> None:
        gradient = self.adam[0]
        moment = self.adam[1]
        square = self.adam[2]
        for j in range(len(gradient)):
            moment[j] += 0.1 * (gradient[j] - moment[j])
            square[j] += 0.001 * (gradient[j] * gradient[j] - square[j])
            step = moment[j] / (1 - 0.9**steps) / (math.sqrt(square[j] / (1 - 0.999**steps)) + ADAM_EPSILON)
            self.log_std[j] = min(max(self.log_std[j] - lr * step, LEAST_LOG_STD), MOST_LOG_STD)
            self.inverse_std[j] = math.exp(-self.log_std[j])
        fill(gradient, 0.0)

    def export(self) -> dict[str, Array]:
        return {"action_centre": self.low, "action_scale": self.scale, "log_std": self.log_std}


def make_policy(task: Task, clip: float, entropy: float) -> Policy:
    space, choices = task.action_coordinates, task.heads.choices
    if choices:
        low = np.zeros(1) if task.heads.are_listed else space.low
        return Categorical(
            low,
            np.ones(len(low)),
            clip,
            entropy,
            np.cumsum([0, *choices]),
            np.zeros(sum(choices)),
            np.zeros(sum(choices)),
        )
    low, high = task.range_to_explore
    bounds = np.array([space.low, space.high])
    n = space.size
    return Gaussian(
        (low + high) / 2, (high - low) / 2, clip, entropy, bounds, np.zeros(n), np.ones(n), np.zeros((3, n))
    )
