"""The k nearest points of a float64 forest, for each point of a tree.

A packet walks a tree to a shortlist, in float32, and only then are its neighbours settled.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    convert,
    first_lane,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    store,
)
from streameval.engine.runtime.workers import stop_if_cancelled
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import Box, Packet, leaf_count, leaf_points, padded
from streameval.engine.search.neighbours import (
    Neighbours,
    copy_row,
    last_neighbours,
    rows_at,
    settle,
)
from streameval.engine.search.shortlist import (
    LONG_LIST,
    STEP,
    Rounded,
    Shortlist,
    asking,
    deal,
    leaves_of,
    leaves_within,
    limit_for,
    offer,
    round_node,
    shorten,
)
from streameval.engine.search.tree import DEPTH, Tree, child, repeats
from streameval.engine.search.walk import (
    SPARE_VISITS,
    USUAL_VISITS,
    Search,
    Walk,
    bound_beyond,
    closest_leaf,
    gap_and_facing,
    into,
    may_improve,
    next_child,
    next_leaf,
    walk_from,
)
from streameval.engine.storage.sources import spans

_RANKS_AT_ONCE = _ROWS_AT_ONCE = 1 << 13
_CROWD = 512  # visits that measuring a long list counts as


def nearest_points(queries: Tree, forest: Forest, max_distance: float = np.inf) -> Array:
    """(n, 3) in the order of `queries.rows()`; infinite where none is within `max_distance`."""
    bound = bound_beyond(max_distance)
    found = nearest_within(queries, forest, np.full(padded(queries.size), bound))
    points, squares = found.points()[:, 0], found.bounds[: queries.size]
    if max_distance < np.inf:
        points[(squares >= bound) | (np.sqrt(squares) > max_distance)] = np.inf
    return points


def nearest_rows(queries: Tree, forest: Forest, k: int = 1) -> Iterator[tuple[slice, Array]]:
    """Batch by batch: some queries, and (n, k, width) rows of a labelled forest, nearest first."""
    for found in k_nearest(queries, forest, k):
        first, places = LANES * found.first, found.places()
        for start, stop in spans(len(places), _ROWS_AT_ONCE // k):
            rows = rows_at(places[start:stop], forest.labelled_rows, forest.width)
            yield slice(first + start, first + stop), rows


def k_nearest(
    queries: Tree, forest: Forest, k: int, own: int | None = None
) -> Iterator[Neighbours]:
    """Batch by batch. `own` is the tile that `queries` is."""
    step = LANES * max(_RANKS_AT_ONCE // (k * LANES), 1)  # whole groups
    for first, stop in spans(leaf_count(queries.size), step):
        bounds = np.full(LANES * (stop - first), np.inf)
        yield _searched(Neighbours.empty(queries, first, k, bounds), forest, own)


def nearest_within(queries: Tree, forest: Forest, bounds: Array) -> Neighbours:
    """One for each lane. `bounds` are squared and exclusive, and are lowered to the neighbours.

    Where a bound stays as it was, the neighbour means nothing.
    """
    return _searched(Neighbours.empty(queries, 0, 1, bounds), forest, None)


class _Tile(NamedTuple):
    tree: Tree
    rounded: Rounded
    number: int
    is_own: bool


def _searched(found: Neighbours, forest: Forest, own: int | None) -> Neighbours:
    queries, shortlist, is_long = found.queries, Shortlist.empty(), False
    reaches = np.maximum.reduceat(found.bounds, np.arange(0, len(found.bounds), LANES**2))
    box = queries.box_of_groups(found.first // LANES, len(reaches))
    tiles = sorted(zip(*forest.nearest_first(box), strict=True), key=lambda tile: tile[0] != own)
    origin = queries.points.reshape(-1, 3, LANES)[found.first + len(found.ranks) // 2, :, 0].copy()
    # Points first meet the tiles that they lie in: that shortens the other searches.
    for inside in (True, False):
        for number, gap in tiles:
            if gap > (reach := reaches.max()) or not reach or (inside and gap > 0):
                break
            tree, group = forest.tree(number), 0
            tile = _Tile(tree, Rounded.of(tree, origin), number, number == own)
            while group < len(reaches):
                stop_if_cancelled()
                discs = forest.discs(number) if is_long else None
                group = _search_tree(found, group, tile, discs, inside, shortlist, reaches)
                is_long |= group < len(reaches)
    found.ranks[~found.are_filled] = np.inf
    return found


@kernel
def _search_tree(
    found: Neighbours,
    start: int,
    tile: _Tile,
    discs: Array | None,
    inside: bool,
    shortlist: Shortlist,
    reaches: Array,
) -> int:
    """`reaches` has the largest bound of each group of 256 queries.

    Returns the group to go on with, once it has visited more leaves than is usual.
    """
    queries, allowance = found.queries, SPARE_VISITS
    for group in range(start, len(reaches)):
        box = _box_of(found, group)
        gap, is_inside = gap_and_facing(box, tile.tree, None)
        if gap > reaches[group] or is_inside != inside:
            continue
        # A leaf of copies takes over from the one before, if both meet the tiles in one order.
        follows, furthest, hint = group > 0 and box == _box_of(found, group - 1), repeat(0.0), -1
        for row in range(LANES * group, min(LANES * (group + 1), len(found.ranks))):
            if follows and repeats(queries, found.first + row, found.first + row - 1):
                copy_row(found, row - 1, row)
            else:
                hint, visits = _search_packet(found, row, tile, discs, hint, shortlist)
                allowance += USUAL_VISITS - visits
            furthest, follows = maximum(furthest, load(found.bounds, LANES * row)), True
        reaches[group] = largest(furthest)
        if allowance < 0:
            return group + 1
    return len(reaches)


@inlined
def _box_of(found: Neighbours, group: int) -> Box:
    return child(found.queries.nodes, found.queries.levels[1], found.first // LANES + group)


@inlined
def _search_packet(
    found: Neighbours, row: int, tile: _Tile, discs: Array | None, hint: int, shortlist: Shortlist
) -> tuple[int, int]:
    """Search outwards from the leaf `hint`. Returns the next hint, and the leaves visited."""
    tree, rounded, k, number = tile.tree, tile.rounded, found.k, found.first + row
    bound, nowhere = load(found.bounds, LANES * row), repeat(np.inf)
    search, last = _search_for(found.queries, number, bound), (nowhere, nowhere, nowhere)
    if discs is not None and found.are_filled[row]:
        last = last_neighbours(found, row)
    if not may_improve(tree, discs, DEPTH, 0, search, last):
        return hint, 0
    hint = number if tile.is_own else closest_leaf(tree, search.box) if hint < 0 else hint
    walk = walk_from(hint >> 4, 1) if discs is None else walk_from(hint, 0)
    node, leaves = first_node, first_leaves = hint >> 4, _leaves_around(tree, hint, k)
    queries, listed, due, visits = asking(search.packet, rounded), 0, k + 1, 0
    limit = limit_for(queries, bound)
    round_node(tree, node, rounded)
    while node >= 0:
        while leaves:
            leaf, leaves, before = LANES * node + first_lane(leaves), leaves & (leaves - 1), listed
            limit, listed = offer(queries, k, limit, tree, leaf, rounded, listed, shortlist)
            hint, visits = leaf if listed > before else hint, visits + 1
        search = _search_for(found.queries, number, minimum(convert(limit, np.float64), bound))
        node, leaves, walk = _next_leaves(tree, discs, walk, search, last, visits > _CROWD)
        if node < 0 or listed >= due:
            limit, listed = shorten(queries, k, limit, listed, shortlist, node < 0)
            # Rough distances cannot thin out copies, or points that are all about equally far.
            if listed > (LONG_LIST if discs is None and node >= 0 else 0):
                deal(limit, listed, shortlist)
                bound = minimum(settle(found, row, tile.number, tree.points, shortlist), bound)
                limit, listed = minimum(limit_for(queries, bound), limit), 0
                if node >= 0:
                    last = last_neighbours(found, row)
                    visits += _CROWD if discs is None else 0
            due = listed + STEP
        if node >= 0:
            round_node(tree, node, rounded)
            if discs is None:
                leaves = leaves_within(queries, limit, tree, node, rounded)
            leaves &= ~first_leaves if node == first_node else leaves
    store(found.bounds, LANES * row, bound)
    return hint, visits


@inlined
def _search_for(queries: Tree, leaf: int, bound: Lanes) -> Search:
    reach = largest(bound) * (1 + 1e-15) + 1e-300  # a box at the bound itself may hold a tie
    return Search(leaf_points(queries.points, leaf), child(queries.nodes, 0, leaf), bound, reach)


@inlined
def _leaves_around(tree: Tree, leaf: int, k: int) -> int:
    """A mask of its node's. They give a first limit, whatever order the walk then takes."""
    count = min(k // 12 * 2 + 1, LANES)
    first = min(max((leaf & 15) - count // 2, 0), LANES - count)
    return (1 << count) - 1 << first & leaves_of(tree, leaf >> 4)


@inlined
def _next_leaves(
    tree: Tree, discs: Array | None, walk: Walk, search: Search, last: Packet, is_crowded: bool
) -> tuple[int, int, Walk]:
    """A node, or -1 at the end. With discs, each leaf is judged exactly and given as a mask.

    Copies are all as near as the `last` neighbour, so only its coordinates rule them out.
    """
    if discs is not None:
        leaf, walk = next_leaf(tree, discs, walk, search, last)
        return leaf >> 4, 1 << (leaf & 15), walk
    while True:
        level, number, walk = next_child(tree, None, walk, search)
        if number >= 0 and is_crowded and not may_improve(tree, None, level, number, search, last):
            continue
        if number < 0 or level == 1:
            return number, 0, walk
        walk = into(tree, None, walk, number, search)
