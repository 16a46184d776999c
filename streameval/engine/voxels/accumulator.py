"""The mean, over the voxels of two grids, of the share of points that pass each tolerance."""

import threading
from dataclasses import dataclass
from functools import partial

import numpy as np

from streameval.aliases import Array
from streameval.compiled.lanes import LANES
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.shares import BORDERS
from streameval.engine.search.leaves import padded
from streameval.engine.search.tree import Tree
from streameval.engine.storage.grouping import first_in_cell
from streameval.engine.storage.sources import SpooledRows, surveyed
from streameval.engine.storage.tiles import Tile, TileStore, Tiling
from streameval.engine.voxels.counting import (
    COUNT,
    FURTHEST_CELL,
    ONE,
    RECORD,
    STATE,
    STATE_BITS,
    TOO_WIDE,
    Grid,
    Work,
    add_voxels,
    count_states,
    encode_tile,
    record_borders,
)
from streameval.engine.voxels.states import outcomes, unobserved

_SHIFTS = 0, 0.5  # of the two grids, in cells
_BORDER_PARTS = 4  # of a tile's size: there are few records, and every thread should get some


@dataclass(frozen=True)
class Tally:
    """Per tolerance."""

    mean_share: list[float]
    passed: list[int]
    counted: list[int]


class VoxelAccumulator:
    """Voxels inside a tile are finished at once. Those on its border are kept as sparse records
    (cell, state, count), and merged at the end. All sums are integers, so order changes nothing.
    """

    def __init__(self, session: Session, tiling: Tiling, voxel_size: float, tolerances: int):
        self._session, self._tiling, self._tolerances = session, tiling, tolerances
        per_metre = np.float32(1 / float(np.float32(voxel_size)))
        self._grids = [Grid(per_metre, np.float32(shift)) for shift in _SHIFTS]
        tables = np.zeros((2 * tolerances + 2, 2, padded(tolerances)), np.int32)
        tables[..., :tolerances] = np.stack(outcomes(tolerances), axis=1)
        groups = np.split(tables, padded(tolerances) // LANES, axis=2)
        self._tables = np.array([group.reshape(-1) for group in groups])
        self._totals, self._lock = np.zeros((2, tolerances), object), threading.Lock()
        self._points = np.zeros(len(tables), np.int64)  # in each state
        spool = session.spool(tiling.count * 2 + (1 << 16), BORDERS)
        self._borders = [SpooledRows(spool, RECORD) for _ in self._grids]

    def add(self, tile: Tile, tree: Tree, states: Array) -> None:
        region = self._tiling.inside(tile)
        work, totals = Work.empty(tree.size), self._no_totals()
        for grid, border in zip(self._grids, self._borders, strict=True):
            count = encode_tile(tree, states, unobserved(self._tolerances), region, grid, work)
            if count == TOO_WIDE:
                border.append(_records_of_all(tree, states, grid))
            elif borders := add_voxels(work, count, self._tables, totals):
                records = np.empty((count + 1, RECORD), np.float32)
                border.append(records[: record_borders(tree, grid, work, borders, records)])
        self._add_totals(totals)
        counts = np.zeros((len(self._points), LANES), np.int32)
        count_states(states[: tree.size], counts)
        with self._lock:
            self._points += counts.sum(axis=1)

    def tally(self) -> Tally:
        size = max(1, self._session.plan.tile_points // _BORDER_PARTS)
        for border in self._borders:
            with self._session.scope():
                source = surveyed(self._session, len(border), border.read)
                store = TileStore(self._session, [source], size)
                self._session.each(partial(self._merge, store), store.regions)
        shares, voxels = self._totals.tolist()
        passed, counted = (self._points @ table for table in outcomes(self._tolerances))
        means = [share / (max(n, 1) * ONE) for share, n in zip(shares, voxels, strict=True)]
        return Tally(means, passed.tolist(), counted.tolist())

    def _merge(self, store: TileStore, region: Tile) -> None:
        """Finish a region's border voxels. Each is numbered by the first record that it has."""
        records = store.rows(region)
        work, totals, count = Work.empty(len(records)), self._no_totals(), len(records)
        states = records[:, STATE].astype(np.int64)
        work.keys[:count] = first_in_cell(records) << STATE_BITS | states
        work.ends[: count + 1] = np.r_[0, records[:, COUNT].cumsum(dtype=np.int64)]
        add_voxels(work, count, self._tables, totals)
        self._add_totals(totals)

    def _no_totals(self) -> Array:
        return np.zeros((len(self._totals), padded(self._tolerances)))

    def _add_totals(self, totals: Array) -> None:
        """As Python's integers: the shares of two billion voxels overflow 64 bits."""
        with self._lock:
            self._totals += totals[:, : self._tolerances].astype(np.int64).astype(object)


def _records_of_all(tree: Tree, states: Array, grid: Grid) -> Array:
    with np.errstate(over="ignore"):
        cells = np.floor(tree.rows() * grid.per_metre + grid.shift)
    columns = cells.clip(-FURTHEST_CELL, FURTHEST_CELL), states[: tree.size], np.ones(tree.size)
    return np.column_stack(columns).astype(np.float32)
