"""An ε-greedy policy that takes advice about actions. docs/advice.md gives each form's equation."""

import math
from typing import Any

from bayes_shaping.advice.base import (
    BLEND,
    DPBA,
    FEEDBACK,
    INITIAL,
    LOOK_AHEAD,
    LOOK_BACK,
    PIES,
    POTENTIAL,
    REWARD,
    STEER,
)
from bayes_shaping.advice.memory import Memory
from bayes_shaping.advice.weighing import Weighing
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import Array, argmax, copy, dot, fill, kernel, part
from bayes_shaping.learners.base import Exploring, Student
from bayes_shaping.shaping import Signal, shaping

SPREAD_MEMORY = 0.995  # for each step
GUIDED_EXPLORATION = 0.5  # the largest share of random actions that trusted advice replaces


@part
class Coach(Exploring):
    raters: Array  # links
    advisers: Array  # a record each
    ratings: Array  # [adviser, action], in the current state
    preferences: Array
    memory: Memory
    weighing: Weighing
    scores: Array
    strength: float  # 0 to add preferences in their own units, as published
    fade_episodes: float
    gamma: float
    state: Any

    def chooses_first(self) -> bool:
        return True

    def begin(self, episode: int) -> None:
        self.now.epsilon = self.schedule.at(episode)
        self.state.xi = max(0.0, 1.0 - episode / self.fade_episodes)
        self.memory.begin()
        for j in range(len(self.advisers)):
            self.advisers[j]["earlier"] = 0.0
            self.advisers[j]["xi"] = self.state.xi * self.weighing.may_follow(j, episode)
            self.memory.fade(j, self.advisers[j]["fade"])

    def finish(self, report: Array) -> None:
        self.weighing.end_episode()
        copy(self.weighing.report[0], report[0])
        copy(self.weighing.report[1], report[1])

    def rate(self, j: int, observation: Array, action: int) -> float:
        adviser = self.advisers[j]
        return adviser["scale"] * call(self.raters[j], (observation, action)) + adviser["offset"]

    def see(self, observation: Array, learner: Student, training: bool) -> None:
        if training:
            self.memory.see(observation)
        for j in range(len(self.advisers)):
            form, ratings = self.advisers[j]["form"], self.ratings[j]
            if form in (STEER, BLEND):
                needed = training and self.state.xi > 0
            else:
                needed = form in (LOOK_AHEAD, INITIAL) or (training and form in (LOOK_BACK, POTENTIAL))
            for action in range(len(ratings)):
                ratings[action] = self.rate(j, observation, action) if needed else 0.0
        for target in (INITIAL, LOOK_AHEAD):
            if self.total(target):
                learner.start_from(self.scores, target == INITIAL)

    def total(self, form: int) -> bool:
        """Fill `scores` with the sum of the ratings in one form. Returns whether there are any."""
        found = False
        fill(self.scores, 0.0)
        for j in range(len(self.advisers)):
            if self.advisers[j]["form"] == form:
                found = True
                for action in range(len(self.scores)):
                    self.scores[action] += self.ratings[j, action]
        return found

    def choose(self, learner: Student, signal: Signal, training: bool) -> int:
        learner.evaluate(signal)
        self.total(LOOK_AHEAD)  # look-ahead advice keeps the optimal policy only for an agent that acts on Q + Φ
        scores, state = self.scores, self.state
        for action in range(len(scores)):
            scores[action] += learner.values[action]
        if not training:
            return argmax(scores)
        state.spread = SPREAD_MEMORY * state.spread + _variance(scores)
        # While Q is flat, any preference decides.
        unit, influence = max(math.sqrt(state.spread), 1e-9), 0.0
        for j in range(len(self.advisers)):
            influence += self.steer(j, unit)
        epsilon = self.now.epsilon * (1.0 - GUIDED_EXPLORATION * influence * (self.strength > 0))
        greedy = self.best_action(scores)
        action = self.any_action() if self.rng.random() < epsilon else greedy
        for j in range(len(self.advisers)):
            self.advisers[j]["x"] = self.preferences[j, action] - _expected(self.preferences[j], greedy, epsilon)
        state.value = _expected(learner.values, greedy, epsilon)
        return action

    def steer(self, j: int, unit: float) -> float:
        """Add an adviser's preferences to `scores`. Returns its influence here, from 0 to 1."""
        adviser, preferences = self.advisers[j], self.preferences[j]
        copy(self.ratings[j], preferences)
        if adviser["form"] > PIES:
            return 0.0
        if adviser["form"] in (PIES, FEEDBACK) or (adviser["form"] == BLEND and _variance(preferences) == 0):
            self.memory.prefer(j, adviser["form"] == FEEDBACK, preferences)
        variance = _variance(preferences)
        adviser["spread"] = SPREAD_MEMORY * adviser["spread"] + variance
        influence = self.weighing.influence(j)
        if adviser["form"] == FEEDBACK:  # presses fade by themselves, so their size is kept
            size, influence = (1.0 / math.sqrt(1.0 - SPREAD_MEMORY), influence * min(1.0, 2 * math.sqrt(variance)))
            gain = self.weighing.influence(j) * 2.0
        else:
            size, influence = math.sqrt(adviser["spread"]), influence * adviser["xi"]
            gain = influence
        if variance == 0:
            return 0.0
        gain *= self.strength * unit / size if self.strength > 0 else 1.0
        for action in range(len(preferences)):
            self.scores[action] += gain * preferences[action]
        return influence

    def act(self, observation: Array, action: int) -> None:
        self.memory.act(action)
        self.state.last_value = self.state.value
        for j in range(len(self.advisers)):
            adviser = self.advisers[j]
            self.weighing.note_choice(j, adviser["x"], self.gamma)
            adviser["advice"] = self.ratings[j, action]
            if adviser["form"] in (FEEDBACK, DPBA, REWARD) or (adviser["form"] == PIES and self.state.xi > 0):
                adviser["advice"] = self.rate(j, observation, action)
                if adviser["form"] == FEEDBACK and adviser["advice"] != 0:
                    # Asked about no action, a source of presses gives the first and last step that one refers to.
                    lags = call(self.raters[j], (observation, -1)), call(self.raters[j], (observation, -2))
                    self.memory.credit(j, adviser["advice"], int(lags[0]), int(lags[1]))

    def learn(self, signal: Signal, action: int, next_action: int, terminated: bool) -> float:
        """Returns what the forms that pay add to the reward, and adds it to the signal."""
        extra, state = 0.0, self.state
        for j in range(len(self.advisers)):
            adviser, form = self.advisers[j], self.advisers[j]["form"]
            here = adviser["advice"]
            there = 0.0 if terminated else self.ratings[j, next_action]
            if form == DPBA or (form in (PIES, BLEND) and state.xi > 0):
                paid = self.memory.learn(j, action, next_action, terminated, adviser)
                extra += paid if form == DPBA else 0.0
            elif form == REWARD:
                extra += adviser["advice"]
            elif form in (LOOK_AHEAD, POTENTIAL):
                extra += shaping(here, there, self.gamma)
            elif form == LOOK_BACK:
                # The last step's advice is taken back at once, because no later step will.
                extra += shaping(adviser["earlier"], 0.0 if terminated else here, self.gamma) / self.gamma
                adviser["earlier"] = here
        signal.rewards[0] += extra
        future = 0.0 if terminated else self.gamma * state.value
        self.weighing.note_error(dot(signal.rewards, signal.mix) + future - state.last_value)
        return extra


@kernel
def _expected(values: Array, greedy: int, epsilon: float) -> float:
    total = 0.0
    for action in range(len(values)):
        total += values[action] - values[greedy]
    return values[greedy] + epsilon * total / len(values)


@kernel
def _variance(values: Array) -> float:
    mean, total = _expected(values, 0, 1.0), 0.0
    for action in range(len(values)):
        total += (values[action] - mean) * (values[action] - mean)
    return total / len(values)
