"""Normals, and their agreement between two clouds.

Terms are rounded so that their sums are exact, so the order of the neighbours changes no bit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    convert,
    load,
    repeat,
    sqrt,
    store,
    where,
)
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.spool import aligned
from streameval.engine.search.forest import Forest
from streameval.engine.search.k_nearest import k_nearest, nearest_within
from streameval.engine.search.leaves import Packet, leaf_points, padded
from streameval.engine.search.neighbours import Neighbours, neighbour, rows_at
from streameval.engine.search.tree import Tree
from streameval.engine.statistics.tiles import TileStatistics, TileValues
from streameval.geometry.planes import dots, normal_of_sums

NEIGHBOURS = 30
NORMAL_WORK = 100  # of one point, in units of sorting a point into its tile
_SUMS = 9  # x, y, z, xx, yy, zz, xy, xz and yz
_TINY, _HUGE = 1e-30, 1e30  # between these, float32 holds a squared distance to all its digits

Sums = tuple[Any, Any, Any, Any, Any, Any, Any, Any, Any]


class Normals(TileValues):
    """For each point of a forest, the normal of the plane through its 30 nearest points.

    A tile's are rows, in the order of its tree.
    """

    def __init__(self, session: Session, forest: Forest) -> None:
        self.forest, spool = forest, session.spool(25 * forest.count, shares.NORMALS)
        k = min(NEIGHBOURS, forest.count)

        def estimate(number: int) -> Array:
            return local_fits(forest.tree(number), forest, k, Fit(_fit_normals, 3), number)

        super().__init__(session, spool, forest, estimate, NORMAL_WORK * forest.count)

    def matched_with(self, other: "Normals") -> tuple[TileValues, TileStatistics]:
        """Each point's distance to its nearest neighbour, and the `|cosine|` between their normals.

        The first has both, as two rows. They last until the session's scope ends.
        """

        def match(number: int) -> Array:
            tree = self.forest.tree(number)
            found = nearest_within(tree, other.forest, np.full(padded(tree.size), np.inf))
            normals = rows_at(found.places()[:, 0], other.of, 3)
            return np.array(
                [np.sqrt(found.bounds[: tree.size]), abs(dots(self.of(number), normals))]
            )

        session, tiles = self._session, self.forest
        both = TileValues(session, session.spool(share=shares.MATCHES), tiles, match)
        return both, TileStatistics(
            session, session.spool(share=shares.COSINES), tiles, lambda tile: both.of(tile)[1]
        )


class Fit(NamedTuple):
    """A kernel that makes `width` numbers of a neighbourhood's moments about its point.

    It takes the sums as (leaves, 9, LANES), then `k`, and fills (leaves, width, LANES).
    """

    kernel: Callable[[Array, int, Array], None]
    width: int


def local_fits(queries: Tree, forest: Forest, k: int, fit: Fit, own: int | None = None) -> Array:
    """(n, width), for some of a float64 forest's points, or its tile `own`. `k` is 30 at most."""
    fits = np.empty((padded(queries.size) // LANES, fit.width, LANES))
    for found in k_nearest(queries, forest, k, own):
        sums = aligned((len(found.ranks), _SUMS, LANES), np.float64)
        _sum(found, sums.reshape(len(sums), -1))
        fit.kernel(sums, k, fits[found.first : found.first + len(sums)])
    return fits.swapaxes(1, 2).reshape(-1, fit.width)[: queries.size]


def kth_distances(queries: Tree, forest: Forest, k: int) -> Array:
    """From each query to its k-th nearest point, to about seven digits."""
    squared = np.concatenate([found.bounds for found in k_nearest(queries, forest, k)])
    rounded = np.minimum(squared[: queries.size], _HUGE).astype(np.float32)
    return np.sqrt(rounded, dtype=np.float64)


@kernel
def _sum(found: Neighbours, sums: Array) -> None:
    for row in range(len(sums)):
        packet, zero = leaf_points(found.queries.points, found.first + row), repeat(0.0)
        grids = _grids(load(found.bounds, LANES * row))
        total = zero, zero, zero, zero, zero, zero, zero, zero, zero
        for rank in range(found.k):
            total = _added(total, packet, neighbour(found.ranks[row], rank), grids)
        for number in range(_SUMS):
            store(sums[row], LANES * number, total[number])


@inlined
def _grids(squared_radius: Lanes) -> tuple[Lanes, Lanes]:
    """Adding and removing these rounds lengths, and their products, so that 30 sum exactly."""
    rounded = convert(convert(squared_radius, np.float32), np.float64)
    square = where((rounded >= _TINY) & (rounded <= _HUGE), rounded, squared_radius)
    return 64 * sqrt(square), 64 * square


@inlined
def _added(total: Sums, packet: Packet, point: Packet, grids: tuple[Lanes, Lanes]) -> Sums:
    x, y, z = point[0] - packet[0], point[1] - packet[1], point[2] - packet[2]
    length, square = grids
    return (
        total[0] + (x + length - length),
        total[1] + (y + length - length),
        total[2] + (z + length - length),
        total[3] + (x * x + square - square),
        total[4] + (y * y + square - square),
        total[5] + (z * z + square - square),
        total[6] + (x * y + square - square),
        total[7] + (x * z + square - square),
        total[8] + (y * z + square - square),
    )


@kernel
def _fit_normals(sums: Array, k: int, normals: Array) -> None:
    for row in range(len(sums)):
        for lane in range(LANES):
            s, normal = sums[row, :, lane], normals[row, :, lane]
            linear, products = (s[0], s[1], s[2]), (s[3], s[4], s[5], s[6], s[7], s[8])
            normal[0], normal[1], normal[2] = normal_of_sums(linear, products, k)
