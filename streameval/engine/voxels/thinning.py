"""Replacing the points of each voxel by their mean, as Open3D's `voxel_down_sample` does."""

from collections.abc import Sequence

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.storage.arena import Storage
from streameval.engine.storage.placing import moved
from streameval.engine.storage.sources import (
    Source,
    are_finite,
    each_run,
    row_count,
    spans,
    surveyed,
)
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.engine.storage.tiles import Tile, TileStore
from streameval.engine.voxels.grouping import first_in_cell
from streameval.geometry.transforms import translation


def voxel_means(
    session: Session, storage: Storage, sources: Sequence[Source], voxel_size: float
) -> Source:
    """The grid starts half a voxel below the cloud's lowest corner."""
    origin = _lowest_corner(session, sources) - voxel_size / 2
    spool = storage.spool(25 * row_count(sources), shares.THINNED)
    means = SpooledRows(spool, 3, dtype=float)

    def cells_of(points: Array) -> Array:
        return np.floor(moved(points, translation(-origin), np.float64) / voxel_size)

    def thin(region: Tile) -> None:
        cells, sums, counts = np.empty((0, 3)), np.empty((0, 3)), np.empty(0)
        for first, stop in spans(region.count, session.plan.chunk_points):
            points = store.rows(Tile(region.region, first, stop - first, False))
            cells, sums = np.vstack([cells, cells_of(points)]), np.vstack([sums, points])
            counts = np.concatenate([counts, np.ones(len(points))])
            firsts = first_in_cell(cells)
            _add_to_firsts(firsts, sums, counts)
            kept = np.flatnonzero(firsts == np.arange(len(firsts)))
            cells, sums, counts = (values.take(kept, axis=0) for values in (cells, sums, counts))
        means.append(sums / counts[:, None])

    with session.scope():
        store = TileStore(session, sources, session.plan.chunk_points * 3 // 4, cells_of)
        session.each(thin, store.regions)
    spool.trim()
    return surveyed(session, len(means), means.read)


@kernel
def _add_to_firsts(firsts: Array, sums: Array, counts: Array) -> None:
    for row in range(len(firsts)):
        if firsts[row] != row:
            counts[firsts[row]] += counts[row]
            for axis in range(3):
                sums[firsts[row], axis] += sums[row, axis]


def _lowest_corner(session: Session, sources: Sequence[Source]) -> Array:
    def lowest(points: Array) -> Array:
        return points.T.compress(are_finite(points), axis=1).min(axis=1, initial=np.inf)

    return np.min([np.full(3, np.finfo(float).max), *each_run(session, sources, lowest)], axis=0)
