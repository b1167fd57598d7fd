"""The changing state of any part, as named arrays: for checkpoints and saved posteriors."""

import contextlib
import json
import random
import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bayes_shaping.arrays import Array
from bayes_shaping.compiler.calls import PythonCall


def members(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each array, generator and Python object inside a part. A variable appears as an array of no dimensions."""
    if hasattr(value, "parts"):  # links
        for i, linked in enumerate(value.parts):
            yield from members(linked, f"{name}.{i}")
    elif isinstance(value, tuple):
        for field, each in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from members(each, f"{name}.{field}".removeprefix("."))
    elif isinstance(value, np.void):
        record: Any = value.base
        yield from ((f"{name}.{field}", record[field].reshape(())) for field in record.dtype.names)
    elif isinstance(value, np.ndarray | np.random.Generator):
        yield name, value
    elif isinstance(value, PythonCall) and value.owner is not None:
        yield name, value.owner


def _once_each(part: Any) -> Iterator[tuple[str, Any]]:
    return iter({id(value): (name, value) for name, value in list(members(part))}.values())


def capture(part: Any) -> dict[str, Array]:
    state = {}
    for name, value in _once_each(part):
        if isinstance(value, np.ndarray):
            state[name] = value
        elif isinstance(value, np.random.Generator):
            state[name] = as_array(value.bit_generator.state)
        else:
            state |= {f"{name}/{key}": array for key, array in value.state().items()}
    return state


def restore(part: Any, state: Mapping[str, Array]) -> None:
    for name, value in _once_each(part):
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = from_array(state[name])
        elif not isinstance(value, np.ndarray):
            value.restore({key.removeprefix(f"{name}/"): state[key] for key in state if key.startswith(f"{name}/")})
        elif value.flags.writeable:
            value[...] = state[name].reshape(value.shape)


def as_array(content: Any) -> Array:
    return np.frombuffer(json.dumps(content, default=np.ndarray.tolist).encode(), np.uint8)


def from_array(array: Array) -> Any:
    return json.loads(array.tobytes())


class GlobalRandomness:
    """The generators that a user's code draws from when it has none of its own."""

    def state(self) -> dict[str, Array]:
        state = {"python": as_array(random.getstate()), "numpy": as_array(np.random.get_state(legacy=False))}  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            state["torch"] = torch.get_rng_state().numpy()
        return state

    def restore(self, state: Mapping[str, Array]) -> None:
        version, numbers, gaussian = from_array(state["python"])
        random.setstate((version, tuple(numbers), gaussian))
        np.random.set_state(from_array(state["numpy"]))  # noqa: NPY002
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
