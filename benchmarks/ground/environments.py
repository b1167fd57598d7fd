"""The proving ground's compiled tasks. `hints` gives every expert's answer, with the plausible ones first."""

from math import cos, hypot, pi, sin

import numpy as np

from bayes_shaping.arrays import Array, draw, fill
from bayes_shaping.compiler.parts import kernel, part
from bayes_shaping.tasks.environment import Environment


@kernel
def between(rng, low, high):
    return low + (high - low) * rng.random()


@kernel
def clip(value, limit):
    return min(max(value, -limit), limit)


class Ground(Environment):
    hidden: Array  # what the agent does not see, or sees only through other numbers
    rng: np.random.Generator

    def hint(self, k, o):
        return self.hints(o)[k]

    def rating(self, k, o, action):
        """Of an action, by the families whose experts include advisers."""
        raise NotImplementedError


# Bit x of row y is a wall.
WALLS = (0b11111111, 0b10011001, 0b10001001, 0b11100011, 0b10001001, 0b10100101, 0b10010001, 0b11111111)


@kernel
def is_wall(x, y):
    return (WALLS[int(y)] >> int(x)) & 1 == 1


@part
class Maze(Ground):
    """A ball rolls to a goal among walls. It sees its place, its velocity and the goal."""

    def reset(self):
        o = self.observation
        fill(o, 0.0)
        while is_wall(o[0], o[1]) or is_wall(o[4], o[5]) or hypot(o[0] - o[4], o[1] - o[5]) < 1.2:
            for j in (0, 1, 4, 5):
                o[j] = 1 + draw(self.rng, 6) + between(self.rng, 0.25, 0.75)

    def step(self, action):
        o = self.observation
        for j in range(2):
            o[2 + j] = clip(o[2 + j] + 0.24 * action[j], 5.0)
            o[j] += 0.01 * o[2 + j]
            if is_wall(o[0], o[1]):
                o[j] -= 0.01 * o[2 + j]
                o[2 + j] = 0.0
        arrived = hypot(o[0] - o[4], o[1] - o[5]) < 0.45
        return 1.0 * arrived, arrived, False

    def hints(self, o):
        return -hypot(o[0] - o[4], o[1] - o[5]), hypot(o[2], o[3]), o[0], -hypot(o[0] - 4, o[1] - 4)


@part
class Reach(Ground):
    """An arm of two joints is paid for each step with its tip on a small target."""

    def reset(self):
        o, angles = self.observation, self.hidden
        bearing, radius = between(self.rng, -pi, pi), 0.2 * self.rng.random() ** 0.5
        o[4], o[5] = radius * cos(bearing), radius * sin(bearing)
        for j in range(2):
            angles[j] = between(self.rng, -0.1, 0.1)
            o[6 + j] = 0.0
        self.look()

    def step(self, action):
        o, angles = self.observation, self.hidden
        for j in range(2):
            o[6 + j] = 0.98 * o[6 + j] + 4 * action[j]
            angles[j] += 0.02 * o[6 + j]
        if abs(angles[1]) > 3:
            angles[1], o[7] = clip(angles[1], 3.0), 0.0
        self.look()
        return 1.0 * (hypot(o[8], o[9]) < 0.02), False, False

    def look(self):
        o, shoulder, elbow = self.observation, self.hidden[0], self.hidden[1]
        o[0], o[1], o[2], o[3] = cos(shoulder), cos(elbow), sin(shoulder), sin(elbow)
        o[8] = 0.1 * o[0] + 0.11 * (o[0] * o[1] - o[2] * o[3]) - o[4]
        o[9] = 0.1 * o[2] + 0.11 * (o[2] * o[1] + o[0] * o[3]) - o[5]

    def hints(self, o):
        return -hypot(o[8], o[9]), -hypot(o[6], o[7]), o[1], o[6]

    def rating(self, k, o, action):
        """The first adviser is a rough controller. The second swings the shoulder."""
        if k == 1:
            return action[0]
        tip_x, tip_y = o[8] + o[4], o[9] + o[5]
        shoulder = o[8] * tip_y - o[9] * tip_x
        elbow = o[8] * (tip_y - 0.1 * o[2]) - o[9] * (tip_x - 0.1 * o[0])
        return -hypot(
            action[0] - clip(100 * shoulder - 0.2 * o[6], 1.0), action[1] - clip(100 * elbow - 0.2 * o[7], 1.0)
        )


