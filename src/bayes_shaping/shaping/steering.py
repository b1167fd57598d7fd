"""Steering: advice on actions moves the scores by which a learner chooses, whatever those scores are."""

import math
from typing import Any

from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.links import call, fetch
from bayes_shaping.compiler.parts import Variables, part
from bayes_shaping.posteriors.trials import Trials
from bayes_shaping.shaping.forms import SPREAD_MEMORY, Turn

BEGIN, SEE, STEER, ACT, PAY, FINISH, CONSULT = range(7)


def handle_event(pointer: Any, event: int, observation: Array, number: float) -> float:
    """The entry of a link to a `Council`."""
    council = fetch(pointer)
    if event == BEGIN:
        council.begin(number)
    elif event == SEE:
        council.see(observation)
    elif event == STEER:
        return council.steer(number)
    elif event == ACT:
        council.act(observation)
    elif event == PAY:
        return council.pay(number)
    elif event == CONSULT:
        council.consult(int(number))
    else:
        council.trials.end_episode()
    return 0.0


def advise(pointer: Any, event: int, observation: Array, followed: bool) -> float:
    """The entry of a link to an `Adviser`."""
    adviser = fetch(pointer)
    adviser.now.followed = followed
    if event == BEGIN:
        return adviser.begin()
    if event == STEER:
        return adviser.steer()
    if event == ACT:
        return 1.0 if adviser.act(observation) else 0.0
    if event == PAY:
        return adviser.pay()
    adviser.see(observation)
    return 0.0


class Spread(Variables):
    spread: float = 0.0
    steps: float = 0.0  # that the spread sums over


@part
class Council:
    """The advisers of one stream of episodes."""

    advisers: Array  # links
    trials: Trials
    turn: Turn
    strength: float  # 0 to add preferences in their own units, as published
    share: float  # of the steps that are steered, at full strength; 0 to steer them all, by ξ
    now: Spread  # of the learner's scores, lately

    def tell(self, j: int, event: int, observation: Array) -> float:
        return call(self.advisers[j], (event, observation, self.trials.followed[j] > 0))

    def begin(self, xi: float) -> None:
        self.turn.now.xi = xi
        for j in range(len(self.advisers)):
            dose = self.tell(j, BEGIN, self.turn.scores)
            if dose > 0:
                self.trials.toss(j, dose)
            else:
                self.trials.settle(j, False)

    def see(self, observation: Array) -> None:
        fill(self.turn.initial, 0.0)
        fill(self.turn.lasting, 0.0)
        for j in range(len(self.advisers)):
            self.tell(j, SEE, observation)

    def steer(self, least_spread: float) -> float:
        turn, followed, guidance = self.turn, self.trials.followed, 0.0
        for action in range(len(turn.scores)):
            turn.scores[action] += turn.lasting[action]
        if not turn.now.training:
            return 0.0
        self.now.spread = SPREAD_MEMORY * self.now.spread + turn.variance(turn.scores)
        self.now.steps = SPREAD_MEMORY * self.now.steps + 1.0
        turn.now.pull = self.strength * math.sqrt(max(self.now.spread, least_spread * least_spread * self.now.steps))
        turn.now.share = 1.0 / max(dot(followed, followed), 1.0)
        turn.now.dose = turn.now.xi
        if self.share > 0:  # Q goes wrong about actions that steering never lets it try
            turn.now.dose = 1.0 if self.trials.rng.random() < self.share * turn.now.xi else 0.0
        for j in range(len(self.advisers)):
            if followed[j]:
                guidance = max(guidance, self.tell(j, STEER, turn.scores))
        return guidance if self.strength > 0 else 0.0

    def consult(self, j: int) -> None:
        """Make the scores one adviser's preferences, in its own units."""
        fill(self.turn.scores, 0.0)
        self.turn.now.pull, self.turn.now.share, self.turn.now.dose = 0.0, 1.0, 1.0
        self.tell(j, STEER, self.turn.scores)

    def act(self, observation: Array) -> None:
        for j in range(len(self.advisers)):
            if self.tell(j, ACT, observation):
                self.trials.settle(j, True)

    def pay(self, reward: float) -> float:
        self.trials.note_reward(reward)
        extra = 0.0
        for j in range(len(self.advisers)):
            extra += self.tell(j, PAY, self.turn.scores)
        return extra


@part
class Steerer:
    """A loop's side of steering. The council is linked, so a loop is compiled once with or without advice."""

    council: Array  # one link, or none
    turn: Turn
    report: Array  # [weight or trust, adviser]
    outlasts_xi: bool  # whether any form has work to do once ξ is 0
    in_tests: bool  # and in tests

    def has_advisers(self) -> bool:
        return len(self.council) > 0

    def is_on(self, training: bool) -> bool:
        return (self.outlasts_xi or (self.has_advisers() and self.turn.now.xi > 0)) if training else self.in_tests

    def send(self, event: int, observation: Array, number: float) -> float:
        return call(self.council[0], (event, observation, number)) if self.has_advisers() else 0.0

    def begin(self, xi: float) -> None:
        """Start a training episode, in which steering has the strength ξ."""
        self.send(BEGIN, self.turn.scores, xi)

    def see(self, observation: Array, training: bool) -> None:
        self.turn.now.training = training
        self.send(SEE, observation, 0.0)

    def steer(self, scores: Array, least_spread: float) -> float:
        """Move `scores` in proportion to their recent spread. Returns how much advice has to say, from 0 to 1."""
        copy(scores, self.turn.scores)
        guidance = self.send(STEER, self.turn.scores, least_spread)
        copy(self.turn.scores, scores)
        return guidance

    def consult(self, j: int) -> None:
        self.send(CONSULT, self.turn.scores, float(j))

    def act(self, observation: Array, action: int) -> None:
        self.turn.now.action = action
        self.send(ACT, observation, 0.0)

    def pay(self, reward: float, next_action: int, terminated: bool) -> float:
        """What the forms that pay add to the reward."""
        self.turn.now.next_action, self.turn.now.terminated = next_action, terminated
        return self.send(PAY, self.turn.scores, reward)

    def finish(self) -> None:
        self.send(FINISH, self.turn.scores, 0.0)
