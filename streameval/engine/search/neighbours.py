"""The neighbours that a search holds for each query, exactly, and what belongs to them.

Of points that are equally far, the one with the lowest x, then y, then z is nearer, so that the
order of the input decides nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
    load,
    maximum,
    repeat,
    store,
    where,
)
from streameval.engine.runtime.spool import aligned
from streameval.engine.search.leaves import Packet, leaf_point, leaf_points
from streameval.engine.search.ordering import MOST_ROWS
from streameval.engine.search.shortlist import Shortlist
from streameval.engine.search.tree import Tree
from streameval.engine.search.walk import squared_distances

# A rank is four vectors: x, y, z, and the place, which tells the tile and where x is in its tree.
_PLACE, _FIELDS = 3, 4
_RANK = _FIELDS * LANES
_TILE_PLACES = 3 * MOST_ROWS


class Neighbours(NamedTuple):
    """Of the leaves of `queries` from `first` on, also of the lanes that fill the last.

    A query's are in no order. One that was not found is infinite.
    """

    queries: Tree
    first: int
    k: int
    ranks: Array  # a row for each leaf
    bounds: Array  # squared: the distance to the furthest, or the bound given if that is less
    are_filled: Array  # whether a leaf's ranks hold anything yet
    squares: Array  # room for one leaf's squared distances, a vector for each rank
    last: Array  # and for its furthest neighbours

    @classmethod
    def empty(cls, queries: Tree, first: int, k: int, bounds: Array) -> "Neighbours":
        leaves = len(bounds) // LANES
        ranks, room = aligned((leaves, k * _RANK), float), (np.empty(LANES * n) for n in (k, 3))
        return cls(queries, first, k, ranks, bounds, np.zeros(leaves, bool), *room)

    def points(self) -> Array:
        """(n, k, 3), nearest first."""
        return self._sorted(slice(_PLACE))

    def places(self) -> Array:
        """(n, k), nearest first, for `rows_at`."""
        return self._sorted(_PLACE)

    def _sorted(self, field: int | slice) -> Array:
        if self.k > 1:
            _sort(self)
        fields = self.ranks.reshape(-1, self.k, _FIELDS, LANES)[:, :, field]
        by_query = np.moveaxis(fields, -1, 1).reshape(len(self.bounds), *fields.shape[1:-1])
        return by_query[: self.queries.size - LANES * self.first]


def rows_at(places: Array, table: Callable[[int], Array], width: int) -> Array:
    """`table` gives a tile's rows, in the order of its tree. An infinite place gets NaN."""
    flat = np.ascontiguousarray(places).reshape(-1)
    rows, following = np.full((len(flat), width), np.nan), flat.min()
    while following < np.inf:
        number = int(following) // _TILE_PLACES
        following = _take(table(number), float(number * _TILE_PLACES), flat, rows)
    return rows.reshape(*places.shape, width)


@kernel
def _take(table: Array, first: float, places: Array, rows: Array) -> float:
    """Copy the rows that lie in the tile from the place `first`. Returns the next place beyond."""
    following = np.inf
    for row in range(len(places)):
        if places[row] >= first + _TILE_PLACES:
            following = min(following, places[row])
        elif places[row] >= first:
            leaf, lane = divmod(int(places[row] - first), 3 * LANES)
            source, target = table[np.uint64(LANES * leaf + lane)], rows[row]
            for column in range(len(source)):
                target[column] = source[column]
    return following


@inlined
def neighbour(ranks: Array, rank: int) -> Packet:
    """From one leaf's row of `Neighbours.ranks`."""
    at = _RANK * rank
    return load(ranks, at), load(ranks, at + LANES), load(ranks, at + 2 * LANES)


@inlined
def settle(found: Neighbours, row: int, tile: int, points: Array, shortlist: Shortlist) -> Lanes:
    """The points that were dealt fill a leaf's ranks, and then displace the furthest.

    Returns the squared distance to the furthest that is left.
    """
    taken = 0
    if not found.are_filled[row]:
        for turn in range(found.k):
            _fill(found.ranks[row], turn, tile, points, shortlist)
        found.are_filled[row], taken = True, found.k
    _measure(found, row)
    pending = bits(load(shortlist.lengths, 0) > taken)
    while pending:
        lane, pending = first_lane(pending), pending & (pending - 1)
        starts = shortlist.turns[LANES * taken + lane : LANES * shortlist.lengths[lane] : LANES]
        _displace(found, row, lane, tile, points, starts)
    furthest = repeat(0.0)
    for rank in range(found.k):
        furthest = maximum(load(found.squares, LANES * rank), furthest)
    return furthest


