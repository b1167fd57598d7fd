"""Shares out the credit among experts that overlap, so that partial hints add up and a copy adds nothing."""

from bayes_shaping.arrays import Array, dot, fill
from bayes_shaping.compiler.parts import kernel

MOST_SWEEPS, SETTLED = 50, 1e-3


@kernel
def share_out(correlations: Array, overlap: Array, least: float, slopes: Array) -> None:
    """The slopes β ≥ 0 that minimise ½ βᵀCβ − βᵀ(r − least), among the experts with r > least.

    That is the posterior mode of a regression on standardised experts under an exponential prior, found one
    coordinate at a time. C is `overlap`, their correlations with each other, and r is `correlations`.
    """
    fill(slopes, 0.0)
    for _ in range(MOST_SWEEPS):
        largest = 0.0
        moved = 0.0
        for k in range(len(slopes)):
            if correlations[k] > least:
                slope = max(slopes[k] + correlations[k] - least - dot(overlap[k], slopes), 0.0)
                largest = max(largest, slope)
                moved = max(moved, abs(slope - slopes[k]))
                slopes[k] = slope
        if moved <= SETTLED * largest:
            return
