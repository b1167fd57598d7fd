"""Calls from the compiled loop back into Python."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, intrinsic, models, overload_method, register_model, typeof_impl, unbox


class PythonCall:
    """A Python function of one integer, for a part to hold. Its exceptions pass through the loop.

    `owner` is the object behind the function, if a checkpoint must keep it, by `state()` and `restore(state)`.
    """

    def __init__(self, function: Callable[[int], Any], owner: Any = None) -> None:
        self.call = function
        self.owner = owner


class _PythonCallType(types.Opaque):
    pass


_python_call = _PythonCallType("PythonCall")
register_model(_PythonCallType)(models.OpaqueModel)
typeof_impl.register(PythonCall)(lambda value, context: _python_call)


@unbox(_PythonCallType)
def _borrow_function(kind: Any, holder: Any, context: Any) -> Any:
    function = context.pyapi.object_getattr_string(holder, "call")
    context.pyapi.decref(function)  # the holder keeps it alive
    return NativeValue(function)


@intrinsic
def _call_python(typing: Any, function: Any, argument: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        api = context.get_python_api(builder)
        gil = api.gil_ensure()
        number = api.long_from_longlong(values[1])
        result = api.call_function_objargs(values[0], [number])
        api.decref(number)
        api.decref(result)
        api.gil_release(gil)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(function, types.int64), emit


@overload_method(_PythonCallType, "call")
def _compiled_call(self, argument):  # type: ignore[no-untyped-def]
    return lambda self, argument: _call_python(self, argument)
