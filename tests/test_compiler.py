"""compiler/ overrides a few of numba's private methods. Each test fails if numba stops calling one."""

import collections
import uuid

import numpy as np
import pytest

from bayes_shaping import arrays
from bayes_shaping.compiler import cache, pipelines
from bayes_shaping.compiler.calls import PythonCall
from bayes_shaping.compiler.links import bind, call, links
from bayes_shaping.compiler.parts import Variables, kernel, part, variable


def spy_on(monkeypatch, owner, name):
    calls, member = [], vars(owner)[name]
    function = member.fget if isinstance(member, property) else member

    def spy(*arguments):
        calls.append(name)
        return function(*arguments)

    monkeypatch.setattr(owner, name, property(spy) if isinstance(member, property) else spy)
    return calls


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (pipelines._LinkOnly, "_optimize_final_module"),
        (pipelines._LinkOnly, "_finalize_final_module"),
        (pipelines._LinkOnly, "get_pointer_to_function"),
        (pipelines._LinkOnly, "codegen"),
        (pipelines._OnePass, "_optimize_final_module"),
        (pipelines._OnePass, "_finalize_specific"),
        (pipelines._WithLibrary, "compile_extra"),
    ],
)
def test_numba_calls_each_hook_of_the_pipelines(owner, name, monkeypatch):
    calls, double = spy_on(monkeypatch, owner, name), kernel(lambda x: 2 * x)
    globals()["DOUBLE"] = double
    assert cache.compile_for(lambda x: DOUBLE(x) + 1, 3, short_loops=True)(3) == 7 and calls  # noqa: F821


def test_numba_saves_and_loads_through_our_cache(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    saved, loaded = (spy_on(monkeypatch, cache._OptionalCache, name) for name in ("save_overload", "load_overload"))
    signature = (cache.numba.typeof(np.zeros(1, np.uint16)),)
    for _ in range(2):
        assert cache._compile.__wrapped__(arrays.argmax, signature, False).entry_point(np.uint16([1, 5])) == 1
    assert (len(saved), len(loaded)) == (1, 2)


def test_a_remembered_type_is_numbas_own():
    table, frozen = np.zeros((2, 3)), np.zeros((2, 3))
    frozen.flags.writeable = False
    for value in (table, table.T, table[:, :2], frozen, table[0], table.astype(int), 1, 1.0, True, 2**63, Tally()):
        assert cache.type_of((value, 0.5)) == cache.numba.typeof((value, 0.5))


class Tally(Variables):
    calls: int = 0
    total: float = 0.5


@part
class Adder:
    tell: PythonCall
    now: Tally

    def add(self, amount):
        self.now.calls += 1
        self.now.total += amount
        self.tell.call(self.now.calls)
        return self.now.total


@pytest.mark.parametrize("compiled", [True, False])
def test_a_linked_parts_methods_variables_and_calls_to_python(compiled):
    message = str(uuid.uuid4())

    def tell(calls):
        if calls == 3:
            raise KeyError(message)

    with cache.compiling(compiled):
        add = bind(adder := Adder(PythonCall(tell), Tally()), "add", 0.0)
        assert [add((1.0,)), add((2.0,)), adder.now.calls] == [1.5, 3.5, 2]
        with pytest.raises(KeyError, match=message):
            add((0.0,))


@part
class Counter:
    stride: int
    count: int = variable(10)

    def advance(self, times):
        self.count += times * self.stride

    def read(self):
        return self.count


@part
class Halver(Counter):
    share: float = variable(1.0)

    def advance(self, times):
        self.share /= 2
        self.count += 1


Plain = collections.namedtuple("Plain", "share other")


def _advance_all(counters, plain):
    total = plain.share
    for i in range(len(counters)):
        call(counters[i], "advance", 3)
        total += call(counters[i], "read")
    return total


@pytest.mark.parametrize("compiled", [True, False])
def test_each_part_has_variables_of_its_own_and_a_link_calls_methods_by_name(compiled):
    parts = [Counter(1), Counter(2), Halver(0)]
    with cache.compiling(compiled):
        arguments = links(parts, advance=(0,), read=()), Plain(0.25, 0.0)
        assert cache.compile_for(_advance_all, *arguments)(*arguments) == 13 + 16 + 11 + 0.25
    assert ([each.count for each in parts], parts[2].share, Counter(1).count) == ([13, 16, 11], 0.5, 10)
