"""One evaluation's threads, memory, scratch files and clock."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from streameval.engine.runtime.budget import Plan
from streameval.engine.runtime.spool import ALIGNMENT, Arena, Spool, Storage
from streameval.engine.runtime.workers import Item, Outcome, Workers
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
    def __init__(
        self,
        plan: Plan,
        progress: Progress | None = None,
        arenas: Callable[[int, str | None], Arena] = Arena,
    ) -> None:
        self.plan, self._progress = plan, progress
        self.workers, self._lock = Workers(plan.threads), threading.Lock()
        self._seconds: dict[str, float] = {}
        self._phase, self._work_done, self._work_expected = "", 0.0, float("inf")
        with blaming("memory", "the budget cannot be reserved", MemoryError, ValueError):
            self._arena = arenas(plan.arena_bytes, plan.scratch)
        self._work = Storage(self._arena, plan.arena_bytes, plan.arena_bytes)
        self._spilled, self._spilled_before = 0, self._arena.spilled

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.workers.close()
        self._work.clear()
        # The memory goes when the last storage that was cut from it does.
        self._spilled, self._arena = self._arena.spilled - self._spilled_before, Arena(0, None)
        self._work = Storage(self._arena, 0, 0)

    def storage(self, share: float) -> Storage:
        """For what one side keeps. It is the caller's to close, and may outlive the session."""
        return Storage(self._arena, self._arena.size, int(share * self._arena.size))

    def spool(self, size: float = math.inf, share: float = 1.0) -> Spool:
        """Room for `size` bytes until the scope ends. What exceeds its `share` of that spills."""
        return self._work.spool(size, share)

    def spools(self, count: int) -> list[Spool]:
        """Equal parts of the memory that is free now, until the scope ends."""
        size = self._arena.room() // max(count, 1) - ALIGNMENT
        return [self.spool(max(size, 0)) for _ in range(count)]

    @contextmanager
    def scope(self) -> Iterator[None]:
        """A piece of work, which shares out the memory that is free now, and frees it again."""
        outer, room = self._work, self._arena.room()
        try:
            with Storage(self._arena, room, room) as self._work:
                yield
        finally:
            self._work = outer

    def each(
        self, task: Callable[[Item], Outcome], items: Sequence[Item], work: float = 0
    ) -> list[Outcome]:
        """Run tasks on all threads. Together they are `work` of what `expect` announced."""

        def tracked(item: Item) -> Outcome:
            outcome = task(item)
            self._advance(work / len(items))
            return outcome

        return self.workers.each(tracked if self._progress else task, items)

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
