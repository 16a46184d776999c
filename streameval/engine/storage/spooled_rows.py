"""One long array, made of blocks in a spool."""

import threading
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.engine.search.ordering import starts_from_counts
from streameval.engine.storage.spool import Block, Spool


class SpooledRows:
    """Threads may append at once. `dtype` matters only while there are no rows."""

    def __init__(
        self, spool: Spool, width: int, blocks: Iterable[Block] = (), dtype: Any = np.float32
    ) -> None:
        self._spool, self._lock = spool, threading.Lock()
        self._blocks: list[Block] = []
        self._firsts = [0]
        self._no_rows = np.empty((0, width), dtype)
        for block in blocks:
            self._add(block)

    def __len__(self) -> int:
        return self._firsts[-1]

    def append(self, rows: Array) -> None:
        self._add(self._spool.append(rows))

    def read(self, start: int, stop: int) -> Array:
        parts = []
        while start < stop:
            number = bisect_right(self._firsts, start) - 1
            first = self._firsts[number]
            parts.append(self._spool.view(self._blocks[number])[start - first : stop - first])
            start += len(parts[-1])
        return np.concatenate(parts or [self._no_rows])

    def take(self, rows: Array) -> Array:
        """Float rows in any order, as float64, mapping one block at a time."""
        owners, slots = np.empty((2, len(rows)), np.uint32)
        ends = np.zeros(len(self._firsts), np.int64)
        _group(rows, np.array(self._firsts), owners, ends[1:], slots)
        taken = np.empty((len(rows), self._no_rows.shape[1]))
        for number in np.flatnonzero(np.diff(ends)):
            block, wanted = self._blocks[number], slots[ends[number] : ends[number + 1]]
            _copy(self._spool.view(block), self._firsts[number], rows, wanted, taken)
        return taken

    def _add(self, block: Block) -> None:
        if block.size:
            with self._lock:
                self._blocks.append(block)
                self._firsts.append(len(self) + block.shape[0])


@kernel
def _group(rows: Array, firsts: Array, owners: Array, ends: Array, slots: Array) -> None:
    """Counting-sort the positions in `rows` by the blocks that own them."""
    owner = 0
    for slot in range(len(rows)):
        if not firsts[owner] <= rows[slot] < firsts[owner + 1]:
            owner, size = 0, len(ends)
            while size > 1:
                half = size >> 1
                owner, size = owner + half * (firsts[owner + half] <= rows[slot]), size - half
        owners[slot] = owner
        ends[owner] += 1
    starts_from_counts(ends)
    for slot in range(len(rows)):
        slots[ends[owners[slot]]] = slot
        ends[owners[slot]] += 1


@kernel
def _copy(block: Array, first: int, rows: Array, slots: Array, taken: Array) -> None:
    for position in range(len(slots)):
        slot = slots[position]
        for column in range(block.shape[1]):
            taken[slot, column] = block[np.uint64(rows[slot] - first), column]
