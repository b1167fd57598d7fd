"""The forms in which advice on actions can reach an agent. docs/forms.md gives each one's equation."""

import math

from bayes_shaping.arrays import Array, copy
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import call
from bayes_shaping.compiler.parts import Fields, Variables, kernel, part
from bayes_shaping.shaping.advice_table import FAINT, Memory
from bayes_shaping.shaping.stream import shaping

LARGEST_RATING = 1e150  # its square is still finite
SPREAD_MEMORY = 0.995  # for each step
PRESS_VARIANCE = 0.06  # of a state's preferences when one action has full approval


class TurnState(Variables):
    xi: float = 1.0  # the strength of steering, which falls to 0
    dose: float = 1.0  # its strength at this step
    training: bool = True
    action: int = 0
    next_action: int = 0
    terminated: bool = False
    pull: float = 0.0  # how far one adviser may move the scores; 0 for its advice's own units
    share: float = 1.0
    has_initial: bool = False
    has_lasting: bool = False


@part
class Turn:
    """What a learner and its advisers tell each other about the current state. Each array has an entry an action."""

    barred: Array
    scores: Array  # by which the learner is about to choose
    initial: Array  # what Q should start from
    lasting: Array  # what must be added to Q, even in tests
    now: TurnState

    def variance(self, values: Array) -> float:
        """Over the legal actions. Exactly 0 if they are all equal."""
        count, first, total, squares = 0, 0.0, 0.0, 0.0
        for action in range(len(values)):
            if len(self.barred) == 0 or not self.barred[action]:
                first, count = first if count else values[action], count + 1
                total, squares = total + (values[action] - first), squares + (values[action] - first) ** 2
        return max(squares - total * total / count, 0.0) / count


class AdviserState(Variables):
    followed: bool = False
    advice: float = 0.0  # the rating of the action taken
    earlier: float = 0.0  # and of the one before
    spread: float = 0.0
    pressed: float = 0.0  # what is left of the last press


class Adviser(Fields):
    """One expert's ratings b(s, a), in one form, for one stream of episodes."""

    rater: Array  # a link
    scale: float
    offset: float
    complain: PythonCall
    turn: Turn
    ratings: Array
    preferences: Array
    gamma: float  # the task's
    now: AdviserState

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
        self.now.advice = self.ratings[self.turn.now.action]
        return False

    def pay(self) -> float:
        """Learn from the step, and return what it adds to the reward."""
        return 0.0

    def rate(self, observation: Array, action: int) -> float:
        rating = self.scale * call(self.rater[0], (observation, action)) + self.offset
        if not abs(rating) < LARGEST_RATING:
            self.complain.call(0)
        return rating

    def rate_all(self, observation: Array) -> None:
        barred = self.turn.barred
        for action in range(len(self.ratings)):
            self.ratings[action] = 0.0 if len(barred) and barred[action] else self.rate(observation, action)


class Steers(Adviser):
    """A form that biases the actions of training, and is weighed by its evidence."""

    def begin(self) -> float:
        return self.turn.now.xi

    def steer(self) -> float:
        variance = self.turn.variance(self.preferences)
        return self.turn.now.dose if self.push(variance, variance, self.turn.now.dose) else 0.0

    def push(self, variance: float, usual_variance: float, dose: float) -> bool:
        """Put the preferences in units of their own recent spread, and add them. Returns whether there are any."""
        turn = self.turn.now
        self.now.spread = SPREAD_MEMORY * self.now.spread + usual_variance
        if variance > 0:
            gain = turn.share * dose * (turn.pull / math.sqrt(self.now.spread) if turn.pull > 0 else 1.0)
            _add(self.preferences, gain, self.turn.scores)
        return variance > 0


@part
class Steer(Steers):
    """Training acts on Q + ξb."""

    def see(self, observation: Array) -> None:
        if self.turn.now.training and self.now.followed:
            self.rate_all(observation)
            copy(self.ratings, self.preferences)


class Remembers(Steers):
    """A form with a table over states and actions."""

    memory: Memory

    def begin(self) -> float:
        self.memory.begin()
        return self.turn.now.xi

    def see(self, observation: Array) -> None:
        if self.turn.now.training:
            self.memory.see(observation)
            self.prefer(observation)

    def prefer(self, observation: Array) -> None:
        self.memory.read_all(-1.0, self.preferences)

    def act(self, observation: Array) -> bool:
        self.memory.act(self.turn.now.action)
        if self.is_learning():
            self.now.advice = self.rating_of(observation, self.turn.now.action)
        return False

    def is_learning(self) -> bool:
        return self.turn.now.xi > 0

    def rating_of(self, observation: Array, action: int) -> float:
        return self.rate(observation, action)

    def pay(self) -> float:
        if self.is_learning():
            self.learn()
        return 0.0

    def learn(self) -> float:
        return self.memory.learn(self.now.advice, self.turn.now.next_action, self.turn.now.terminated)


