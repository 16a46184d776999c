"""The nearest point of a forest for each point of a tree, given how far away it can be at most.

Unlike `k_nearest`, this leaves ties to the order of the trees, and so needs no branch per point.
"""

from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    bits,
    first_lane,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    store,
    where,
)
from streameval.engine.runtime.workers import stop_if_cancelled
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import leaf_point, leaf_points
from streameval.engine.search.tree import DEPTH, Tree, child
from streameval.engine.search.walk import (
    SPARE_VISITS,
    USUAL_VISITS,
    Search,
    closest_leaf,
    gap_and_facing,
    may_improve,
    next_leaf,
    squared_distances,
    walk_from,
)
from streameval.engine.storage.spool import aligned


class _Found(NamedTuple):
    bounds: Array  # squared, for each lane of each leaf
    partners: Array  # in leaves
    reaches: Array  # the largest bound in each group of 256 points
    slots: Array  # room for one packet's partners' numbers


def nearest_partners(queries: Tree, forest: Forest, bounds: Array) -> Array:
    """The partners, in leaves. `bounds` are squared and exclusive, and are lowered to the partners.

    Where a bound stays as it was, there is no partner, and its coordinates mean nothing.
    """
    reaches = np.maximum.reduceat(bounds, np.arange(0, len(bounds), LANES**2))
    found = _Found(bounds, aligned(queries.points.shape, np.float64), reaches, np.empty(LANES))
    tiles, is_long = forest.nearest_first(queries.box), False
    # Points first meet the tile that they lie in: that shortens the other searches.
    for inside in (True, False):
        for number, gap in zip(*tiles, strict=True):
            if gap >= reaches.max() or (inside and gap > 0):
                break
            tree, group = forest.tree(number), 0
            while group < len(reaches):
                stop_if_cancelled()
                discs = forest.discs(number) if is_long else None
                group = _search_tree(queries, group, tree, discs, inside, found)
                is_long |= group < len(reaches)
    return found.partners


@kernel
def _search_tree(
    queries: Tree, first: int, tree: Tree, discs: Array | None, inside: bool, found: _Found
) -> int:
    """Returns the group to go on with, once it has visited more leaves than is usual."""
    allowance, leaves = SPARE_VISITS, len(found.bounds) // LANES
    for group in range(first, len(found.reaches)):
        gap, is_inside = gap_and_facing(child(queries.nodes, queries.levels[1], group), tree, None)
        if gap >= found.reaches[group] or is_inside != inside:
            continue
        furthest, hint = repeat(0.0), -1
        for leaf in range(LANES * group, min(LANES * (group + 1), leaves)):
            hint, visits = _search_packet(queries, leaf, tree, discs, hint, found)
            allowance += USUAL_VISITS - visits
            furthest = maximum(furthest, load(found.bounds, LANES * leaf))
        found.reaches[group] = largest(furthest)
        if allowance < 0:
            return group + 1
    return len(found.reaches)


@inlined
def _search_packet(
    queries: Tree, number: int, tree: Tree, discs: Array | None, hint: int, found: _Found
) -> tuple[int, int]:
    """Search outwards from the leaf `hint`. Returns the next hint, and the leaves visited."""
    packet, box = leaf_points(queries.points, number), child(queries.nodes, 0, number)
    bound = load(found.bounds, LANES * number)
    if not may_improve(tree, discs, DEPTH, 0, Search(packet, box, bound, np.inf), None):
        return hint, 0
    hint = closest_leaf(tree, box) if hint < 0 else hint
    walk, reach, slots, visits = walk_from(hint), largest(bound), repeat(-1.0), 0
    while True:
        leaf, walk = next_leaf(tree, discs, walk, Search(packet, box, bound, reach), None)
        if leaf < 0:
            break
        nearest, lanes, visits = bound, repeat(0.0), visits + 1
        for lane in range(LANES):
            distances = squared_distances(packet, leaf_point(tree.points, leaf, lane))
            lanes = where(distances < nearest, lane, lanes)
            nearest = minimum(distances, nearest)
        slots = where(nearest < bound, lanes + LANES * leaf, slots)
        bound, reach = nearest, largest(nearest)
    store(found.bounds, LANES * number, bound)
    store(found.slots, 0, slots)
    _copy_partners(tree, bits(slots >= 0), number, found)
    return hint if largest(slots) < 0 else int(largest(slots)) >> 4, visits


@inlined
def _copy_partners(tree: Tree, pending: int, number: int, found: _Found) -> None:
    while pending:
        lane, pending = first_lane(pending), pending & (pending - 1)
        slot = int(found.slots[np.uint64(lane)])
        point = leaf_point(tree.points, slot >> 4, slot & (LANES - 1))
        for axis in range(3):
            found.partners[np.uint64(LANES * (3 * number + axis) + lane)] = point[axis]
