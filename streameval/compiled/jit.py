"""The two numba decorators. Kernels never allocate, never fuse unasked, and release the GIL.

Names that numba does not document are used only in the releases that they were tested with. In any
other, kernels give the same results, but are slower and compiled anew in each process.
"""

import logging
from collections.abc import Callable
from functools import cache, cached_property, wraps
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_TESTED_RELEASES = [f"0.{minor}." for minor in range(61, 69)]
IS_TESTED = numba.__version__.startswith(tuple(_TESTED_RELEASES))
ADVICE = f"install numba {_TESTED_RELEASES[-1]}*"

_DOCUMENTED = {"nogil": True, "error_model": "numpy"}
# Without numba's runtime, arrays carry no reference counts, so slicing in a loop is free.
_KERNEL = _DOCUMENTED | {"_nrt": False, "no_cfunc_wrapper": True}
_INLINED = _KERNEL | {"forceinline": True, "no_cpython_wrapper": True}

if IS_TESTED:
    from streameval.compiled.cache import KernelCache
    from streameval.compiled.compilers import KernelCompiler, PartCompiler, share_among_constants


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk. Python calls it, and allocates."""
    if numba.config.DISABLE_JIT:
        return cast(Function, _interpreted(function))
    if not IS_TESTED:
        _announce_untested_release()
        # numba's own cache can hand a kernel another's machine code: see `KernelCache`.
        return cast(Function, numba.njit(**_DOCUMENTED)(function))
    compiled: Any = numba.njit(**_KERNEL, pipeline_class=KernelCompiler)(function)
    compiled._cache = KernelCache(function)
    return compiled


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    """As when compiled, overflow is silent, and numbers come back as Python's own."""

    def plain(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(plain, value))
        return value.item() if isinstance(value, np.generic) else value

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            return plain(function(*arguments, **named))

    return call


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
    part = _Part(function) if IS_TESTED else register_jitable(**_DOCUMENTED)(function)
    return cast(Function, part)


@cache
def _announce_untested_release() -> None:
    note = "with numba %s every run compiles its kernels; to keep them, %s"
    logging.getLogger("streameval").info(note, numba.__version__, ADVICE)
