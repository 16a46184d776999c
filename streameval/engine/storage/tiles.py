"""Rows grouped into tiles of bounded size, in memory or spilled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.engine.runtime.budget import THREAD_BYTES, require_memory
from streameval.engine.runtime.session import Session
from streameval.engine.storage.partition import Partition
from streameval.engine.storage.sources import Run, Source, runs_of, spans
from streameval.engine.storage.spool import ALIGNMENT, Block, Spool

_LEAST_PIECE = 64  # rows that a run gives a tile on average, even from a shuffled file
_WORKING_COPIES = 4  # of a run, while it is read, moved and sorted


@dataclass(frozen=True)
class Tile:
    """Rows `first : first + count` of a region. One that is `whole` has all of them."""

    region: int
    first: int
    count: int
    whole: bool


class TileStore:
    """Each run of input rows is sorted by region and kept; a tile is a piece of every run.

    Rows are keyed by their first three columns, or by what `keys` makes of them. Those without
    finite keys are dropped.
    """

    def __init__(
        self,
        session: Session,
        sources: Sequence[Source],
        tile_points: int | None = None,
        keys: Callable[[Array], Array] = lambda rows: rows,
        spool: Spool | None = None,
        share: float = 1.0,
    ) -> None:
        self._session, self.sources, self._keys = session, sources, keys
        tile_points = tile_points or session.plan.tile_points
        sample = np.concatenate([source.sample for source in sources])
        self._width, self.dtype = sample.shape[1], sample.dtype
        row_bytes = self._width * sample.itemsize
        self.partition = Partition(keys(sample), max(1, tile_points // session.plan.sample_step))
        self.runs = self._plan_runs(sources, row_bytes)
        self._starts = np.empty((len(self.partition) + 2, len(self.runs)), np.int32)
        self._spool = spool or session.spool(self.bytes_for(row_bytes), share)
        total = sum(source.count for source in sources)
        blocks = session.each(self._keep, range(len(self.runs)), work=total)
        self._addresses = np.array([block.address for block in blocks], np.int64)
        self.kept = self._starts[-2].astype(np.int64)  # per run
        self.count = int(self.kept.sum())
        counts = np.diff(self._starts[:-1].sum(axis=1, dtype=np.int64)).tolist()
        self.regions = [Tile(region, 0, n, True) for region, n in enumerate(counts) if n]
        self.tiles = [
            Tile(whole.region, first, stop - first, stop - first == whole.count)
            for whole in self.regions
            for first, stop in spans(whole.count, tile_points * 3 // 2)
        ]

    def rows(self, tile: Tile) -> Array:
        rows = np.empty((tile.count, self._width), self.dtype)
        self._spool.transfer(*self.pieces(tile, self._addresses, rows[0].nbytes), rows)
        return rows

    def pieces(self, tile: Tile, runs: Array, row_bytes: int) -> tuple[Array, Array]:
        """The addresses and sizes of a tile's pieces, for runs at the given addresses."""
        starts = self._starts[tile.region].astype(np.int64)
        lengths = self._starts[tile.region + 1] - starts
        if not tile.whole:
            before = np.cumsum(lengths) - lengths
            skipped = (tile.first - before).clip(0, lengths)
            lengths = (tile.first + tile.count - before).clip(0, lengths) - skipped
            starts += skipped
        return runs + starts * row_bytes, lengths * row_bytes

    def bytes_for(self, row_bytes: int) -> int:
        return sum((run.stop - run.start) * row_bytes + ALIGNMENT for run in self.runs)

    def reread(self, run: Run) -> tuple[Array, Array]:
        """A run's rows in input order, and which of them each kept row is."""
        rows = run.read()
        order = np.empty(len(rows), np.uint32)
        starts = self.partition.sort(self._keys(rows), np.arange(len(rows), dtype=np.uint32), order)
        return rows, order[: starts[-2]]

    def _plan_runs(self, sources: Sequence[Source], row_bytes: int) -> list[Run]:
        plan = self._session.plan
        longest = THREAD_BYTES // (_WORKING_COPIES * row_bytes + 8)
        length = min(max(plan.run_points, _LEAST_PIECE * len(self.partition)), longest)
        runs = runs_of(sources, length)
        directory = 4 * len(runs) * len(self.partition)
        total = sum(source.count for source in sources)
        require_memory(plan.memory, 16 * directory, f" for {total:,} points")
        return runs

    def _keep(self, number: int) -> Block:
        rows = self.runs[number].read()
        with self._spool.filling(rows.shape, rows.dtype) as (block, out):
            self._starts[:, number] = self.partition.sort(self._keys(rows), rows, out)
        return block


class PointValues:
    """One value per row of a store: set tile by tile, read back in input order."""

    def __init__(self, session: Session, store: TileStore, dtype: Any) -> None:
        self.store, self.dtype = store, np.dtype(dtype)
        self._spool = session.spool(store.bytes_for(self.dtype.itemsize), 0.5)
        self._blocks = [self._spool.append(np.zeros(kept, dtype)) for kept in store.kept]
        self._addresses = np.array([block.address for block in self._blocks], np.int64)

    def set(self, tile: Tile, order: Array, values: Array) -> None:
        """`values[i]` belongs to row `order[i]` of the tile."""
        unsorted = np.empty(tile.count, self.dtype)
        _unsort(values.astype(self.dtype, copy=False), order, unsorted)
        pieces = self.store.pieces(tile, self._addresses, self.dtype.itemsize)
        self._spool.transfer(*pieces, unsorted, write=True)

    def run(self, number: int) -> tuple[Array, Array]:
        """The kept rows of a run, and their values."""
        rows, order = self.store.reread(self.store.runs[number])
        values = np.empty(len(rows), self.dtype)
        _unsort(self._spool.view(self._blocks[number]), order, values)
        if len(order) == len(rows):
            return rows, values
        kept = np.sort(order)
        return rows.take(kept, axis=0), values.take(kept)


@kernel
def _unsort(values: Array, order: Array, out: Array) -> None:
    for position in range(len(order)):
        out[order[position]] = values[position]
