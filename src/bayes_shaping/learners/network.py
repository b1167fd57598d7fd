"""The interface between DQN and its Q-network, which is the fused kernel or a torch module."""

from typing import Any

from bayes_shaping.compiler.links import call, fetch, links
from bayes_shaping.compiler.parts import Array, part

# The rows of `inputs` are in two blocks: states, then their successors. `outputs` has a third block.
EVALUATE_FIRST = 0  # the first state alone
EVALUATE_STATES = 1
EVALUATE_BOTH = 2  # states and successors
EVALUATE_TARGET = 3  # the target network on the successors, into the third block
FIT = 4  # epochs of Adam toward `targets`, straight after the states were evaluated
COPY_TO_TARGET = 5


@part
class Network:
    inputs: Array
    outputs: Array
    targets: Array
    lr: Array  # one number
    engine: Array  # a link to a part with the methods `perform(operation)` and `export()`

    def run(self, operation: int) -> None:
        call(self.engine[0], (operation,))

    def export(self) -> dict[str, Array]:
        return self.engine.parts[0].export()  # type: ignore[attr-defined]


def _perform(pointer: Any, operation: int) -> float:
    fetch(pointer).perform(operation)
    return 0.0


def make_network(inputs: Array, outputs: Array, targets: Array, lr: Array, engine: Any) -> Network:
    return Network(inputs, outputs, targets, lr, links(_perform, [engine], 0))


def block_of(batch: int) -> int:
    """The rows in a block: a whole number of the kernel's tiles."""
    return -(-batch // 4) * 4
