"""The interface between a learner and its network, whose engine is the fused kernel or a torch module."""

from typing import Any

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.links import call, links
from bayes_shaping.compiler.parts import part


@part
class Network:
    """A batch goes in the first rows. DQN puts its successors in a second block, and their target values in a third."""

    inputs: Array
    outputs: Array
    targets: Array  # what `fit` moves the outputs toward, or the gradient that `descend` follows
    lr: Array  # one number
    epochs: int
    engine: Array  # one link

    def evaluate(self, rows: int) -> None:
        call(self.engine[0], "forward", rows, False, False)

    def evaluate_target(self, rows: int) -> None:
        """The target network on the successors, into the third block."""
        call(self.engine[0], "forward", rows, True, False)

    def evaluate_to_learn(self, rows: int) -> None:
        call(self.engine[0], "forward", rows, False, True)

    def fit(self, rows: int) -> None:
        """Epochs of Adam toward `targets`, straight after the states were evaluated."""
        for epoch in range(self.epochs):
            if epoch > 0:
                self.evaluate_to_learn(rows)
            call(self.engine[0], "learn", rows, True)

    def descend(self, rows: int) -> None:
        """One step of Adam, where `targets` holds the gradient of the loss by the outputs."""
        call(self.engine[0], "learn", rows, False)

    def copy_to_target(self) -> None:
        call(self.engine[0], "copy_to_target")

    def export(self) -> dict[str, Array]:
        return self.engine.parts[0].export()  # type: ignore[attr-defined]


def make_network(inputs: Array, outputs: Array, targets: Array, lr: Array, epochs: int, engine: Any) -> Network:
    linked = links([engine], forward=(0, False, False), learn=(0, False), copy_to_target=())
    return Network(inputs, outputs, targets, lr, epochs, linked)
