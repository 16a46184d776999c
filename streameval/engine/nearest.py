"""How far each point of a tree is from the nearest point of a forest.

An exact search lowers a point's bound to each better distance. A search for classes lowers it
further, to the next smaller tolerance, which prunes far more.
"""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.forest import Forest
from streameval.engine.leaves import Box, leaf_point, leaf_points, padded
from streameval.engine.tree import Tree, child
from streameval.engine.walk import (
    Packet,
    closest_leaf,
    gaps,
    may_improve,
    next_leaf,
    squared_distances,
    walk_from,
    whole_box,
)
from streameval.jit import inlined, kernel
from streameval.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    smallest,
    store,
    where,
)


def nearest_distances(queries: Tree, forest: Forest) -> Array:
    return np.sqrt(_search(queries, forest, np.empty(0, forest.dtype))[: queries.size])


def nearest_classes(queries: Tree, forest: Forest, squared_tolerances: Array) -> Array:
    """For each lane of each leaf, the first tolerance within which there is a neighbour."""
    limits = np.nextafter(squared_tolerances, np.float32(np.inf))  # bounds are exclusive
    bounds = _search(queries, forest, limits)
    classes = np.empty(len(bounds), np.uint8)
    _classify(bounds, limits, classes)
    return classes


def _search(queries: Tree, forest: Forest, limits: Array) -> Array:
    reach = limits[-1] if len(limits) else np.inf
    bounds = np.full(padded(queries.size), reach, forest.dtype)
    reaches = np.full(-(-queries.size // LANES**2), reach, forest.dtype)
    tiles = forest.nearest_first(queries.box)
    # Points first meet the tile that they lie in, which spares them long searches in the others.
    for touching in (True, False):
        for number, gap in zip(*tiles, strict=True):
            if gap >= reach or (touching and gap > 0):
                break
            reach = _search_tree(queries, forest.tree(number), touching, limits, bounds, reaches)
    return bounds


@kernel
def _search_tree(
    queries: Tree, tree: Tree, touching: bool, limits: Array, bounds: Array, reaches: Array
) -> Any:
    """Lower `bounds`, and `reaches`, their maxima over 256 points. Returns the overall maximum."""
    whole, hint, reach = whole_box(tree), -1, bounds.dtype.type(0)
    for group in range(len(reaches)):
        gap = smallest(gaps(_in_lanes(child(queries.nodes, queries.levels[1], group)), whole))
        if gap < reaches[group] and (gap == 0) == touching:
            furthest = repeat(bounds.dtype.type(0))
            for leaf in range(LANES * group, min(LANES * (group + 1), len(bounds) // LANES)):
                packet, bound = leaf_points(queries.points, leaf), load(bounds, LANES * leaf)
                if may_improve(packet, whole, bound):
                    box = child(queries.nodes, 0, leaf)
                    hint = closest_leaf(tree, box) if hint < 0 else hint
                    bound, hint = _search_packet(tree, packet, box, bound, hint, limits)
                    store(bounds, LANES * leaf, bound)
                furthest = maximum(furthest, bound)
            reaches[group] = largest(furthest)
            hint = -1 if len(limits) == 0 else hint
        else:
            hint = -1
        reach = max(reach, reaches[group])
    return reach


@inlined
def _search_packet(
    tree: Tree, packet: Packet, box: Box, bound: Lanes, hint: int, limits: Array
) -> tuple[Lanes, int]:
    """Search outwards from the leaf `hint`; return the new bounds and the last leaf that helped."""
    walk, reach = walk_from(hint), largest(bound)
    while reach > 0:
        leaf, walk = next_leaf(tree, walk, packet, box, bound, reach)
        if leaf < 0:
            break
        nearest = bound
        for lane in range(LANES):
            point = leaf_point(tree.points, leaf, lane)
            nearest = minimum(squared_distances(packet, point), nearest)
        if bits(nearest < bound):
            bound, hint = _snapped(nearest, limits), leaf
            reach = largest(bound)
    return bound, hint


@inlined
def _snapped(bound: Lanes, limits: Array) -> Lanes:
    """Down to the largest limit that a bound reaches, or to zero; unchanged without limits."""
    snapped = repeat(limits.dtype.type(0)) if len(limits) else bound
    for position in range(len(limits)):
        snapped = where(bound >= limits[position], limits[position], snapped)
    return snapped


@inlined
def _in_lanes(box: Box) -> Box:
    a, b, c, d, e, f = box
    return repeat(a), repeat(b), repeat(c), repeat(d), repeat(e), repeat(f)


@kernel
def _classify(bounds: Array, limits: Array, classes: Array) -> None:
    for start in range(0, len(bounds), LANES):
        bound, missed = load(bounds, start), repeat(np.uint8(0))
        for position in range(len(limits)):
            missed = missed + convert(bound >= limits[position], np.uint8)
        store(classes, start, missed)