@inlined
def last_neighbours(found: Neighbours, row: int) -> Packet:
    """The furthest, of a leaf whose ranks are filled."""
    _measure(found, row)
    for lane in range(LANES):
        standing = _standing(found, row, lane, _furthest(found, row, lane, found.k))
        for axis in range(3):
            found.last[LANES * axis + lane] = standing[1 + axis]
    return leaf_points(found.last, 0)


@inlined
def copy_row(found: Neighbours, source: int, target: int) -> None:
    for at in range(0, found.k * _RANK, LANES):
        store(found.ranks[target], at, load(found.ranks[source], at))
    store(found.bounds, LANES * target, load(found.bounds, LANES * source))
    found.are_filled[target] = found.are_filled[source]


@inlined
def _fill(ranks: Array, turn: int, tile: int, points: Array, shortlist: Shortlist) -> None:
    """One rank, with each query's point of that turn."""
    rank, starts = ranks[np.uint64(_RANK * turn) :], shortlist.turns[np.uint64(LANES * turn) :]
    is_missing = load(shortlist.lengths, 0) <= turn
    if bits(is_missing):
        store(starts, 0, where(is_missing, 0, load(starts, 0)))
    for lane in range(LANES):
        x, y, z = leaf_point(points[starts[lane] :], 0, 0)
        rank[lane], rank[LANES + lane], rank[2 * LANES + lane] = x, y, z
    within_tile = convert(convert(load(starts, 0), np.int32), np.float64)
    store(rank, LANES * _PLACE, within_tile + tile * _TILE_PLACES)
    if bits(is_missing):
        for at in range(0, _RANK, LANES):
            store(rank, at, where(is_missing, np.inf, load(rank, at)))


@inlined
def _measure(found: Neighbours, row: int) -> None:
    packet = leaf_points(found.queries.points, found.first + row)
    for rank in range(found.k):
        squares = squared_distances(packet, neighbour(found.ranks[row], rank))
        store(found.squares, LANES * rank, squares)


@inlined
def _displace(
    found: Neighbours, row: int, lane: int, tile: int, points: Array, starts: Array
) -> None:
    query, ranks = leaf_point(found.queries.points, found.first + row, lane), found.ranks[row]
    furthest = -1
    for start in starts:
        x, y, z = leaf_point(points[start:], 0, 0)
        square = squared_distances(query, (x, y, z))
        furthest = _furthest(found, row, lane, found.k) if furthest < 0 else furthest
        if (square, x, y, z) < _standing(found, row, lane, furthest):
            at, found.squares[LANES * furthest + lane] = _RANK * furthest + lane, square
            ranks[at], ranks[at + LANES], ranks[at + 2 * LANES] = x, y, z
            ranks[at + LANES * _PLACE], furthest = tile * _TILE_PLACES + int(start), -1


@inlined
def _furthest(found: Neighbours, row: int, lane: int, count: int) -> int:
    """Which of one query's first so many ranks that is."""
    most, furthest = 0.0, -1
    for rank in range(count):
        most = max(found.squares[np.uint64(LANES * rank + lane)], most)
    for rank in range(count):
        if found.squares[np.uint64(LANES * rank + lane)] == most and (
            furthest < 0
            or _standing(found, row, lane, furthest) < _standing(found, row, lane, rank)
        ):
            furthest = rank
    return furthest


@inlined
def _standing(found: Neighbours, row: int, lane: int, rank: int) -> tuple[Any, Any, Any, Any]:
    x, y, z = leaf_point(found.ranks[row][np.uint64(_RANK * rank) :], 0, lane)
    return found.squares[np.uint64(LANES * rank + lane)], x, y, z


@kernel
def _sort(found: Neighbours) -> None:
    """Each pass takes the furthest of those that are left to the end."""
    for row in range(len(found.ranks)):
        _measure(found, row)
        ranks = found.ranks[row]
        for lane in range(LANES):
            for last in range(found.k - 1, 0, -1):
                rank = _furthest(found, row, lane, last + 1)
                found.squares[LANES * rank + lane] = found.squares[LANES * last + lane]
                for at in range(lane, _RANK, LANES):
                    a, b = _RANK * rank + at, _RANK * last + at
                    ranks[a], ranks[b] = ranks[b], ranks[a]
