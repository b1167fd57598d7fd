"""What a loop needs from one copy of a task."""

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.parts import part


@part
class Environment:
    """One run's copy of a task. Subclasses are parts."""

    observation: Array  # the coordinates of the current observation

    def reset(self) -> None:
        raise NotImplementedError

    def step(self, action: int) -> tuple[float, bool, bool]:
        """Act, and return the reward, `terminated` and `truncated`. The loop keeps the time limit."""
        raise NotImplementedError

    def score(self, reward: float) -> float:
        """The last step's reward as the task paid it, before any wrapper normalised it."""
        return reward

    def bar(self, barred: Array) -> None:
        """Mark the actions that the task's mask forbids in this state."""

    def close(self) -> None:
        pass
