"""Changes to how numba optimises. They use its internals, which is one reason why its version is pinned."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

SHORT_LOOP = 32  # the longest loops for which `ShortLoops` is faster


class _LinkOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, env: None) if self._finalized else self._codegen


class _OnePass(JITCodeLibrary):
    """numba optimises twice, in order to prune reference counts, and our code has none."""

    vectorises = True

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=self.vectorises)
        passes.run(self._final_module, builder)

    def _finalize_specific(self) -> None:
        # LLVM calls back into Python here, and in the main thread a Ctrl-C would be lost in that call.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(super()._finalize_specific).result()


class _Scalar(_OnePass):
    vectorises = False


class _WithLibrary(Compiler):
    library: Any

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlineOnly(_WithLibrary):
    """For kernels, which are only ever inlined. Making no machine code for each halves a compilation."""

    library = _LinkOnly


class LongLoops(_WithLibrary):
    library = _OnePass


class ShortLoops(_WithLibrary):
    """For loops over a few numbers, where SIMD's set-up and stalls cost a quarter of the time."""

    library = _Scalar
