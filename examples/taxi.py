"""Good, partial and misleading advice for Taxi-v4, in units that nobody scaled.

bayes-shaping compare domain=gym domain.id=Taxi-v4 episodes=1000 \\
    +expert.route.function=examples/taxi.py:route \\
    +expert.aboard.function=examples/taxi.py:aboard \\
    +expert.centre.function=examples/taxi.py:centre
"""

STANDS = [(0, 0), (0, 4), (4, 0), (4, 3)]
IN_TAXI = 4


def decode(state):
    """The taxi's cell, the passenger's stand, and the destination's stand."""
    return (state // 100, state // 20 % 5), state // 4 % 5, state % 4


def distance(a, b):
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def route(state):
    """Good: minus the steps still to go, if there were no walls."""
    taxi, passenger, destination = decode(state)
    if passenger == IN_TAXI:
        return -distance(taxi, STANDS[destination])
    return -distance(taxi, STANDS[passenger]) - 1 - distance(STANDS[passenger], STANDS[destination])


def aboard(state):
    """Partial: it is good to have the passenger."""
    return 100 * (decode(state)[1] == IN_TAXI)


def centre(state):
    """Misleading: wait in the middle."""
    return -distance(decode(state)[0], (2, 2))


def reward_for_approaching(state, action, next_state):
    """Not a potential: it pays for each step closer, and charges nothing for a step back."""
    return 3.0 * (route(next_state) > route(state))
