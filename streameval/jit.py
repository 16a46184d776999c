"""The two numba decorators. Kernels never allocate, never fuse, and release the GIL."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime, arrays carry no reference counts, so slicing in a loop is free.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk. The caller allocates."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    if compiled is not function:  # it is under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # no writable cache folder
            compiled._cache = _SharedCache(function)
    return compiled


def inlined(function: Function) -> Function:
    """A part of a kernel."""
    return numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)


class _SharedCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, made safe for many processes on one home folder.

    numba lists all versions of a function in one index, which writers update without a lock.
    Here each version has files of its own, so racing writers can only write the same thing.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        self._select(signature, context.codegen())
        # The public method first imports the whole compiler, which a cache hit does not need.
        loaded = self._load_overload(signature, context)
        if loaded is None:
            _announce_compilation()
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._select(signature, compiled.codegen)
        with suppress(OSError):  # a full disk costs the next run time, not this run its score
            self._save_overload(signature, compiled)

    def _select(self, signature: Any, codegen: Any) -> None:
        stamp = _source_stamp(Path(self._py_func.__code__.co_filename).parent)
        compiler = numba.__version__, numba.config.BOUNDSCHECK
        version = repr((self._index_key(signature, codegen), stamp, compiler))
        name = f"{self._impl.filename_base}-{hashlib.sha256(version.encode()).hexdigest()[:16]}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, stamp)


@cache
def _source_stamp(package: Path) -> str:
    """numba watches only a kernel's own file; this covers all that a kernel may inline."""
    here = Path(__file__)
    sources = [*sorted(package.glob("*.py")), here, here.with_name("lanes.py")]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


@cache
def _announce_compilation() -> None:
    logging.getLogger("streameval").info("compiling kernels; later runs skip this")
