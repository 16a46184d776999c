"""The two numba decorators. Kernels never allocate, never fuse, and release the GIL.

What numba does not document is optional here: without it kernels are slower, or compiled again.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar, cast

import numba

from streameval.compiled.cache import KernelCache
from streameval.compiled.compilers import KernelCompiler, PartCompiler, share_among_constants

Function = TypeVar("Function", bound=Callable[..., Any])


def _if_supported(**options: bool) -> dict[str, bool]:
    with suppress(AttributeError):
        known = numba.core.cpu.CPUTargetOptions
        return {name: value for name, value in options.items() if hasattr(known, name)}
    return {}


# Without numba's runtime, arrays carry no reference counts, so slicing in a loop is free.
_KERNEL = {"nogil": True, "error_model": "numpy"} | _if_supported(_nrt=False, no_cfunc_wrapper=True)
_INLINED = _KERNEL | _if_supported(forceinline=True, no_cpython_wrapper=True)


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk. Python calls it, and allocates."""
    compiled: Any = numba.njit(**_KERNEL, pipeline_class=KernelCompiler)(function)
    if compiled is not function:  # it is under NUMBA_DISABLE_JIT
        compiled._cache = KernelCache(function, needs_runtime="_nrt" not in _KERNEL)
    return compiled


class _Part:
    """numba learns of it only when it compiles a kernel, which most runs never do."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        self._compiled = numba.njit(**_INLINED, pipeline_class=PartCompiler)(self._function)
        share_among_constants(self._compiled)
        return numba.typeof(self._compiled)  # which refers to it only weakly


def inlined(function: Function) -> Function:
    """A part of a kernel. Python can call it too."""
    return cast(Function, _Part(function))
