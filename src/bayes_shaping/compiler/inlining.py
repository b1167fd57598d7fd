"""Kernels are only ever inlined, so making machine code for each on its own is wasted.

Skipping that halves the time of a first compilation. It uses numba's internals, and is one reason why
numba's version is pinned.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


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


class InlineOnly(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
