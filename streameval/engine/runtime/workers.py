"""A pool of threads that share out tasks, and that all stop when one fails."""

import threading
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import count
from typing import Any, TypeVar

from streameval import forks

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_END: Any = object()
_this_thread = threading.local()


@dataclass
class _Round:
    """One call of `each`. A failure stops it and the calls within it, but no later one."""

    outer: "_Round | None" = None
    stopped: bool = False

    def is_over(self) -> bool:
        return self.stopped or (self.outer is not None and self.outer.is_over())


def stop_if_cancelled() -> None:
    """Called by long tasks, so that they end when another of their evaluation has failed."""
    current = getattr(_this_thread, "round", None)
    if current is not None and current.is_over():
        raise CancelledError


def run_to_end(resume: Callable[[int], int]) -> None:
    """Call a kernel that pauses for Ctrl-C. It returns where to go on, or 0 at the end."""
    first = 0
    while first := resume(first):
        stop_if_cancelled()


@cache
def _keep_freed_memory() -> None:
    """Freeing one large block makes glibc keep smaller ones, instead of faulting each in anew."""
    bytes(16 << 20)


class Workers:
    def __init__(self, threads: int) -> None:
        self._threads, self._life, self._local = threads, _Round(), threading.local()
        self._pool = ThreadPoolExecutor(
            threads, initializer=setattr, initargs=(self._local, "is_worker", True)
        )
        _keep_freed_memory()

    def close(self) -> None:
        self._life.stopped = True
        self._pool.shutdown()

    def each(self, task: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """The outcomes in order, or the earliest failure. Items are drawn only as needed."""
        if isinstance(items, Sized) and len(items) == 1:
            stop_if_cancelled()
            return list(map(task, items))
        outcomes: dict[int, Outcome] = {}
        failures: dict[int, Exception] = {}
        queue, numbers, drawing = iter(items), count(), threading.Lock()
        this = _Round(getattr(_this_thread, "round", None) or self._life)

        def drain() -> None:
            before, _this_thread.round = getattr(_this_thread, "round", None), this
            try:
                while not this.is_over():
                    with drawing:
                        number = next(numbers)
                        item = next(queue, _END)
                    if item is _END:
                        return
                    outcomes[number] = task(item)
            except CancelledError:
                this.stopped = True
            except Exception as error:
                failures[number], this.stopped = error, True
            finally:
                _this_thread.round = before

        threads = min(self._threads, len(items)) if isinstance(items, Sized) else self._threads
        self._share(drain, threads, this)
        if failures or this.is_over():
            raise failures[min(failures)] if failures else CancelledError
        return [outcomes[number] for number in range(len(outcomes))]

    def _share(self, drain: Callable[[], None], threads: int, this: _Round) -> None:
        if threads <= 1 or hasattr(self._local, "is_worker"):
            drain()
            return
        futures = []
        try:
            for _ in range(threads):
                futures.append(self._pool.submit(drain))
            while wait(futures, timeout=0.1).not_done:  # an endless wait may not hear Ctrl-C
                pass
            for future in futures:
                future.result()
        except BaseException:  # Ctrl-C: nothing may still be writing when the caller cleans up
            this.stopped = True
            wait(futures)
            raise


def kd_threads(count: int) -> AbstractContextManager[Any]:
    """Limits pykdtree's own threads, which would take every core, and spin against other jobs."""
    from threadpoolctl import threadpool_limits

    import_module("pykdtree.kdtree")  # only a library that is loaded can be limited
    with forks.put_off:  # it goes through the loaded libraries, under the system's lock on them
        return threadpool_limits({"openmp": count if forks.may_use_pools() else 1, "blas": 1})
