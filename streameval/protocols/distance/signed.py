"""The reconstruction's height above the truth's surface: its faces, or else its local planes.

The positive side is that of the scanner which saw the nearest true point, or else the upper one.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.search.k_nearest import k_nearest, nearest_points
from streameval.engine.search.nearest import nearest_distances
from streameval.engine.search.normals import Normals
from streameval.engine.search.tree import Tree
from streameval.engine.statistics.selection import quantiles
from streameval.engine.statistics.sums import exact_sum, rounded_mean
from streameval.engine.storage.arena import Storage
from streameval.engine.storage.sources import are_finite
from streameval.engine.storage.spool import Block, Spool
from streameval.geometry.planes import signs_of_sides
from streameval.protocols.distance.per_point import PerPoint, Target
from streameval.protocols.distance.steps import Prepared
from streameval.results import Record


class Signed(Record, frozen=True, kw_only=True):
    """In metres, over the `points` that are within the maximum distance."""

    points: int
    mean: float | None = None
    median: float | None = None
    std: float | None = None  # of the population


def signed_distances(
    session: Session,
    reconstruction: Forest,
    truth: Prepared,
    max_distance: float,
    target: Target | None,
) -> tuple[Signed, list[str]]:
    """The statistics, and any warnings from writing to `target`."""
    with session.storage(shares.STATIONS) as storage, session.scope():
        with session.phase("signs"):
            surface = _Surface(session, storage, truth, max_distance)
            per_point = PerPoint(session, reconstruction, target)
            spool = session.spool(share=shares.HEIGHTS)

            def measure(number: int) -> Block:
                heights = surface.heights(reconstruction.tree(number))
                per_point.set(number, heights)
                return spool.append(heights[np.isfinite(heights)])

            blocks = session.each(measure, range(len(reconstruction)))
            signed = _summary(session, spool, [block for block in blocks if block.size])
        return signed, per_point.deliver()


class _Surface:
    def __init__(
        self, session: Session, storage: Storage, truth: Prepared, max_distance: float
    ) -> None:
        self._truth, self._max_distance = truth, max_distance
        if truth.faces is None:
            self._normals = Normals(session, truth.forest)
        side = truth.side
        self._stations = [part.station for part in side.opened.parts]
        self._scans: list[Forest] = []
        if len(self._stations) > 1 and any(station is not None for station in self._stations):
            scans = side.cropped(side.in_world(np.float64))
            self._scans = [Forest(session, storage, [scan]) for scan in scans]

    def heights(self, queries: Tree) -> Array:
        """Infinite beyond the maximum distance."""
        points = queries.rows()
        sizes, offsets, normals = self._nearest(queries, points)
        near = are_finite(offsets)
        points, offsets, normals = points[near], offsets[near], normals[near]
        signs = signs_of_sides(points, offsets, normals, None)
        for station, seen in zip(self._stations, self._seen_by_each(queries, near), strict=True):
            if station is not None:
                signs[seen] = signs_of_sides(points[seen], offsets[seen], normals[seen], station)
        heights = np.full(queries.size, np.inf)
        heights[near] = signs * sizes[near]
        return heights

    def _nearest(self, queries: Tree, points: Array) -> tuple[Array, Array, Array]:
        """Each point's distance from the surface, its offset from there, and the normal."""
        truth, limit = self._truth, self._max_distance
        if truth.faces is not None:
            return truth.faces.nearest(queries, limit)
        offsets = points - nearest_points(queries, truth.forest, limit)
        batches = k_nearest(queries, truth.forest, 1, self._normals.of, max_distance=limit)
        normals = np.concatenate([*batches])[: queries.size, 0]
        return np.abs(np.einsum("ij,ij->i", offsets, normals)), offsets, normals

    def _seen_by_each(self, queries: Tree, near: Array) -> list[Array]:
        """For each scan, which of the `near` queries have their nearest true point in it."""
        if not self._scans or not near.any():
            return [near[near]] * len(self._stations)
        feet, order = Tree.build(nearest_points(queries, self._truth.forest)[near])
        back = np.argsort(order)
        return [nearest_distances(feet, scan, max_distance=0)[back] == 0 for scan in self._scans]


def _summary(session: Session, spool: Spool, blocks: list[Block]) -> Signed:
    count = sum(block.shape[0] for block in blocks)
    if not count:
        return Signed(points=0)

    def sweep(visit: Callable[[Array], Any]) -> list[Any]:
        return session.each(lambda block: visit(spool.view(block)), blocks)

    def signed_sum(heights: Array) -> int:
        return exact_sum(heights[heights > 0]) - exact_sum(heights[heights < 0])

    mean = rounded_mean(sum(sweep(signed_sum)), count)
    squares = sum(sweep(lambda heights: exact_sum(np.square(heights - mean))))
    (median,) = quantiles(sweep, np.float64, count, [0.5])
    std = math.sqrt(rounded_mean(squares, count))
    return Signed(points=count, mean=mean, median=median, std=std)
