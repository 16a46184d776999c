"""The two numba decorators. Kernels never allocate, never fuse, and release the GIL.

What numba does not document is optional here: without it kernels are slower, or compiled again.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba

from streameval.compiled.cache import KernelCache
from streameval.compiled.parts import PartCompiler, share_among_constants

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
    """Compile on first use and keep the machine code on disk. The caller allocates."""
    compiled: Any = numba.njit(**_KERNEL)(function)
    if compiled is not function:  # it is under NUMBA_DISABLE_JIT
        compiled._cache = KernelCache(function, needs_runtime="_nrt" not in _KERNEL)
    return compiled


def inlined(function: Function) -> Function:
    """A part of a kernel."""
    part: Function = numba.njit(**_INLINED, pipeline_class=PartCompiler)(function)
    share_among_constants(part)
    return part