@part
class Swing(Ground):
    """A cart swings its pole up, and is paid while it is upright near the middle."""

    def reset(self):
        fill(self.observation, 0.0)
        self.turn_to(pi + between(self.rng, -0.02, 0.02))

    def step(self, action):
        o = self.observation  # place, cosine, sine, velocity, spin
        for _ in range(2):
            push = (10 * action[0] + 0.05 * o[4] ** 2 * o[2]) / 1.1
            torque = (9.81 * o[2] - o[1] * push) / (2 / 3 - o[1] ** 2 / 22)
            o[3] += 0.02 * (push - torque * o[1] / 22)
            o[4] += 0.02 * torque
            o[0] += 0.02 * o[3]
            self.turn_to(self.hidden[0] + 0.02 * o[4])
            if abs(o[0]) > 1.8:
                o[0], o[3] = clip(o[0], 1.8), 0.0
        return 1.0 * (o[1] > 0.98 and abs(o[0]) < 0.5), False, False

    def turn_to(self, angle):
        self.hidden[0] = angle
        self.observation[1], self.observation[2] = cos(angle), sin(angle)

    def hints(self, o):
        return o[1], -abs(o[0]), o[0], -abs(o[4])


X, Y, AHEAD_X, AHEAD_Y, KEY_X, KEY_Y, DOOR_X, DOOR_Y, CLOCK = range(9)
HELD, OPEN, AT_KEY, AT_DOOR, FREE = range(6, 11)
LEFT, RIGHT, FORWARD, TAKE, DROP, TOGGLE = range(6)


@part
class Door(Ground):
    """Take a key, open a door in a wall, and walk to the far corner. It sees where each thing lies from itself."""

    def reset(self):
        h, rng = self.hidden, self.rng
        fill(h, 0.0)
        fill(self.observation, 0.0)
        h[DOOR_X], h[DOOR_Y] = 2 + draw(rng, 4), 1 + draw(rng, 5)
        h[AHEAD_X + draw(rng, 2)] = 2 * draw(rng, 2) - 1
        while h[X] == h[KEY_X] and h[Y] == h[KEY_Y]:
            for thing in (X, KEY_X):
                h[thing], h[thing + 1] = 1 + draw(rng, h[DOOR_X] - 1), 1 + draw(rng, 6)
        self.look()

    def step(self, action):
        o, h = self.observation, self.hidden
        x, y = h[X] + h[AHEAD_X], h[Y] + h[AHEAD_Y]
        if action <= RIGHT:
            sign = 2 * action - 1
            h[AHEAD_X], h[AHEAD_Y] = -sign * h[AHEAD_Y], sign * h[AHEAD_X]
        elif action == FORWARD and o[FREE]:
            h[X], h[Y] = x, y
        elif action == TAKE and o[AT_KEY]:
            o[HELD] = 1.0
        elif action == DROP and o[HELD] and o[FREE] and not o[AT_DOOR]:
            o[HELD] = 0.0
            h[KEY_X], h[KEY_Y] = x, y
        elif action == TOGGLE and o[AT_DOOR] and (o[HELD] or o[OPEN]):
            o[OPEN] = 1.0 - o[OPEN]
        if o[HELD]:
            h[KEY_X], h[KEY_Y] = h[X], h[Y]
        h[CLOCK] += 1
        self.look()
        arrived = h[X] == 6 and h[Y] == 6
        return arrived * (1 - 0.9 * h[CLOCK] / 640), arrived, False

    def look(self):
        o, h = self.observation, self.hidden
        self.locate(0, h[KEY_X], h[KEY_Y])
        self.locate(2, h[DOOR_X], h[DOOR_Y])
        self.locate(4, 6.0, 6.0)
        x, y = h[X] + h[AHEAD_X], h[Y] + h[AHEAD_Y]
        o[AT_KEY] = not o[HELD] and x == h[KEY_X] and y == h[KEY_Y]
        o[AT_DOOR] = x == h[DOOR_X] and y == h[DOOR_Y]
        is_passable = x != h[DOOR_X] or o[AT_DOOR] * o[OPEN] > 0
        o[FREE] = 0 < x < 7 and 0 < y < 7 and not o[AT_KEY] and is_passable
        o[11] = h[X] >= h[DOOR_X]

    def locate(self, slot, x, y):
        h = self.hidden
        self.observation[slot] = (x - h[X]) * h[AHEAD_X] + (y - h[Y]) * h[AHEAD_Y]
        self.observation[slot + 1] = (y - h[Y]) * h[AHEAD_X] - (x - h[X]) * h[AHEAD_Y]

    def hints(self, o):
        stage, goal = o[HELD] + o[OPEN], abs(o[4]) + abs(o[5])
        next_thing = 4 if o[OPEN] else 2 if o[HELD] else 0
        return stage, 10 * stage - abs(o[next_thing]) - abs(o[next_thing + 1]), -goal, -o[HELD], goal

    def rating(self, k, o, action):
        """The first adviser heads straight for the next thing, even into a wall. The second likes to drop things."""
        if k == 1:
            return 1.0 * (action in (DROP, LEFT))
        next_thing = 4 if o[OPEN] else 2 if o[HELD] else 0
        if o[AT_KEY]:
            return 1.0 * (action == TAKE)
        if o[AT_DOOR] and o[HELD] and not o[OPEN]:
            return 1.0 * (action == TOGGLE)
        if o[next_thing] > 0:
            return 1.0 * (action == FORWARD)
        return 1.0 * (action == (RIGHT if o[next_thing + 1] > 0 else LEFT))


