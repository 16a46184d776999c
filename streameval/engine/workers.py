"""A pool of threads that share out tasks, and that all stop when one fails."""

import threading
from collections.abc import Callable, Iterable, Sized
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from itertools import count
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_END: Any = object()


class Workers:
    def __init__(self, threads: int) -> None:
        self._threads, self._stopping, self._local = threads, False, threading.local()
        self._pool = ThreadPoolExecutor(
            threads, initializer=setattr, initargs=(self._local, "is_worker", True)
        )
        # Freeing one large block makes glibc keep smaller ones, instead of faulting each in anew.
        bytes(16 << 20)

    def close(self) -> None:
        self._stopping = True
        self._pool.shutdown()

    def each(self, task: Callable[[Item], Outcome], items: Iterable[Item]) -> list[Outcome]:
        """The outcomes in order, or the earliest failure. Items are drawn only as needed."""
        outcomes: dict[int, Outcome] = {}
        failures: dict[int, Exception] = {}
        queue, numbers, drawing = iter(items), count(), threading.Lock()

        def drain() -> None:
            try:
                while not self._stopping:
                    with drawing:
                        number = next(numbers)
                        item = next(queue, _END)
                    if item is _END:
                        return
                    outcomes[number] = task(item)
            except CancelledError:
                pass
            except Exception as error:
                failures[number], self._stopping = error, True

        threads = min(self._threads, len(items)) if isinstance(items, Sized) else self._threads
        if threads <= 1 or hasattr(self._local, "is_worker"):
            drain()
        else:
            self._on_threads(drain, threads)
        if failures:
            raise failures[min(failures)]
        self.check()
        return [outcomes[number] for number in range(len(outcomes))]

    def check(self) -> None:
        """Called by long tasks, so that they end when another has failed."""
        if self._stopping:
            raise CancelledError

    def _on_threads(self, drain: Callable[[], None], threads: int) -> None:
        futures = []
        try:
            for _ in range(threads):
                futures.append(self._pool.submit(drain))
            for future in futures:
                future.result()
        except BaseException:  # Ctrl-C: nothing may still be writing when the caller cleans up
            self._stopping = True
            wait(futures)
            raise
