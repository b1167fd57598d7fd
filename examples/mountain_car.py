"""Good, partial and misleading advice for MountainCar-v0, in units that nobody scaled.

python train.py domain=gym domain.id=MountainCar-v0 learner.tilings=8 episodes=500 runs=3 \\
    +expert.energy.function=examples/mountain_car.py:energy \\
    +expert.speed.function=examples/mountain_car.py:speed \\
    +expert.valley.function=examples/mountain_car.py:valley
"""

import math


def energy(observation):
    """Good: the car needs mechanical energy to get out."""
    position, velocity = observation
    return 0.0025 * math.sin(3 * position) / 3 + velocity**2 / 2


def speed(observation):
    """Partial: half of the energy."""
    return abs(observation[1])


def valley(observation):
    """Misleading: stay at the bottom."""
    return -abs(observation[0] + 0.52)
