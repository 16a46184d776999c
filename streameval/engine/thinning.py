"""Replacing the points of each voxel by their mean, as Open3D's `voxel_down_sample` does."""

from collections.abc import Sequence

import numpy as np

from streameval.aliases import Array
from streameval.engine.session import Session
from streameval.engine.sources import Source, are_finite, each_run, spans, surveyed
from streameval.engine.spooled_rows import SpooledRows
from streameval.engine.tiles import Tile, TileStore


def voxel_means(session: Session, sources: Sequence[Source], voxel_size: float) -> Source:
    """The grid starts half a voxel below the cloud's lowest corner."""
    origin = _lowest_corner(session, sources) - voxel_size / 2
    spool = session.spool(25 * sum(source.count for source in sources), 0.25)
    means = SpooledRows(spool, 3, dtype=float)

    def cells(points: Array) -> Array:
        return np.floor((points - origin) / voxel_size)

    def thin(region: Tile) -> None:
        # A row holds a cell, the sum of its points and their number.
        sums = np.empty((0, 7))
        for first, stop in spans(region.count, session.plan.chunk_points):
            points = store.rows(Tile(region.region, first, stop - first, False))
            sums = _merged(np.vstack([sums, np.c_[cells(points), points, np.ones(len(points))]]))
        means.append(sums[:, 3:6] / sums[:, 6:])

    with session.scope():
        store = TileStore(session, sources, session.plan.chunk_points * 3 // 4, cells)
        session.each(thin, store.regions)
    return surveyed(session, len(means), means.read)


def _merged(rows: Array) -> Array:
    order = np.lexsort(rows[:, :3].T)
    rows = rows.take(order, axis=0)
    differs = rows[1:, :3] != rows[:-1, :3]
    firsts = np.flatnonzero(np.r_[True, differs[:, 0] | differs[:, 1] | differs[:, 2]])
    return np.c_[rows[firsts, :3], np.add.reduceat(rows[:, 3:], firsts)]


def _lowest_corner(session: Session, sources: Sequence[Source]) -> Array:
    def lowest(points: Array) -> Array:
        return points.T.compress(are_finite(points), axis=1).min(axis=1, initial=np.inf)

    return np.min([np.full(3, np.finfo(float).max), *each_run(session, sources, lowest)], axis=0)
