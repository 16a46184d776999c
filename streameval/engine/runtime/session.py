"""One evaluation's threads, memory, scratch files and clock."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self

import numpy as np

from streameval.engine.runtime.budget import Plan
from streameval.engine.runtime.workers import Item, Outcome, Workers
from streameval.engine.storage.spool import ALIGNMENT, Spool, aligned
from streameval.errors import blaming
from streameval.results import Progress, Record
from streameval.system import peak_resident_bytes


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
        self.workers, self._lock = Workers(plan.threads), threading.Lock()
        self._seconds: dict[str, float] = {}
        self._phase, self._work_done, self._work_expected = "", 0.0, float("inf")
        # Pages cost nothing until touched, and later phases reuse those of earlier ones.
        with blaming("memory", "the budget cannot be reserved", MemoryError, ValueError):
            self._free = aligned((plan.arena_bytes,), np.uint8)
        self._spools, self._spilled = ExitStack(), 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()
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

        def tracked(item: Item) -> Outcome:
            outcome = task(item)
            self._advance(work / len(items))
            return outcome

        return self.workers.each(tracked, items)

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
