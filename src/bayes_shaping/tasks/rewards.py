"""What a learner is told of each step's reward."""

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part, variable


@part
class RewardVector:
    """One step's reward in channels; the shaped reward is `values · mix`.

    To reweight, channel 0 is the task's reward and each other channel is the shaping of one feature of
    the potential. A learner that keeps the channels apart can apply today's weights to all that it has
    learned. Without reweighting there is one channel, which holds the shaped reward.
    """

    values: Array
    mix: Array
    levels: Array  # `levels · mix` is the potential of the state that the step left
    version: int = variable(0)  # counts the changes of `mix`


def make_reward_vector(channels: int) -> RewardVector:
    return RewardVector(np.zeros(channels), np.ones(channels), np.zeros(channels))
