"""The interface between a learner and its network, which is the fused kernel or a torch module."""

from typing import Any

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.links import call, fetch, links
from bayes_shaping.compiler.parts import part

# The rows of `inputs` are in two blocks: states, then their successors. `outputs` has a third block.
EVALUATE = 0  # the first so many rows
EVALUATE_TARGET = 1  # the target network on the successors, into the third block
FIT = 2  # epochs of Adam toward `targets`, straight after the states were evaluated
COPY_TO_TARGET = 3
PREPARE = 4  # EVALUATE, for a FIT or a DESCEND that follows
DESCEND = 5  # one step of Adam, where `targets` holds the gradient of the loss by the outputs


@part
class Network:
    inputs: Array
    outputs: Array
    targets: Array
    lr: Array  # one number
    engine: Array  # a link to a part with the methods `perform(operation, rows)` and `export()`

    def run(self, operation: int, rows: int) -> None:
        call(self.engine[0], (operation, rows))

    def export(self) -> dict[str, Array]:
        return self.engine.parts[0].export()  # type: ignore[attr-defined]


def _perform(pointer: Any, operation: int, rows: int) -> float:
    fetch(pointer).perform(operation, rows)
    return 0.0


def make_network(inputs: Array, outputs: Array, targets: Array, lr: Array, engine: Any) -> Network:
    return Network(inputs, outputs, targets, lr, links(_perform, [engine], 0, 0))
