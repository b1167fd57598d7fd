"""The generators that a user's code draws from when it has none of its own."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


class GlobalRandomness:
    def state(self) -> dict[str, Any]:
        state = {"python": random.getstate(), "numpy": np.random.get_state(legacy=False)}  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            state["torch"] = torch.get_rng_state().numpy()
        return state

    def restore(self, state: dict[str, Any]) -> None:
        version, numbers, gaussian = state["python"]
        random.setstate((version, tuple(numbers), gaussian))
        np.random.set_state(state["numpy"])  # noqa: NPY002
        if (torch := sys.modules.get("torch")) and "torch" in state:
            torch.set_rng_state(torch.tensor(state["torch"]))


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, and put them back afterwards."""
    before = GlobalRandomness().state()
    random.seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(2))  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        GlobalRandomness().restore(before)
