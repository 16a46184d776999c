"""A whole cloud, ready for searches: one tree per tile."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.search.tree import Tree, data_length
from streameval.engine.storage.sources import Source
from streameval.engine.storage.spool import Block
from streameval.engine.storage.tiles import Tile, TileStore

_NUMBERS_PER_POINT = 3.5  # three coordinates, and a share of the boxes
_DISC_BYTES = 5  # per point; only exact searches, which are float64, use discs


class Forest:
    def __init__(
        self, session: Session, sources: Sequence[Source], share: float, ordered: bool = False
    ) -> None:
        """Takes up to `share` of the free memory. `ordered` keeps the way back to input order."""
        self.dtype: np.dtype[Any] = sources[0].sample.dtype
        point_bytes = _NUMBERS_PER_POINT * self.dtype.itemsize + 4 * ordered
        point_bytes += _DISC_BYTES * (self.dtype == np.float64)
        self._discs: dict[int, Block] = {}
        self._lock, self.check = threading.Lock(), session.workers.check
        total = sum(source.count for source in sources)
        self._spool = session.spool(total * point_bytes + (1 << 16), share)

        def plant(tile: Tile) -> tuple[Block, Block, Array]:
            with self._spool.filling((data_length(tile.count),), self.dtype) as (block, data):
                tree, order = Tree.build(self.store.rows(tile), data)
            return block, self._spool.append(order if ordered else order[:0]), tree.box.copy()

        with session.scope():
            self.store = TileStore(session, sources)
            self._planted = session.each(plant, self.store.tiles, work=total)
        self.tiles, self.count = self.store.tiles, self.store.count
        self.boxes = np.array([box for *_, box in self._planted], self.dtype).reshape(-1, 6)

    def __len__(self) -> int:
        return len(self.tiles)

    def tree(self, number: int) -> Tree:
        return Tree.over(self.tiles[number].count, self._spool.view(self._planted[number][0]))

    def discs(self, number: int) -> Array:
        """Made on first use: only searches from afar gain by them."""
        with self._lock:
            if number not in self._discs:
                self._discs[number] = self._spool.append(self.tree(number).discs())
        return self._spool.view(self._discs[number])

    def order(self, number: int) -> Array:
        return self._spool.view(self._planted[number][1])

    def nearest_first(self, box: Array) -> tuple[list[int], list[float]]:
        """Tile numbers by their squared gaps to `box`, and those gaps, rounded as kernels do."""
        with np.errstate(over="ignore"):
            apart = np.maximum(self.boxes[:, :3] - box[3:], box[:3] - self.boxes[:, 3:])
            x, y, z = np.square(np.maximum(apart, 0)).T
            gaps = x + y + z
            order = np.lexsort([apart.max(axis=1), gaps])
        return order.tolist(), gaps[order].tolist()
