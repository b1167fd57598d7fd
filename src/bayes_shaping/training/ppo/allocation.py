"""Which of two racing policies plays each episode, on any number of copies of a task."""

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part, variable


@part
class Allocation:
    players: Array  # for each copy: 0 for the control, and 1 for the advised policy
    owed: Array  # the steps that each copy owes the advised policy
    share: float = variable(0.0)  # of the steps, for the advised policy

    def choose(self, i: int, last_length: float) -> None:
        """For a copy's next episode. At most one copy is shared, by steps, since a poor policy's episodes are long."""
        share = min(max(self.share * len(self.players) - i, 0.0), 1.0)
        if 0 < share < 1:
            self.owed[i] += last_length * (share - self.players[i])
            self.players[i] = self.owed[i] >= 0
        else:
            self.players[i] = share == 1


def make_allocation(copies: int) -> Allocation:
    return Allocation(np.zeros(copies, np.int64), np.zeros(copies))
