"""One evaluation's threads, memory, scratch files and clock."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any, Self, TypeVar

import numpy as np

from streameval.engine.budget import Plan
from streameval.engine.limits import peak_resident_bytes
from streameval.engine.spool import ALIGNMENT, Spool
from streameval.errors import blaming
from streameval.results import Progress, Record

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Resources(Record, frozen=True, kw_only=True):
    """What an evaluation used. Sizes are bytes; the peak is the whole process's."""

    seconds: dict[str, float]
    peak_memory: int
    memory: int
    threads: int
    spilled: int


class Session:
    def __init__(self, plan: Plan, progress: Progress | None = None) -> None:
        self.plan, self._progress = plan, progress
        self._pool = ThreadPoolExecutor(plan.threads)
        self._stopping, self._lock, self._local = False, threading.Lock(), threading.local()
        self._seconds: dict[str, float] = {}
        self._phase, self._work_done, self._work_expected = "", 0.0, float("inf")
        # Pages cost nothing until touched, and later phases reuse those of earlier ones.
        with blaming("memory", "the budget cannot be reserved", MemoryError, ValueError):
            arena = np.empty(plan.arena_bytes + ALIGNMENT, np.uint8)
        self._free = arena[-arena.ctypes.data % ALIGNMENT :]
        self._spools, self._spilled = ExitStack(), 0
        # Freeing one large block makes glibc keep smaller ones, instead of faulting each in anew.
        np.empty(16 << 20, np.uint8)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self._pool.shutdown()
        self._spools.close()
        self._free = np.empty(0, np.uint8)

    def spool(self, size: float = float("inf"), share: float = 1.0) -> Spool:
        """Room for `size` bytes, of which what exceeds `share` of the free memory spills."""
        held = int(min(size + ALIGNMENT, len(self._free) * share)) // ALIGNMENT * ALIGNMENT
        spool, self._free = Spool(self._free[:held], self.plan.scratch), self._free[held:]
        self._spools.callback(self._retire, spool)
        return spool

    def _retire(self, spool: Spool) -> None:
        self._spilled += spool.spilled
        spool.close()

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Spools made inside end with it, and their memory is free again."""
        outer = self._free, self._spools
        with ExitStack() as self._spools:
            try:
                yield
            finally:
                self._free, self._spools = outer

    def each(
        self, task: Callable[[Item], Outcome], items: Sequence[Item], work: float = 0
    ) -> list[Outcome]:
        """Run tasks on all threads. Together they are `work` of what `expect` announced."""
        outcomes: list[Any] = [None] * len(items)
        queue = iter(range(len(items)))

        def drain() -> None:
            for number in queue:
                self.check()
                outcomes[number] = task(items[number])
                self._advance(work / len(items))

        if min(self.plan.threads, len(items)) <= 1 or hasattr(self._local, "is_worker"):
            drain()
        else:
            self._on_all_threads(drain)
        return outcomes

    def _on_all_threads(self, drain: Callable[[], None]) -> None:
        def work() -> None:
            self._local.is_worker = True
            try:
                drain()
            except CancelledError:
                pass
            except BaseException:
                self._stopping = True
                raise

        futures = []
        try:
            futures += [self._pool.submit(work) for _ in range(self.plan.threads)]
            wait(futures)
        except BaseException:  # Ctrl-C: nothing may still be writing when the caller cleans up
            self._stopping = True
            wait(futures)
            raise
        for future in futures:
            future.result()

    def check(self) -> None:
        """Called by long tasks, so that they end when another has failed."""
        if self._stopping:
            raise CancelledError

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        self._phase, start = name, time.perf_counter()
        self._advance(0)
        yield
        self._seconds[name] = self._seconds.get(name, 0) + time.perf_counter() - start

    def expect(self, work: float) -> None:
        self._work_done, self._work_expected = 0, max(work, 1)

    def _advance(self, work: float) -> None:
        if self._progress:
            with self._lock:
                self._work_done += work
                self._progress(self._phase, min(self._work_done / self._work_expected, 1))

    def resources(self) -> Resources:
        """Call after the session has ended."""
        return Resources(
            seconds={name: round(seconds, 4) for name, seconds in self._seconds.items()},
            peak_memory=peak_resident_bytes(),
            memory=self.plan.memory,
            threads=self.plan.threads,
            spilled=self._spilled,
        )
