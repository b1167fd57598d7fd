"""The experts of section 4 of Gimelfarb, Sanner and Lee (2018)."""

import json
from typing import Any, Self

import numpy as np

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.parts import part
from bayes_shaping.errors import InputError
from bayes_shaping.experts.base import Expert, Potential, Problem
from bayes_shaping.networks.perceptron import WEIGHTS, Perceptron, make_perceptron
from bayes_shaping.settings.config import PACKAGE

NET_FILE = PACKAGE / "data" / "published" / "cartpole_net.json"


def _legs(grid: Any) -> Array:
    return np.abs(np.diff([grid.start, *grid.flags], axis=0)).sum(axis=1)


@part
class ShortestRoute(Potential):
    sign: float
    flags: Array
    steps_after: Array

    def value(self, observation: Array) -> float:
        held = int(observation[2])
        if held == len(self.flags):
            return 0.0
        distance = abs(observation[0] - self.flags[held, 0]) + abs(observation[1] - self.flags[held, 1])
        return -self.sign * (distance + self.steps_after[held])


class Opt(Expert):
    """V*: minus the length of the shortest route through the remaining flags."""

    def build(self, problem: Problem) -> Potential:
        grid = problem.require("Gridworld")
        return ShortestRoute(1.0, np.array(grid.flags), _legs(grid).sum() - _legs(grid).cumsum())


@part
class EvenFlags(Potential):
    sign: float
    steps: int
    flags: int

    def value(self, observation: Array) -> float:
        return -self.sign * self.steps * (self.flags - observation[2] - 0.5) / self.flags


class Good(Expert):
    """The heuristic of Ng, Harada and Russell (1999), which takes the flags to be evenly spaced."""

    def build(self, problem: Problem) -> Potential:
        grid = problem.require("Gridworld")
        return EvenFlags(1.0, int(_legs(grid).sum()), len(grid.flags))


@part
class Upright(Potential):
    centre: float

    def value(self, observation: Array) -> float:
        return 20.0 * (1.0 - abs(observation[2] - self.centre) / 0.2618)


class Guess(Expert):
    centre: float = 0.0  # the angle that it takes to be best

    def build(self, problem: Problem) -> Potential:
        problem.require("CartPole")
        return Upright(self.centre)


@part
class LargerOutput(Potential):
    sign: float
    network: Perceptron

    def value(self, observation: Array) -> float:
        copy(observation, self.network.inputs[0])
        self.network.forward(WEIGHTS, 0, 0, 1)
        return self.sign * max(self.network.outputs[0, 0], self.network.outputs[0, 1])

    def for_run(self) -> Self:
        return type(self)(self.sign, self.network.copied())


class Net(Expert):
    """The authors' own trained 4-6-6-2 Q-network."""

    def build(self, problem: Problem) -> Potential:
        problem.require("CartPole")
        net = json.loads(NET_FILE.read_text(encoding="utf-8"))
        matrices = [np.vstack([layer["weights"], layer["bias"]]) for layer in net["layers"]]
        return LargerOutput(1.0, make_perceptron(matrices, net["leak"]))


class Neg(Expert):
    """−`net` on CartPole. On the gridworld, −V* as the paper's text says, or −`good` as its figures have it."""

    def build(self, problem: Problem) -> Potential:
        if problem.is_for("Gridworld"):
            potential: Any = (Good() if problem.protocol.published_tasks else Opt()).build(problem)
        elif problem.is_for("CartPole"):
            potential = Net().build(problem)
        else:
            raise InputError(f"it is for domain=gridworld or cartpole, not domain={problem.domain.name}")
        return potential._replace(sign=-1.0)
