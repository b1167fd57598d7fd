"""The one way to save running state: `capture` turns any part into named arrays, and `restore` puts them back.

A part's arrays, variables and generators are found by themselves. A Python object takes part by having `state()`, which
returns any nest of containers, arrays, tensors and JSON's values; and `restore(state)`.
"""

import json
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
    elif isinstance(value, PythonCall):
        yield from members(value.owner, name)
    elif hasattr(value, "restore"):
        yield name, value


def _once_each(part: Any) -> Iterator[tuple[str, Any]]:
    return iter({id(value): (name, value) for name, value in list(members(part))}.values())


def capture(part: Any) -> dict[str, Array]:
    """The arrays are not copies."""
    arrays: dict[str, Array] = {}
    for name, value in _once_each(part):
        if isinstance(value, np.ndarray):
            arrays[name] = value
        else:
            nest = value.bit_generator.state if isinstance(value, np.random.Generator) else value.state()
            arrays[name] = as_array(_packed(nest, name, arrays))
    return arrays


def restore(part: Any, arrays: Mapping[str, Array]) -> None:
    for name, value in _once_each(part):
        if isinstance(value, np.random.Generator):
            value.bit_generator.state = _unpacked(from_array(arrays[name]), arrays)
        elif not isinstance(value, np.ndarray):
            value.restore(_unpacked(from_array(arrays[name]), arrays))
        elif value.flags.writeable:
            value[...] = arrays[name].reshape(value.shape)


def _packed(value: Any, owner: str, arrays: dict[str, Array]) -> Any:
    """As JSON, with each array or tensor moved to `arrays`. Keys need not be text, so a dict becomes pairs."""
    is_tensor = hasattr(value, "detach")
    if is_tensor or isinstance(value, np.ndarray):
        name = f"{owner}/{len(arrays)}"
        arrays[name] = value.numpy(force=True) if is_tensor else value
        return {"tensor" if is_tensor else "array": name}
    if isinstance(value, dict):
        return {"pairs": [[key, _packed(each, owner, arrays)] for key, each in value.items()]}
    if isinstance(value, list | tuple):
        return [_packed(each, owner, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpacked(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case {"array": name}:
            return arrays[name].copy()
        case {"tensor": name}:
            import torch

            return torch.tensor(arrays[name])
        case {"pairs": pairs}:
            return {key: _unpacked(each, arrays) for key, each in pairs}
        case list():
            return [_unpacked(each, arrays) for each in value]
    return value


def as_array(content: Any) -> Array:
    return np.frombuffer(json.dumps(content, default=np.ndarray.tolist).encode(), np.uint8)


def from_array(array: Array) -> Any:
    return json.loads(array.tobytes())