@part
class Push(Ground):
    """A hand pushes a puck to a goal. It sees itself, the puck from itself, and the goal from the puck."""

    def reset(self):
        o, bearing = self.observation, between(self.rng, -pi, pi)
        for j in range(2):
            o[j] = between(self.rng, -1, 1)
            o[2 + j] = between(self.rng, -0.3, 0.3) - o[j]
        o[4], o[5] = 0.6 * cos(bearing), 0.6 * sin(bearing)

    def step(self, action):
        o = self.observation
        for j in range(2):
            moved = clip(o[j] + 0.07 * action[j], 1.2) - o[j]
            o[j] += moved
            o[2 + j] -= moved
        overlap = max(0.25 / (hypot(o[2], o[3]) + 1e-9) - 1, 0.0)
        for j in range(2):
            o[4 + j] -= overlap * o[2 + j]
            o[2 + j] += overlap * o[2 + j]
        arrived = hypot(o[4], o[5]) < 0.12
        return 1.0 * arrived, arrived, False

    def hints(self, o):
        return -hypot(o[2], o[3]), -hypot(o[4], o[5]), o[0], -hypot(o[0] + o[2], o[1] + o[3])


@part
class Land(Ground):
    """A lander pays for its fuel, and gets ±100 at the end. Braking first lowers the returns."""

    def reset(self):
        o = self.observation  # x, y, their velocities, the angle and the spin
        fill(o, 0.0)
        o[1] = 1.4
        o[2], o[3], o[5] = between(self.rng, -0.6, 0.6), between(self.rng, -0.4, 0.4), between(self.rng, -0.1, 0.1)

    def step(self, action):
        o, main, side = self.observation, 1.0 * (action == 2), 1.0 * (action == 1) - 1.0 * (action == 3)
        o[2] -= 0.05 * main * sin(o[4]) + 0.01 * side
        o[3] += 0.05 * main * cos(o[4]) - 0.027
        o[5] += 0.04 * side
        o[0] += 0.01 * o[2]
        o[1] += 0.0225 * o[3]
        o[4] += 0.05 * o[5]
        if 0 < o[1] < 2.5 and abs(o[0]) < 1:
            return -0.3 * main - 0.03 * abs(side), False, False
        is_gentle = o[1] <= 0 and hypot(o[2], o[3]) < 0.5 and abs(o[4]) < 0.3 and abs(o[0]) < 0.5
        return 100.0 if is_gentle else -100.0, True, False

    def hints(self, o):
        return -hypot(o[0], o[1]), -hypot(o[2], o[3]), -abs(o[4]), o[1], o[0]


