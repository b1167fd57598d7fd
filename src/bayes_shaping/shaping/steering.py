"""Steering: advice on actions moves the scores by which a learner chooses, whatever those scores are."""

import math

from bayes_shaping.arrays import Array, copy, dot, fill
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.posteriors.trials import Trials
from bayes_shaping.shaping.forms import SPREAD_MEMORY, Decision


@part
class AdviserSet:
    """The advisers of one stream of episodes."""

    advisers: Array  # links
    trials: Trials
    decision: Decision
    strength: float  # 0 to add preferences in their own units, as published
    share: float  # of the steps that are steered, at full strength; 0 to steer them all, by ξ
    spread: float = variable(0.0)  # of the learner's scores, lately
    steps: float = variable(0.0)  # that the spread sums over

    def begin(self, xi: float) -> None:
        self.decision.xi = xi
        for j in range(len(self.advisers)):
            dose = call(self.advisers[j], "begin")
            if dose > 0:
                self.trials.toss(j, dose)
            else:
                self.trials.settle(j, False)

    def see(self, observation: Array) -> None:
        fill(self.decision.initial, 0.0)
        fill(self.decision.lasting, 0.0)
        for j in range(len(self.advisers)):
            call(self.advisers[j], "see", observation)

    def steer(self, least_spread: float) -> float:
        decision = self.decision
        followed = self.trials.followed
        guidance = 0.0
        for action in range(len(decision.scores)):
            decision.scores[action] += decision.lasting[action]
        if not decision.training:
            return 0.0
        self.spread = SPREAD_MEMORY * self.spread + decision.variance(decision.scores)
        self.steps = SPREAD_MEMORY * self.steps + 1.0
        decision.pull = self.strength * math.sqrt(max(self.spread, least_spread * least_spread * self.steps))
        decision.share = 1.0 / max(dot(followed, followed), 1.0)
        decision.dose = decision.xi
        if self.share > 0:  # Q goes wrong about actions that steering never lets it try
            decision.dose = 1.0 if self.trials.rng.random() < self.share * decision.xi else 0.0
        for j in range(len(self.advisers)):
            if followed[j]:
                guidance = max(guidance, call(self.advisers[j], "steer"))
        return guidance if self.strength > 0 else 0.0

    def consult(self, j: int) -> None:
        """Make the scores one adviser's preferences, in its own units."""
        fill(self.decision.scores, 0.0)
        self.decision.pull = 0.0
        self.decision.share = 1.0
        self.decision.dose = 1.0
        call(self.advisers[j], "steer")

    def act(self, observation: Array) -> None:
        for j in range(len(self.advisers)):
            if call(self.advisers[j], "act", observation):
                self.trials.settle(j, True)

    def pay(self, reward: float) -> float:
        self.trials.note_reward(reward)
        extra = 0.0
        for j in range(len(self.advisers)):
            extra += call(self.advisers[j], "pay")
        return extra

    def finish(self) -> None:
        self.trials.end_episode()


@part
class Steerer:
    """A loop's side of steering. The advisers are linked, so a loop is compiled once with or without advice."""

    adviser_set: Array  # one link, or none
    decision: Decision
    report: Array  # [weight or trust, adviser]
    outlasts_xi: bool  # whether any form has work to do once ξ is 0
    in_tests: bool  # and in tests

    def has_advisers(self) -> bool:
        return len(self.adviser_set) > 0

    def is_on(self, training: bool) -> bool:
        return (self.outlasts_xi or (self.has_advisers() and self.decision.xi > 0)) if training else self.in_tests

    def begin(self, xi: float) -> None:
        """Start a training episode, in which steering has the strength ξ."""
        if self.has_advisers():
            call(self.adviser_set[0], "begin", xi)

    def see(self, observation: Array, training: bool) -> None:
        self.decision.training = training
        call(self.adviser_set[0], "see", observation)

    def steer(self, scores: Array, least_spread: float) -> float:
        """Move `scores` in proportion to their recent spread. Returns how much advice has to say, from 0 to 1."""
        copy(scores, self.decision.scores)
        guidance = call(self.adviser_set[0], "steer", least_spread)
        copy(self.decision.scores, scores)
        return guidance

    def consult(self, j: int) -> None:
        call(self.adviser_set[0], "consult", j)

    def act(self, observation: Array, action: int) -> None:
        self.decision.action = action
        call(self.adviser_set[0], "act", observation)

    def pay(self, reward: float, next_action: int, terminated: bool) -> float:
        """What the forms that pay add to the reward."""
        self.decision.next_action = next_action
        self.decision.terminated = terminated
        return call(self.adviser_set[0], "pay", reward)

    def finish(self) -> None:
        if self.has_advisers():
            call(self.adviser_set[0], "finish")
