"""Rows grouped into tiles of bounded size, in memory or spilled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.engine.runtime import shares
from streameval.engine.runtime.budget import THREAD_BYTES, Plan, require_memory
from streameval.engine.runtime.session import Session
from streameval.engine.storage.partition import Partition
from streameval.engine.storage.sources import Run, Source, row_count, runs_of, spans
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


@dataclass(frozen=True)
class Tiling:
    """Which rows of some sources each tile has. It holds none of them, so it outlives its store."""

    sources: Sequence[Source]
    runs: list[Run]
    keys: Callable[[Array], Array]
    partition: Partition
    starts: Array  # by region, then run: where the region begins in the sorted run

    @property
    def kept(self) -> Array:
        """The number of rows with finite keys in each run."""
        return self.starts[-2].astype(np.int64)

    @property
    def count(self) -> int:
        return int(self.kept.sum())

    def pieces(self, tile: Tile, runs: Array, row_bytes: int) -> tuple[Array, Array]:
        """The addresses and sizes of a tile's pieces, for runs at the given addresses."""
        starts = self.starts[tile.region].astype(np.int64)
        lengths = self.starts[tile.region + 1] - starts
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
        starts = self.partition.sort(self.keys(rows), np.arange(len(rows), dtype=np.uint32), order)
        return rows, order[: starts[-2]]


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
        tile_points = tile_points or session.plan.tile_points
        sample = np.concatenate([source.sample for source in sources])
        self._width, self._dtype = sample.shape[1], sample.dtype
        row_bytes = self._width * sample.itemsize
        partition = Partition(keys(sample), max(1, tile_points // session.plan.sample_step))
        runs = _plan_runs(session.plan, sources, len(partition), row_bytes)
        starts = np.empty((len(partition) + 2, len(runs)), np.int32)
        self.tiling = Tiling(sources, runs, keys, partition, starts)
        self._spool = spool or session.spool(self.tiling.bytes_for(row_bytes), share)
        total = row_count(sources)
        blocks = session.each(self._keep, range(len(runs)), work=total)
        self._addresses = np.array([block.address for block in blocks], np.int64)
        self.count = self.tiling.count
        counts = np.diff(starts[:-1].sum(axis=1, dtype=np.int64)).tolist()
        self.regions = [Tile(region, 0, n, True) for region, n in enumerate(counts) if n]
        self.tiles = [
            Tile(whole.region, first, stop - first, stop - first == whole.count)
            for whole in self.regions
            for first, stop in spans(whole.count, tile_points * 3 // 2)
        ]

    def rows(self, tile: Tile) -> Array:
        rows = np.empty((tile.count, self._width), self._dtype)
        self._spool.transfer(*self.tiling.pieces(tile, self._addresses, rows[0].nbytes), rows)
        return rows

    def _keep(self, number: int) -> Block:
        tiling = self.tiling
        rows = tiling.runs[number].read()
        with self._spool.filling(rows.shape, rows.dtype) as (block, out):
            tiling.starts[:, number] = tiling.partition.sort(tiling.keys(rows), rows, out)
        return block


def _plan_runs(plan: Plan, sources: Sequence[Source], regions: int, row_bytes: int) -> list[Run]:
    longest = THREAD_BYTES // (_WORKING_COPIES * row_bytes + 8)
    length = min(max(plan.run_points, _LEAST_PIECE * regions), longest)
    runs = runs_of(sources, length)
    directory = 4 * len(runs) * regions
    total = row_count(sources)
    require_memory(plan.memory, 16 * directory, f" for {total:,} points")
    return runs


class PointValues:
    """One value per row of a tiling: set tile by tile, read back in input order."""

    def __init__(self, session: Session, tiling: Tiling, dtype: Any) -> None:
        self.tiling, self.dtype = tiling, np.dtype(dtype)
        self._spool = session.spool(tiling.bytes_for(self.dtype.itemsize), shares.VALUES)
        self._blocks = [self._spool.append(np.zeros(kept, dtype)) for kept in tiling.kept]
        self._addresses = np.array([block.address for block in self._blocks], np.int64)

    def set(self, tile: Tile, order: Array, values: Array) -> None:
        """`values[i]` belongs to row `order[i]` of the tile."""
        unsorted = np.empty(tile.count, self.dtype)
        _unsort(values.astype(self.dtype, copy=False), order, unsorted)
        pieces = self.tiling.pieces(tile, self._addresses, self.dtype.itemsize)
        self._spool.transfer(*pieces, unsorted, write=True)

    def run(self, number: int) -> tuple[Array, Array]:
        """The kept rows of a run, and their values."""
        rows, order = self.tiling.reread(self.tiling.runs[number])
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