@part
class Car(Ground):
    """The mountain car, where every step costs 1."""

    def reset(self):
        self.observation[0], self.observation[1] = between(self.rng, -0.6, -0.4), 0.0

    def step(self, action):
        o = self.observation
        o[1] = clip(o[1] + 0.001 * (action - 1) - 0.0025 * cos(3 * o[0]), 0.07)
        o[0] += o[1]
        if o[0] < -1.2:
            o[0], o[1] = -1.2, 0.0
        return -1.0, o[0] >= 0.5, False

    def hints(self, o):
        return abs(o[1]), sin(3 * o[0]), -o[0], -abs(o[0] + 0.5)


@part
class Upright(Ground):
    """A weak pendulum is paid while it is upright."""

    def reset(self):
        self.observation[2] = between(self.rng, -1, 1)
        self.turn_to(between(self.rng, -pi, pi))

    def step(self, action):
        o = self.observation
        o[2] = clip(o[2] + 0.75 * o[1] + 0.3 * action[0], 8.0)
        self.turn_to(self.hidden[0] + 0.05 * o[2])
        return 1.0 * (o[0] > 0.966), False, False

    def turn_to(self, angle):
        self.hidden[0] = angle
        self.observation[0], self.observation[1] = cos(angle), sin(angle)

    def hints(self, o):
        return o[0], -abs(o[2] ** 2 / 6 + 5 * o[0] - 5), o[1], o[2]


@part
class Cup(Ground):
    """A cup on a spring swings a ball on a string, and is paid while it holds the ball. Episodes are long."""

    def reset(self):
        fill(self.observation, 0.0)  # the cup and its velocity; the ball and its velocity, from the cup; caught
        self.observation[4], self.observation[5] = between(self.rng, -0.2, 0.2), -0.2

    def step(self, action):
        o = self.observation
        for j in range(2):
            kick = 0.3 * action[j] - 1.2 * o[j] - 0.15 * o[2 + j]
            o[2 + j] += kick
            o[j] += 0.02 * o[2 + j]
            if not o[8]:
                o[6 + j] -= kick + 0.196 * j
                o[4 + j] += 0.02 * o[6 + j]
            elif j == 1 and kick < -0.3:  # the cup dropped from under the ball
                o[8], o[5] = 0.0, -0.03
        length = hypot(o[4], o[5])
        if length > 0.3:
            outward = max(o[4] * o[6] + o[5] * o[7], 0.0) / length**2
            for j in range(2):
                o[6 + j] -= outward * o[4 + j]
                o[4 + j] *= 0.3 / length
        if abs(o[4]) < 0.03 and 0.04 < o[5] < 0.1 and o[7] < 0:
            fill(o[4:8], 0.0)
            o[8] = 1.0
        return o[8], False, False

    def hints(self, o):
        return o[5], -abs(o[4]), -hypot(o[6], o[7]), o[0]


@part
class Track(Ground):
    """A heavy point chases a wandering target. It pays its distance at every step, under much noise."""

    def reset(self):
        for j in range(6):  # the target from the point, the point's velocity, and the target's
            self.observation[j] = between(self.rng, -1, 1)

    def step(self, action):
        o = self.observation
        for j in range(2):
            o[2 + j] = 0.95 * o[2 + j] + 0.15 * action[j]
            o[4 + j] = 0.98 * o[4 + j] + between(self.rng, -0.2, 0.2)
            o[j] = clip(o[j] + 0.05 * (o[4 + j] - o[2 + j]), 2.0)
        return between(self.rng, -8, 8) - hypot(o[0], o[1]), False, False

    def hints(self, o):
        return -hypot(o[0], o[1]), -hypot(o[2] - o[4], o[3] - o[5]), hypot(o[2], o[3]), o[2]


