"""A mesh's edges, each with the far corners of its two outermost faces.

An edge is a silhouette when both of those corners lie on one side of it, whichever way the faces
are wound. An open edge has the same corner twice, and so is always one.
"""

import numpy as np

from streameval.aliases import Array
from streameval.engine.storage.spool import Spool
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.geometry.transforms import lengths

_FLAT = 1e-4  # radians


class HalfEdges:
    """Rows of lower end, higher end and far corner, in buckets of lower ends. Safe for threads."""

    def __init__(self, spool: Spool, vertices: int, per_bucket: int) -> None:
        self._spool, self._borders = spool, np.arange(0, vertices + per_bucket, per_bucket)
        self._addresses: list[Array] = []  # for each batch, where its part of each bucket starts
        self.buckets = range(len(self._borders) - 1)

    def add(self, faces: Array) -> None:
        start, end, far = faces.ravel(), faces[:, [1, 2, 0]].ravel(), faces[:, [2, 0, 1]].ravel()
        rows = np.c_[np.minimum(start, end), np.maximum(start, end), far].astype(np.int64)
        rows = rows[np.argsort(rows[:, 0])]
        firsts = np.searchsorted(rows[:, 0], self._borders)
        self._addresses.append(self._spool.append(rows).address + firsts * 24)

    def bucket(self, number: int) -> Array:
        bounds = np.array([batch[number : number + 2] for batch in self._addresses]).reshape(-1, 2)
        sizes = bounds[:, 1] - bounds[:, 0]
        rows = np.empty((sizes.sum() // 24, 3), np.int64)
        self._spool.transfer(bounds[:, 0].copy(), sizes, rows)
        return rows


def winged_edges(half_edges: Array, vertices: SpooledRows) -> Array:
    """(n, 12): both ends and both far corners, of the edges that can be silhouettes."""
    rows = half_edges[np.lexsort(half_edges.T[::-1])]
    start, end, far = (vertices.take(np.ascontiguousarray(column)) for column in rows.T)
    normals = np.cross(end - start, far - start)
    has_area = lengths(normals) > 0
    rows, start, end, far, normals = (it[has_area] for it in (rows, start, end, far, normals))
    if not len(rows):
        return np.empty((0, 12))
    is_first = np.r_[True, (rows[1:, :2] != rows[:-1, :2]).any(axis=1)]
    edges, firsts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    angles = _angles(normals[firsts][edges], normals, end - start)
    # If all faces fit in half a turn, they do so about the first, and the extremes are outermost.
    order = np.lexsort((angles, edges))
    lowest, highest = order[firsts], order[np.r_[firsts[1:], len(rows)] - 1]
    is_sharp = angles[highest] - angles[lowest] < np.pi - _FLAT
    return np.c_[start[firsts], end[firsts], far[lowest], far[highest]][is_sharp]


def _angles(origins: Array, targets: Array, axes: Array) -> Array:
    sines = np.einsum("ni,ni->n", np.cross(origins, targets), axes) / lengths(axes)
    return np.arctan2(sines, np.einsum("ni,ni->n", origins, targets))
