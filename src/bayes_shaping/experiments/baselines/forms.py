"""The published forms that pay advice on actions as a reward. docs/forms.md gives each one's equation."""

from bayes_shaping.arrays import Array, add_scaled
from bayes_shaping.compiler.parts import part
from bayes_shaping.shaping.forms import Adviser, Pies
from bayes_shaping.shaping.stream import shaping


@part
class Dpba(Pies):
    """Φ is learned as for `Pies`, and its shaping is paid (Harutyunyan and others 2015)."""

    def begin(self) -> float:
        self.table.begin()
        return 0.0

    def is_learning(self) -> bool:
        return True

    def pay(self) -> float:
        return self.learn()


@part
class Reward(Adviser):
    """b is added to the reward."""

    def act(self, observation: Array) -> bool:
        self.advice = self.rate(observation, self.decision.action)
        return False

    def pay(self) -> float:
        return self.advice


@part
class ActionPotential(Adviser):
    """Pays γb(s′, a′) − b(s, a). The agent acts on Q alone, which can change its policy."""

    def see(self, observation: Array) -> None:
        if self.decision.training:
            self.rate_all(observation)

    def pay(self) -> float:
        decision = self.decision
        return shaping(self.advice, 0.0 if decision.terminated else self.ratings[decision.next_action], self.gamma)


@part
class LookAhead(ActionPotential):
    """The agent acts on Q + b, which keeps the optimal policy (Wiewiora, Cottrell and Elkan 2003)."""

    def see(self, observation: Array) -> None:
        self.rate_all(observation)
        add_scaled(self.ratings, 1.0, self.decision.lasting)
        self.decision.has_lasting = True


@part
class LookBack(ActionPotential):
    """Pays b(s, a) − b(s₋₁, a₋₁)/γ."""

    def begin(self) -> float:
        self.earlier = 0.0
        return 0.0

    def pay(self) -> float:
        # The last step's advice is taken back at once, because no later step will.
        earlier = self.earlier
        self.earlier = self.advice
        return shaping(earlier, 0.0 if self.decision.terminated else self.advice, self.gamma) / self.gamma