@part
class Pies(Remembers):
    """Φ is learned on −b, and training acts on Q − ξΦ (Behboudian and others 2020)."""


@part
class Blend(Remembers):
    """`Steer` where b tells the actions apart, and `Pies` elsewhere."""

    def prefer(self, observation: Array) -> None:
        if self.is_learning():
            self.rate_all(observation)
        copy(self.ratings, self.preferences)
        if self.turn.variance(self.ratings) == 0:
            self.memory.read_all(-1.0, self.preferences)

    def rating_of(self, observation: Array, action: int) -> float:
        return self.ratings[action]


@part
class Dpba(Remembers):
    """Φ is learned as for `Pies`, and its shaping is paid (Harutyunyan and others 2015)."""

    def begin(self) -> float:
        self.memory.begin()
        return 0.0

    def is_learning(self) -> bool:
        return True

    def pay(self) -> float:
        return self.learn()


@part
class Feedback(Remembers):
    """Presses, which are shared among the steps before them, and fade by themselves."""

    lags: Array  # the nearest and the farthest step back that the last press can be about
    fade: float  # for each episode

    def begin(self) -> float:
        self.memory.begin()
        self.memory.fade(self.fade)
        self.now.pressed *= self.fade
        return 1.0 if self.now.pressed > FAINT else 0.0

    def prefer(self, observation: Array) -> None:
        self.memory.read_all(1.0, self.preferences)
        for action, value in enumerate(self.preferences):
            self.preferences[action] = math.tanh(value) if abs(value) > FAINT else 0.0

    def steer(self) -> float:
        variance = self.turn.variance(self.preferences)
        self.push(variance, PRESS_VARIANCE, 1.0)
        return min(1.0, 2 * math.sqrt(variance))

    def act(self, observation: Array) -> bool:
        self.memory.act(self.turn.now.action)
        press = self.rate(observation, self.turn.now.action)
        if press != 0:
            self.memory.credit(press, self.lags[0], self.lags[1])
            self.now.pressed = 1.0
        return press != 0  # someone who is pressing must see the effect

    def pay(self) -> float:
        return 0.0


@part
class Initial(Adviser):
    """Q starts from b."""

    def see(self, observation: Array) -> None:
        self.rate_all(observation)
        _add(self.ratings, 1.0, self.turn.initial)
        self.turn.now.has_initial = True


@part
class Reward(Adviser):
    """b is added to the reward."""

    def act(self, observation: Array) -> bool:
        self.now.advice = self.rate(observation, self.turn.now.action)
        return False

    def pay(self) -> float:
        return self.now.advice


class ShapesActions(Adviser):
    """Pays γb(s′, a′) − b(s, a)."""

    def see(self, observation: Array) -> None:
        if self.turn.now.training:
            self.rate_all(observation)

    def pay(self) -> float:
        turn = self.turn.now
        return shaping(self.now.advice, 0.0 if turn.terminated else self.ratings[turn.next_action], self.gamma)


@part
class ActionPotential(ShapesActions):
    """The agent acts on Q alone, which can change its policy."""


@part
class LookAhead(ShapesActions):
    """The agent acts on Q + b, which keeps the optimal policy (Wiewiora, Cottrell and Elkan 2003)."""

    def see(self, observation: Array) -> None:
        self.rate_all(observation)
        _add(self.ratings, 1.0, self.turn.lasting)
        self.turn.now.has_lasting = True


@part
class LookBack(ShapesActions):
    """Pays b(s, a) − b(s₋₁, a₋₁)/γ."""

    def begin(self) -> float:
        self.now.earlier = 0.0
        return 0.0

    def pay(self) -> float:
        # The last step's advice is taken back at once, because no later step will.
        earlier, self.now.earlier = self.now.earlier, self.now.advice
        return shaping(earlier, 0.0 if self.turn.now.terminated else self.now.advice, self.gamma) / self.gamma


FORMS: dict[str, type[Adviser]] = {
    "steer": Steer,
    "blend": Blend,
    "pies": Pies,
    "feedback": Feedback,
    "initial": Initial,
    "look_ahead": LookAhead,
    "look_back": LookBack,
    "dpba": Dpba,
    "reward": Reward,
    "potential": ActionPotential,
}


@kernel
def _add(source: Array, factor: float, target: Array) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]
