"""Schedules, and the ε-greedy choice of an action."""

import numpy as np

from bayes_shaping.arrays import Array, argmax_among, draw
from bayes_shaping.compiler.parts import part, variable

GUIDED_EXPLORATION = 0.5  # the largest share of random actions that advice replaces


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


@part
class Explorer:
    schedule: Schedule
    rng: np.random.Generator
    actions: int
    random_ties: bool
    epsilon: float = variable(0.0)

    def begin(self, episode: int) -> None:
        self.epsilon = self.schedule.at(episode)

    def explores(self, guidance: float) -> bool:
        return self.rng.random() < self.epsilon * (1.0 - GUIDED_EXPLORATION * guidance)

    def any_action(self, barred: Array) -> int:
        legal = self.actions
        for is_barred in barred:
            legal -= is_barred
        action = draw(self.rng, legal)
        for earlier in range(len(barred)):
            action += barred[earlier] and earlier <= action
        return action

    def best_action(self, values: Array, barred: Array) -> int:
        best = argmax_among(values, barred)
        ties = 1
        if self.random_ties:
            for action in range(best + 1, len(values)):
                if values[action] == values[best] and not (len(barred) and barred[action]):
                    ties += 1
                    best = action if draw(self.rng, ties) == 0 else best
        return best
