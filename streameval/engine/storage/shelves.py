"""A flat block for each tile, such that one call of a kernel can go through many."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.storage.spool import Block, Spool


class Shelf:
    """Blocks in memory all lie in one array. A spilled block is an array by itself."""

    def __init__(self, spool: Spool, blocks: Sequence[Block], dtype: Any) -> None:
        self._spool, self._blocks, self._dtype = spool, blocks, np.dtype(dtype)
        self.is_spilled = np.array([block.is_spilled for block in blocks], bool)
        addresses = np.array([block.address for block in blocks], np.int64)
        self.starts = np.where(self.is_spilled, 0, addresses // self._dtype.itemsize)

    def of(self, tile: int) -> Array:
        return self._spool.view(self._blocks[tile])

    def around(self, tile: int) -> Array:
        """The array in which a tile's block begins at `starts[tile]`."""
        return self.of(tile) if self.is_spilled[tile] else self._spool.memory.view(self._dtype)


def neighbours_on_shelves(tiles: Array, is_spilled: Array) -> Iterator[Array]:
    """`tiles` in sets that each lie in one array: those in memory, and then each of the others."""
    are_spilled = is_spilled[tiles]
    if not are_spilled.all():
        yield tiles[~are_spilled]
    yield from tiles[are_spilled, None]
