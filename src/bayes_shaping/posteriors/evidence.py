"""The Gaussian evidence of equation 19."""

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part, variable


@part
class Evidence:
    """log eᵢ = log N(d; Φᵢ(s), σ²), less its largest value. σ² is the sample variance of every d so far."""

    logs: Array
    samples: float = variable(0.0)
    centre: float = variable(0.0)
    squares: float = variable(0.0)

    def weigh(self, d: float, values: Array) -> bool:
        """Add `d` to σ² and fill `logs`. Returns False, for no evidence, while σ² is 0."""
        self.samples += 1.0
        change = d - self.centre
        self.centre += change / self.samples
        self.squares += change * (d - self.centre)
        if not 1e-300 < self.squares < 1e300:
            return False
        precision = 0.5 * (self.samples - 1.0) / self.squares
        nearest = 1e300
        for i in range(len(values)):
            miss = min(abs(d - values[i]), 1e150)
            self.logs[i] = miss * miss
            nearest = min(nearest, miss * miss)
        for i in range(len(values)):
            self.logs[i] = max((nearest - self.logs[i]) * precision, -1e200)
        return True


def make_evidence(experts: int) -> Evidence:
    return Evidence(np.zeros(experts))
