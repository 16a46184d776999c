"""pykdtree's own threads, which would take every core, and spin against other jobs."""

from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any


def kd_threads(count: int) -> AbstractContextManager[Any]:
    from threadpoolctl import threadpool_limits

    import_module("pykdtree.kdtree")  # only a library that is loaded can be limited
    return threadpool_limits({"openmp": count, "blas": 1})
