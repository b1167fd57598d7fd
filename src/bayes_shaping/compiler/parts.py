"""Functions and objects that behave the same compiled or not."""

import functools
from collections import Counter, namedtuple
from collections.abc import Callable
from inspect import get_annotations, isfunction
from typing import Any, Literal, TypeVar, cast, dataclass_transform

import numpy as np
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.cpython.tupleobj import namedtuple_getattr
from numba.extending import lower_builtin, lower_getattr, lower_setattr_generic, register_jitable

from bayes_shaping.compiler.pipelines import InlineOnly

Compiled = TypeVar("Compiled", bound=Callable[..., Any])
Number = TypeVar("Number", bool, int, float)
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


def variable(first: Number, init: Literal[False] = False) -> Number:
    """Declares a number that a part changes, as in `steps: int = variable(0)`. `init` is for the type checker."""
    return cast(Number, _Variable(first))


@dataclass_transform(field_specifiers=(variable,))
def part(cls: Class) -> Class:
    """Turn a class into a named tuple whose methods compiled code can call.

    Fields are the annotations of the class and its bases. They never change: state lives inside arrays, and in
    each `variable`. Methods take no keyword arguments, and neither create nor return arrays.
    """
    annotated = {name: kind for base in reversed(cls.__mro__) for name, kind in get_annotations(base).items()}
    variables = {name: each for name in annotated if isinstance(each := getattr(cls, name, None), _Variable)}
    fields = [name for name in annotated if name not in variables]
    # The last field is a record of the variables. It is there even without any: numba takes () for no `self` at all.
    storage = namedtuple(cls.__name__, [*fields, "variables"], defaults=[0])  # type: ignore[misc]
    members = {name: each for name, each in vars(storage).items() if name != "__slots__"}
    for name in set(dir(cls)) - members.keys():
        if isfunction(method := getattr(cls, name)) and method not in _methods:
            _register_method(method)
    if variables:
        new_record = _record_maker({name: (annotated[name], each.first) for name, each in variables.items()})

        def new(kind: Any, *values: Any, **named: Any) -> Any:
            made = storage.__new__(kind, *values, **named)
            return made._replace(variables=new_record()) if type(made[-1]) is int else made

        members["__new__"] = new
    made = type(cls.__qualname__, (cls, tuple), members | {"__module__": cls.__module__, "__doc__": cls.__doc__})
    # numba tells named tuples apart by name alone, and a notebook may define one again.
    name = f"{cls.__module__}.{cls.__name__}".replace(".", "_")
    _definitions[name] += 1
    made.__name__ = f"{name}_{_definitions[name]}"
    return cast(Class, made)


def _record_maker(numbers: dict[str, tuple[type, Any]]) -> Callable[[], Any]:
    """From each number's type and first value."""
    dtype = np.dtype((np.record, [(name, kind) for name, (kind, _) in numbers.items()]))
    first = np.array([tuple(value for _, value in numbers.values())], dtype)
    return lambda: first.copy()[0]


class _Variable:
    def __init__(self, first: Any) -> None:
        self.first = first

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name
        _register_variable(name)

    def __get__(self, part: Any, owner: type) -> Any:
        return self if part is None else part[-1][self.name]

    def __set__(self, part: Any, value: Any) -> None:
        part[-1][self.name] = value


@functools.cache
def _register_variable(name: str) -> None:
    """Make `part.name` read its record."""

    @lower_getattr(types.BaseNamedTuple, name)
    def load(context: Any, builder: Any, kind: Any, part: Any) -> Any:
        if name in kind.fields:  # another named tuple has a plain field of this name
            return namedtuple_getattr(context, builder, kind, part, name)
        record = builder.extract_value(part, len(kind) - 1)
        return context.get_getattr(kind[-1], name)(context, builder, kind[-1], record, name)


@lower_setattr_generic(types.BaseNamedTuple)
def _store(context: Any, builder: Any, signature: Any, values: Any, name: str) -> Any:
    kind, number = signature.args
    record = builder.extract_value(values[0], len(kind) - 1)
    return context.get_setattr(name, types.void(kind[-1], number))(builder, (record, values[1]))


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
class _FindMember(AttributeTemplate):
    key = types.BaseNamedTuple

    def generic_resolve(self, kind: Any, name: str) -> Any:
        member = getattr(kind.instance_class, name, None)
        if isinstance(member, _Variable):
            return kind[-1].typeof(name)
        return types.BoundFunction(_methods[member], kind) if isfunction(member) and member in _methods else None


@dataclass_transform()
class Variables:
    """A base for numbers that several parts share. Each is annotated with its type and its first value."""

    def __init_subclass__(cls) -> None:
        new_record = _record_maker({name: (kind, getattr(cls, name)) for name, kind in get_annotations(cls).items()})
        cls.__new__ = lambda cls: new_record()  # type: ignore[method-assign]
