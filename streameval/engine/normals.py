"""Normals, and their agreement between two clouds. These need the neighbours themselves."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from pykdtree.kdtree import KDTree
from threadpoolctl import threadpool_limits

from streameval.aliases import Array
from streameval.engine.forest import Forest
from streameval.engine.session import Session
from streameval.engine.spool import Block
from streameval.geometry.registration import plane_normals
from streameval.geometry.transforms import lengths

NEIGHBOURS = 30
_FOUND_AT_ONCE = 1 << 17
_TREES_KEPT = 3  # by each thread


class Normals:
    """For each point of a forest, the normal of the plane through its 30 nearest points."""

    def __init__(self, session: Session, forest: Forest) -> None:
        self.forest, self._session = forest, session
        self._spool = session.spool(25 * forest.count, 0.5)
        self._blocks = session.each(self._estimate, range(len(forest)), forest.count)

    def of(self, number: int) -> Array:
        return self._spool.view(self._blocks[number])

    def agreement_with(self, other: "Normals") -> float:
        """The mean `|cosine|` between each point's normal and its nearest neighbour's."""

        def total(number: int) -> float:
            found = _neighbours(self.forest.tree(number).rows(), other.forest, 1, other.of)
            nearest = np.concatenate(list(found))[:, 0]
            return float(np.abs(np.einsum("ij,ij->i", self.of(number), nearest)).sum())

        totals = self._session.each(total, range(len(self.forest)), self.forest.count)
        return sum(totals) / self.forest.count

    def _estimate(self, number: int) -> Block:
        forest = self.forest
        found = _neighbours(forest.tree(number).rows(), forest, min(NEIGHBOURS, forest.count))
        return self._spool.append(np.concatenate([plane_normals(points) for points in found]))


def _neighbours(
    queries: Array, forest: Forest, k: int, values: Callable[[int], Array] | None = None
) -> Iterator[Array]:
    """Batch by batch, the (n, k, 3) nearest points of each query, or their tiles' `values`."""

    @lru_cache(_TREES_KEPT)
    def searchable(number: int) -> tuple[KDTree, Array, Array]:
        # pykdtree visits every copy of a point, and no query needs more than k of them.
        points = forest.tree(number).rows()
        kept = np.flatnonzero(np.r_[np.ones(k, bool), (points[k:] != points[:-k]).any(axis=1)])
        kept = kept[kept < len(points)]
        points = points[kept]
        return KDTree(points), points, kept

    with threadpool_limits(1):
        for start in range(0, len(queries), _FOUND_AT_ONCE // k):
            batch = queries[start : start + _FOUND_AT_ONCE // k]
            distances, found = np.full((len(batch), k), np.inf), np.zeros((len(batch), k, 3))
            box = np.r_[batch.min(axis=0), batch.max(axis=0)]
            for number, gap in zip(*forest.nearest_first(box), strict=True):
                if gap >= distances[:, -1].max() ** 2:
                    break
                low, high = forest.boxes[number].reshape(2, 3)
                near = np.flatnonzero(lengths(batch - batch.clip(low, high)) < distances[:, -1])
                if len(near):
                    tree, points, kept = searchable(number)
                    away, rows = (
                        a.reshape(len(near), -1)
                        for a in tree.query(batch[near], min(k, len(points)))
                    )
                    theirs = points[rows] if values is None else values(number)[kept[rows]]
                    distances[near], found[near] = _best(
                        k, distances[near], away, found[near], theirs
                    )
            yield found


def _best(
    k: int, ours: Array, theirs: Array, our_values: Array, their_values: Array
) -> tuple[Array, Array]:
    if theirs.shape[1] == k and np.isinf(ours[:, 0]).all():
        return theirs, their_values
    distances, values = np.hstack([ours, theirs]), np.hstack([our_values, their_values])
    best = np.arange(len(ours))[:, None], np.argsort(distances, axis=1, kind="stable")[:, :k]
    return distances[best], values[best]
