"""Generalised advantage estimation (Schulman and others 2016)."""

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import kernel


@kernel
def estimate_advantages(
    rewards: Array, values: Array, ended: Array, last_values: Array, gamma: float, trace_decay: float, out: Array
) -> None:
    """Each array is [step, copy]. `values` has one step more, for where the rollout stopped.

    Where an episode ended, `last_values` is the value of its last state, which is 0 if it terminated.
    """
    for i in range(rewards.shape[1]):
        advantage = 0.0
        for t in range(len(rewards) - 1, -1, -1):
            later = last_values[t, i] if ended[t, i] else values[t + 1, i]
            error = rewards[t, i] + gamma * later - values[t, i]
            advantage = error + (0.0 if ended[t, i] else gamma * trace_decay * advantage)
            out[t, i] = advantage
