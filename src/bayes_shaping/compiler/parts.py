"""Functions and objects that behave the same compiled or not."""

from collections import Counter, namedtuple
from collections.abc import Callable
from inspect import get_annotations, isfunction
from typing import Any, TypeVar, cast, dataclass_transform

import numpy as np
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.extending import lower_builtin, register_jitable

from bayes_shaping.compiler.pipelines import InlineOnly

Compiled = TypeVar("Compiled", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Kernels never allocate, so reference counting can be off. It would cost more than the work itself.
OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {**OPTIONS, "forceinline": True, "pipeline_class": InlineOnly}
_methods: dict[Callable[..., Any], type] = {}
_definitions = Counter[str]()


def is_ours(code: Any) -> bool:
    return code.__module__.partition(".")[0] == "bayes_shaping"


def kernel(function: Compiled) -> Compiled:
    """Let compiled code call `function`. From Python it stays an ordinary function."""
    return register_jitable(**_INLINED, boundscheck=not is_ours(function))(function)


@dataclass_transform(frozen_default=True)
class Fields:
    """A base of parts. It tells a type checker that they inherit its fields."""


@dataclass_transform(frozen_default=True)
def part(cls: Class) -> Class:
    """Turn a class into a named tuple whose methods compiled code can call.

    Fields are the annotations of the class and its bases. They never change: state lives inside
    arrays and `Variables`. Methods take no keyword arguments, and neither create nor return arrays.
    """
    fields = {name: None for base in reversed(cls.__mro__) for name in get_annotations(base)}
    for name in dir(cls):
        if isfunction(method := getattr(cls, name)) and method not in _methods:
            _register_method(method)
    # numba takes an empty tuple for no `self` at all.
    storage = namedtuple(cls.__name__, fields or ["unused"], defaults=None if fields else [0])  # type: ignore[misc]
    made = type(cls.__qualname__, (cls, storage), {"__module__": cls.__module__, "__doc__": cls.__doc__})
    # numba tells named tuples apart by name alone, and a notebook may define one again.
    name = f"{cls.__module__}.{cls.__name__}".replace(".", "_")
    _definitions[name] += 1
    made.__name__ = f"{name}_{_definitions[name]}"
    return cast(Class, made)


def _register_method(method: Callable[..., Any]) -> None:
    """Make `part.method(...)` a call of the kernel `method(part, ...)`."""
    kernel(method)

    class Call(AbstractTemplate):
        key = (method, "bound")

        def generic(self, args: Any, keywords: Any) -> Any:
            function = self.context.resolve_value_type(method)
            return function.get_call_type(self.context, (self.this, *map(types.unliteral, args)), keywords).as_method()

    @lower_builtin(Call.key, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = context.typing_context.resolve_value_type(method)
        call = context.get_function(function, function.get_call_type(context.typing_context, signature.args, {}))
        return call(builder, values)

    _methods[method] = Call


@infer_getattr
class _FindMethod(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, kind: Any, name: str) -> Any:
        method = getattr(kind.instance_class, name, None)
        return types.BoundFunction(_methods[method], kind) if isfunction(method) and method in _methods else None


@dataclass_transform()
class Variables:
    """A base for the numbers that a part changes in place. Each is annotated with its type and its first value."""

    def __init_subclass__(cls) -> None:
        kinds = get_annotations(cls)
        first = np.array([tuple(getattr(cls, name) for name in kinds)], np.dtype((np.record, list(kinds.items()))))
        cls.__new__ = lambda cls: first.copy()[0]  # type: ignore[method-assign]
