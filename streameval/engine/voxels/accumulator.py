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
from streameval.engine.storage.sources import surveyed
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.engine.storage.tiles import Tile, TileStore, Tiling
from streameval.engine.voxels import kernels
from streameval.engine.voxels.grids import grids
from streameval.engine.voxels.grouping import first_in_cell
from streameval.engine.voxels.states import outcomes, unobserved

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
        self._session, self._grids = session, grids(tiling, voxel_size)
        self._tolerances, self._state_bits = tolerances, (2 * tolerances + 1).bit_length()
        tables = np.zeros((2 * tolerances + 2, 2, padded(tolerances)), np.int32)
        tables[..., :tolerances] = np.stack(outcomes(tolerances), axis=1)
        groups = np.split(tables, padded(tolerances) // LANES, axis=2)
        self._tables = np.array([group.reshape(-1) for group in groups])
        self._totals = np.zeros((len(kernels.Totals._fields), padded(tolerances)), object)
        self._plain = np.zeros((2, len(tables)), np.int64)  # voxels of one state, and their points
        self._lock = threading.Lock()
        spool = session.spool(tiling.count * 2 + (1 << 16), BORDERS)
        self._borders = [SpooledRows(spool, kernels.RECORD) for _ in self._grids]

    def add(self, tile: Tile, tree: Tree, states: Array, orders: Array | None = None) -> None:
        """`orders`, from `VoxelOrders`, save the sorting where no point is unobserved."""
        for number, (grid, border) in enumerate(zip(self._grids, self._borders, strict=True)):
            found = grid.keys(tile, tree, states, self._state_bits, unobserved(self._tolerances))
            if found is None:
                columns = grid.cells(tree.rows()), states[: tree.size], np.ones(tree.size)
                border.append(np.column_stack(columns).astype(np.float32))
                continue
            keys, box, layout = found
            if orders is None:
                keys.sort()
            else:
                keys = np.empty_like(keys)
                kernels.gather(found.keys, orders[number], keys)
            inside = int(keys.searchsorted(keys.dtype.type(layout.on_border)))
            if inside:
                self._finish_inside(keys[:inside])
            records = np.empty((len(keys) - inside, kernels.RECORD), np.float32)
            border.append(records[: kernels.decode(keys[inside:], box, layout, records)])

    def tally(self) -> Tally:
        size = max(1, self._session.plan.tile_points // _BORDER_PARTS)
        for border in self._borders:
            with self._session.scope():
                source = surveyed(self._session, len(border), border.read)
                store = TileStore(self._session, [source], size)
                self._session.each(partial(self._merge, store), store.regions)
        passes, counts = (self._plain @ table for table in outcomes(self._tolerances))
        plain = [passes[0].astype(object) * kernels.ONE, counts[0], passes[1], counts[1]]
        totals = self._totals[:, : self._tolerances] + np.array(plain, object)
        shares, voxels, passed, counted = totals.tolist()
        return Tally(
            [share / (max(n, 1) * kernels.ONE) for share, n in zip(shares, voxels, strict=True)],
            [points // len(self._grids) for points in passed],
            [points // len(self._grids) for points in counted],
        )

    def _merge(self, store: TileStore, region: Tile) -> None:
        """Finish a region's border voxels. Each is numbered by the first record that it has."""
        records = store.rows(region)
        states = records[:, kernels.STATE].astype(np.int64)
        counts = records[:, kernels.COUNT].astype(np.int64)
        keys = (first_in_cell(records) << self._state_bits) | states
        keys = (keys << kernels.WEIGHT_BITS) | (counts - 1)
        keys.sort()
        self._finish(keys)

    def _finish_inside(self, keys: Array) -> None:
        ends, mixed = np.empty(len(keys), np.uint32), np.empty(len(keys), np.int64)
        plain = np.zeros(self._plain.shape[1], np.int64)
        count = kernels.set_apart(keys, self._state_bits, ends, plain, mixed)
        self._finish(mixed[:count])
        with self._lock:
            self._plain += np.divmod(plain, kernels.ONE)

    def _finish(self, keys: Array) -> None:
        totals = np.empty(self._totals.shape)
        kernels.sum_shares(keys, self._state_bits, self._tables, kernels.Totals(*totals))
        with self._lock:
            self._totals += totals.astype(np.int64).astype(object)
