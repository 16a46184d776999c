"""A random sample of a cloud that is the same in whatever order its points come."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.storage.placing import cast
from streameval.engine.storage.sources import Source, are_finite, each_run
from streameval.engine.voxels.grouping import scrambled

Hash = Callable[[Array], Array]


def drawn(session: Session, sources: Sequence[Source], size: int, keys: Hash = scrambled) -> Array:
    """The `size` distinct finite points with the lowest hashes, as float64, lowest first.

    So any leading part of the sample is a random sample too.
    """
    draw = _Draw(size, keys)
    each_run(session, sources, draw.offer)
    return draw.lowest()


class _Draw:
    def __init__(self, size: int, keys: Hash) -> None:
        self._size, self._keys, self._lock = size, keys, threading.Lock()
        self._parts, self._highest = [np.empty((0, 3))], np.iinfo(np.uint64).max

    def offer(self, rows: Array) -> None:
        points = cast(rows, np.float64)
        points = points[(self._keys(points) <= self._highest) & are_finite(points)]
        with self._lock:
            self._parts.append(points)
            if sum(map(len, self._parts)) > 1.5 * self._size:
                self._parts = [self.lowest()]

    def lowest(self) -> Array:
        points = np.concatenate(self._parts)
        keys, firsts = np.unique(self._keys(points), return_index=True)
        if len(keys) >= self._size:
            self._highest = keys[self._size - 1]
        return points[firsts[: self._size]]