@kernel
def walk(o, action, stride):
    """In a room from −1 to 1, by one of four moves."""
    o[action // 2] = clip(o[action // 2] + stride * (2 * (action % 2) - 1), 1.0)


@part
class Lure(Ground):
    """A trap: one exit is near and pays 0.1, and the other pays 1. The first wrong expert does predict reward."""

    def reset(self):
        for j in range(2):
            self.observation[j] = between(self.rng, -0.1, 0.1)

    def step(self, action):
        o = self.observation
        walk(o, action, 0.07)
        if hypot(o[0] + 0.45, o[1]) < 0.15:
            return 0.1, True, False
        arrived = hypot(o[0] - 0.8, o[1] - 0.6) < 0.2
        return 1.0 * arrived, arrived, False

    def hints(self, o):
        return o[0], o[1], -hypot(o[0] + 0.45, o[1]), -hypot(o[0], o[1])


@part
class Room(Ground):
    """Random play never reaches the far corner. The wrong advice is the plausible advice negated, so the two cancel."""

    def reset(self):
        for j in range(2):
            self.observation[j] = between(self.rng, -1, -0.8)

    def step(self, action):
        o = self.observation
        walk(o, action, 0.08)
        arrived = min(o[0], o[1]) > 0.8
        return 1.0 * arrived, arrived, False

    def hints(self, o):
        return -hypot(o[0] - 1, o[1] - 1), o[0], hypot(o[0] - 1, o[1] - 1), -o[0]


@part
class Relay(Ground):
    """A lever on the left pays 0.2, and opens a goal on the right. The plausible advice is silent until then."""

    def reset(self):
        o = self.observation  # the place, whether the lever is pulled, and the goal's height
        o[0], o[1], o[2] = between(self.rng, -0.2, 0.2), between(self.rng, -1, 1), 0.0
        o[3] = between(self.rng, -0.8, 0.8)

    def step(self, action):
        o = self.observation
        walk(o, action, 0.1)
        if not o[2] and o[0] < -0.9:
            o[2] = 1.0
            return 0.2, False, False
        arrived = o[2] > 0 and hypot(o[0] - 0.8, o[1] - o[3]) < 0.15
        return 1.0 * arrived, arrived, False

    def hints(self, o):
        return o[2] * (o[0] + 1), o[2] * (2 - abs(o[1] - o[3])), o[1], -abs(o[0])


@part
class Crawl(Ground):
    """A chain of four joints moves forward only by waves along it, and is paid for each new stretch of ground."""

    def reset(self):
        fill(self.hidden, 0.0)  # the distance, and the stretches paid for
        for j in range(9):  # angles, their velocities, and the speed
            self.observation[j] = between(self.rng, -0.1, 0.1)

    def step(self, action):
        o, h = self.observation, self.hidden
        for j in range(4):
            o[4 + j] = 0.7 * o[4 + j] + 0.3 * (action[j] - o[j])
            o[j] += 0.5 * o[4 + j]
        thrust = 0.0
        for j in range(3):
            thrust += o[j] * o[5 + j] - o[j + 1] * o[4 + j]
        o[8] = 0.9 * o[8] + 0.1 * thrust
        h[0] += o[8]
        o[9] = h[0] / 100
        is_new = h[0] > 25 * (h[1] + 1)
        h[1] += is_new
        return 1.0 * is_new, False, False

    def hints(self, o):
        return o[9], abs(o[4]) + abs(o[7]), -abs(o[8]), o[0]


@part
class Crowd(Ground):
    """A point seeks a goal in three dimensions. Of twenty experts, three each know one, and the rest mislead."""

    def reset(self):
        for j in range(6):  # the place, and the goal
            self.observation[j] = between(self.rng, -1, 1)

    def step(self, action):
        o = self.observation
        walk(o, action, 0.1)
        arrived = max(abs(o[0] - o[3]), abs(o[1] - o[4]), abs(o[2] - o[5])) < 0.15
        return 1.0 * arrived, arrived, False

    def hint(self, k, o):
        gap = abs(o[k % 3] - o[3 + k % 3])
        if k < 3:
            return -gap
        if k < 5:
            return gap
        if k < 11:
            return o[k % 3] if k < 8 else -o[k % 3]
        return sin(k + (k - 8) * o[k % 3] + 2 * o[(k + 1) % 3])
