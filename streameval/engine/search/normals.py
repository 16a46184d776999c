"""Normals, and their agreement between two clouds."""

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.search.k_nearest import k_nearest
from streameval.engine.search.leaves import unpack
from streameval.engine.search.neighbourhoods import local_normals
from streameval.engine.statistics.sums import exact_sum, rounded_mean
from streameval.engine.storage.spool import Block

NEIGHBOURS = 30
NORMAL_WORK = 100  # of one point, in units of sorting a point into its tile


class Normals:
    """For each point of a forest, the normal of the plane through its 30 nearest points."""

    def __init__(self, session: Session, forest: Forest) -> None:
        self.forest, self._session = forest, session
        self._spool = session.spool(25 * forest.count, shares.NORMALS)
        self._blocks = session.each(self._estimate, range(len(forest)), NORMAL_WORK * forest.count)

    def of(self, number: int) -> Array:
        """In leaves, like the tile's points."""
        return self._spool.view(self._blocks[number])

    def cosines(self, number: int, other: "Normals") -> Array:
        """For a tile: the `|cosine|` between each point's normal and its nearest neighbour's."""
        tree = self.forest.tree(number)
        found = np.concatenate([*k_nearest(tree, other.forest, 1, other.of)])
        own, nearest = unpack(self.of(number), tree.size), found[: tree.size, 0]
        x, y, z = (own * nearest).T
        return np.abs(x + y + z)

    def agreement_with(self, other: "Normals") -> float:
        """The mean of the `cosines`."""
        tiles = range(len(self.forest))
        totals = self._session.each(lambda number: exact_sum(self.cosines(number, other)), tiles)
        return rounded_mean(sum(totals), self.forest.count)

    def _estimate(self, number: int) -> Block:
        k = min(NEIGHBOURS, self.forest.count)
        return self._spool.append(local_normals(self.forest, number, k))
