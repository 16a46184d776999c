"""Compiling an inlined part no further than its kernels need.

Left to itself, numba makes machine code of each part, which nothing ever calls, and compiles the
part again for every constant that it is called with. Parts are still optimised one by one: kernels
that take them in raw are 5 % slower.
"""

from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core import codegen, compiler

_STEPS = "_ensure_finalized", "_finalize_final_module", "_finalized"
_Library: Any = getattr(codegen, "JITCodeLibrary", object)


class _Instructions(_Library):  # type: ignore[misc]
    """LLVM's instructions, for kernels to take in."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *_: None)  # there is no machine code to set it in

    def get_pointer_to_function(self, _: str) -> int:
        self._ensure_finalized()
        return 0

    def _finalize_final_module(self) -> None:
        self._finalized = True


class PartCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        if all(hasattr(_Library, step) for step in _STEPS):
            self.state.library = _Instructions(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


def share_among_constants(part: Any) -> None:
    """LLVM folds the constants once it has inlined the part."""
    if template := getattr(part, "get_call_template", None):
        part.get_call_template = lambda args, kws: template(tuple(map(types.unliteral, args)), kws)
