"""The forms in which advice on actions can reach an agent. docs/forms.md gives each one's equation."""

import math

from bayes_shaping.arrays import Array, add_scaled, copy
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import part, variable
from bayes_shaping.shaping.advice_table import FAINT, AdviceTable

LARGEST_RATING = 1e150  # its square is still finite
SPREAD_MEMORY = 0.995  # for each step
PRESS_VARIANCE = 0.06  # of a state's preferences when one action has full approval


@part
class Decision:
    """What a learner and its advisers tell each other about the current state. Each array has an entry an action."""

    barred: Array
    scores: Array  # by which the learner is about to choose
    initial: Array  # what Q should start from
    lasting: Array  # what must be added to Q, even in tests
    xi: float = variable(1.0)  # the strength of steering, which falls to 0
    dose: float = variable(1.0)  # its strength at this step
    training: bool = variable(True)
    action: int = variable(0)
    next_action: int = variable(0)
    terminated: bool = variable(False)
    pull: float = variable(0.0)  # how far one adviser may move the scores; 0 for its advice's own units
    share: float = variable(1.0)
    has_initial: bool = variable(False)
    has_lasting: bool = variable(False)

    def variance(self, values: Array) -> float:
        """Over the legal actions. Exactly 0 if they are all equal."""
        count = 0
        first = 0.0
        total = 0.0
        squares = 0.0
        for action in range(len(values)):
            if len(self.barred) == 0 or not self.barred[action]:
                first = first if count else values[action]
                count += 1
                total = total + (values[action] - first)
                squares = squares + (values[action] - first) ** 2
        return max(squares - total * total / count, 0.0) / count


@part
class Adviser:
    """One expert's ratings b(s, a), in one form, for one stream of episodes."""

    rating_function: Array  # a link
    scale: float
    offset: float
    complain: PythonCall
    decision: Decision
    ratings: Array
    preferences: Array
    gamma: float  # the task's
    followed: Array  # one number: whether it is followed in this episode
    advice: float = variable(0.0)  # the rating of the action taken
    earlier: float = variable(0.0)  # and of the one before
    spread: float = variable(0.0)
    pressed: float = variable(0.0)  # what is left of the last press

    def begin(self) -> float:
        """Start a training episode. Returns how strongly it would steer, from 0 to 1."""
        return 0.0

    def see(self, observation: Array) -> None:
        """Enter a state."""

    def steer(self) -> float:
        """Add its preferences to the scores. Returns how much it has to say here, from 0 to 1."""
        return 0.0

    def act(self, observation: Array) -> bool:
        """Note the action that was chosen. Returns whether it must be followed for the rest of the episode."""
        self.advice = self.ratings[self.decision.action]
        return False

    def pay(self) -> float:
        """Learn from the step, and return what it adds to the reward."""
        return 0.0

    def rate(self, observation: Array, action: int) -> float:
        rating = self.scale * call(self.rating_function[0], "rate", observation, action) + self.offset
        if not abs(rating) < LARGEST_RATING:
            self.complain.call(0)
        return rating

    def rate_all(self, observation: Array) -> None:
        barred = self.decision.barred
        for action in range(len(self.ratings)):
            self.ratings[action] = 0.0 if len(barred) and barred[action] else self.rate(observation, action)


@part
class Steer(Adviser):
    """Training acts on Q + ξb. This form and its subclasses are weighed by their evidence."""

    def begin(self) -> float:
        return self.decision.xi

    def steer(self) -> float:
        variance = self.decision.variance(self.preferences)
        return self.decision.dose if self.push(variance, variance, self.decision.dose) else 0.0

    def push(self, variance: float, usual_variance: float, dose: float) -> bool:
        """Put the preferences in units of their own recent spread, and add them. Returns whether there are any."""
        decision = self.decision
        self.spread = SPREAD_MEMORY * self.spread + usual_variance
        if variance > 0:
            gain = decision.share * dose * (decision.pull / math.sqrt(self.spread) if decision.pull > 0 else 1.0)
            add_scaled(self.preferences, gain, self.decision.scores)
        return variance > 0

    def see(self, observation: Array) -> None:
        if self.decision.training and self.followed[0]:
            self.rate_all(observation)
            copy(self.ratings, self.preferences)


@part
class Pies(Steer):
    """Φ is learned on −b, and training acts on Q − ξΦ (Behboudian and others 2020)."""

    table: AdviceTable

    def begin(self) -> float:
        self.table.begin()
        return self.decision.xi

    def see(self, observation: Array) -> None:
        if self.decision.training:
            self.table.see(observation)
            self.prefer(observation)

    def prefer(self, observation: Array) -> None:
        self.table.read_all(-1.0, self.preferences)

    def act(self, observation: Array) -> bool:
        self.table.act(self.decision.action)
        if self.is_learning():
            self.advice = self.rating_of(observation, self.decision.action)
        return False

    def is_learning(self) -> bool:
        return self.decision.xi > 0

    def rating_of(self, observation: Array, action: int) -> float:
        return self.rate(observation, action)

    def pay(self) -> float:
        if self.is_learning():
            self.learn()
        return 0.0

    def learn(self) -> float:
        return self.table.learn(self.advice, self.decision.next_action, self.decision.terminated)


@part
class Blend(Pies):
    """`Steer` where b tells the actions apart, and `Pies` elsewhere."""

    def prefer(self, observation: Array) -> None:
        if self.is_learning():
            self.rate_all(observation)
        copy(self.ratings, self.preferences)
        if self.decision.variance(self.ratings) == 0:
            self.table.read_all(-1.0, self.preferences)

    def rating_of(self, observation: Array, action: int) -> float:
        return self.ratings[action]


@part
class Feedback(Pies):
    """Presses, which are shared among the steps before them, and fade by themselves."""

    lags: Array  # the nearest and the farthest step back that the last press can be about
    fade: float  # for each episode

    def begin(self) -> float:
        self.table.begin()
        self.table.fade(self.fade)
        self.pressed *= self.fade
        return 1.0 if self.pressed > FAINT else 0.0

    def prefer(self, observation: Array) -> None:
        self.table.read_all(1.0, self.preferences)
        for action, value in enumerate(self.preferences):
            self.preferences[action] = math.tanh(value) if abs(value) > FAINT else 0.0

    def steer(self) -> float:
        variance = self.decision.variance(self.preferences)
        self.push(variance, PRESS_VARIANCE, 1.0)
        return min(1.0, 2 * math.sqrt(variance))

    def act(self, observation: Array) -> bool:
        self.table.act(self.decision.action)
        press = self.rate(observation, self.decision.action)
        if press != 0:
            self.table.credit(press, self.lags[0], self.lags[1])
            self.pressed = 1.0
        return press != 0  # someone who is pressing must see the effect

    def pay(self) -> float:
        return 0.0


@part
class Initial(Adviser):
    """Q starts from b."""

    def see(self, observation: Array) -> None:
        self.rate_all(observation)
        add_scaled(self.ratings, 1.0, self.decision.initial)
        self.decision.has_initial = True
