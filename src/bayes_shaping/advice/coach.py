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
from bayes_shaping.advice.memory import FAINT, Memory
from bayes_shaping.advice.weighing import Weighing
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import Array, argmax_among, copy, dot, fill, kernel, part
from bayes_shaping.learners.base import Exploring, Student
from bayes_shaping.shaping import Signal, shaping

LARGEST_RATING = 1e150  # its square is still finite
SPREAD_MEMORY = 0.995  # for each step
PRESS_VARIANCE = 0.06  # of a state's preferences when one action has full approval
GUIDED_EXPLORATION = 0.5  # the largest share of random actions that advice replaces


@part
class Coach(Exploring):
    raters: Array  # links
    complain: PythonCall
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
            adviser = self.advisers[j]
            adviser["earlier"] = 0.0
            self.memory.fade(j, adviser["fade"])
            adviser["pressed"] *= adviser["fade"]
            steers = adviser["form"] <= PIES and self.state.xi > 0
            if adviser["pressed"] > FAINT if adviser["form"] == FEEDBACK else steers:
                self.weighing.toss(j, 1.0 if adviser["form"] == FEEDBACK else self.state.xi)
            else:
                self.weighing.settle(j, False)

    def finish(self, report: Array) -> None:
        self.weighing.end_episode()
        copy(self.weighing.report[0], report[0])
        copy(self.weighing.report[1], report[1])

    def rate(self, j: int, observation: Array, action: int) -> float:
        adviser = self.advisers[j]
        rating = adviser["scale"] * call(self.raters[j], (observation, action)) + adviser["offset"]
        if not abs(rating) < LARGEST_RATING:
            self.complain.call(j)
        return rating

    def see(self, observation: Array, learner: Student, training: bool) -> None:
        if training:
            self.memory.see(observation)
        for j in range(len(self.advisers)):
            form, ratings = self.advisers[j]["form"], self.ratings[j]
            if form in (STEER, BLEND):
                needed = training and self.state.xi > 0 and (form == BLEND or self.weighing.followed[j] > 0)
            else:
                needed = form in (LOOK_AHEAD, INITIAL) or (training and form in (LOOK_BACK, POTENTIAL))
            for action in range(len(ratings)):
                ratings[action] = self.rate(j, observation, action) if needed and learner.allows(action) else 0.0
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
            return argmax_among(scores, learner.barred)
        state.spread = SPREAD_MEMORY * state.spread + _variance(scores, learner.barred)
        # While Q is flat, any preference decides.
        unit, guidance = max(math.sqrt(state.spread), 1e-9), 0.0
        followed = dot(self.weighing.followed, self.weighing.followed)
        for j in range(len(self.advisers)):
            if self.weighing.followed[j]:
                guidance = max(guidance, self.steer(j, unit, 1.0 / followed, learner.barred))
        epsilon = self.now.epsilon * (1.0 - GUIDED_EXPLORATION * guidance * (self.strength > 0))
        return (
            self.any_action(learner.barred) if self.rng.random() < epsilon else self.best_action(scores, learner.barred)
        )

    def steer(self, j: int, unit: float, share: float, barred: Array) -> float:
        """Add an adviser's preferences to `scores`. Returns how much it has to say here, from 0 to 1."""
        adviser, preferences, pressed = self.advisers[j], self.preferences, self.advisers[j]["form"] == FEEDBACK
        copy(self.ratings[j], preferences)
        if pressed or adviser["form"] == PIES or (adviser["form"] == BLEND and _variance(preferences, barred) == 0):
            self.memory.prefer(j, pressed, preferences)
        variance = _variance(preferences, barred)
        # Presses fade by themselves, so their size is kept; other advice is put in units of its own spread.
        adviser["spread"] = SPREAD_MEMORY * adviser["spread"] + (PRESS_VARIANCE if pressed else variance)
        if variance == 0:
            return 0.0
        gain = share * (1.0 if pressed else self.state.xi)
        gain *= self.strength * unit / math.sqrt(adviser["spread"]) if self.strength > 0 else 1.0
        for action in range(len(preferences)):
            self.scores[action] += gain * preferences[action]
        return min(1.0, 2 * math.sqrt(variance)) if pressed else self.state.xi

    def act(self, observation: Array, action: int) -> None:
        self.memory.act(action)
        for j in range(len(self.advisers)):
            adviser, form = self.advisers[j], self.advisers[j]["form"]
            asked = form in (FEEDBACK, DPBA, REWARD) or (form == PIES and self.state.xi > 0)
            adviser["advice"] = self.rate(j, observation, action) if asked else self.ratings[j, action]
            if form == FEEDBACK and adviser["advice"] != 0:
                # Asked about no action, a source of presses gives the first and last step that one refers to.
                lags = call(self.raters[j], (observation, -1)), call(self.raters[j], (observation, -2))
                self.memory.credit(j, adviser["advice"], int(lags[0]), int(lags[1]))
                adviser["pressed"] = 1.0
                self.weighing.settle(j, True)  # someone who is pressing must see the effect

    def learn(self, signal: Signal, reward: float, action: int, next_action: int, terminated: bool) -> float:
        """Returns what the forms that pay add to the reward, and adds it to the signal."""
        extra, state = 0.0, self.state
        self.weighing.note_reward(reward)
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
        return extra


@kernel
def _variance(values: Array, barred: Array) -> float:
    """Over the legal actions. Exactly 0 if they are all equal."""
    count, first, total, squares = 0, 0.0, 0.0, 0.0
    for action in range(len(values)):
        if len(barred) == 0 or not barred[action]:
            first, count = first if count else values[action], count + 1
            total, squares = total + (values[action] - first), squares + (values[action] - first) ** 2
    return max(squares - total * total / count, 0.0) / count
