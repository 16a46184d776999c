"""How far each point of a tree is from the nearest point of a forest.

Every query point has a bound: a squared distance that a neighbour must beat to matter. An exact
search lowers it to each better distance. A search for classes lowers it further, to the next
smaller tolerance, which prunes far more.
"""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.forest import Forest
from streameval.engine.leaves import Box, leaf_point, leaf_points, padded
from streameval.engine.tree import DEPTH, Tree, child, children
from streameval.jit import inlined, kernel
from streameval.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    smallest,
    store,
    where,
)

_ALL_LANES = (1 << LANES) - 1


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
    numbers, gaps = forest.nearest_first(queries.box)
    # Points first meet the tile that they lie in, which spares them long searches in the others.
    for touching in (True, False):
        for number, gap in zip(numbers, gaps, strict=True):
            if gap >= reach or (touching and gap > 0):
                break
            reach = _search_tree(queries, forest.tree(number), touching, limits, bounds, reaches)
    return bounds


@kernel
def _search_tree(
    queries: Tree, tree: Tree, touching: bool, limits: Array, bounds: Array, reaches: Array
) -> Any:
    """Lower `bounds`, and `reaches`, their maxima over 256 points. Returns the overall maximum."""
    _, points, nodes, levels = queries
    whole = child(tree.nodes, tree.levels[DEPTH], 0)
    hint, reach = -1, bounds.dtype.type(0)
    for group in range(len(reaches)):
        gap = smallest(_gaps(_in_lanes(child(nodes, levels[1], group)), whole))
        if gap < reaches[group] and (gap == 0) == touching:
            furthest = repeat(bounds.dtype.type(0))
            for leaf in range(LANES * group, min(LANES * (group + 1), len(bounds) // LANES)):
                x, y, z = leaf_points(points, leaf)
                bound = load(bounds, LANES * leaf)
                if bits(_gaps((x, y, z, x, y, z), whole) < bound):
                    box = child(nodes, 0, leaf)
                    hint = _closest_leaf(tree, box) if hint < 0 else hint
                    bound, hint = _search_packet(tree, (x, y, z), box, bound, hint, limits)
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
    tree: Tree, packet: Any, box: Box, bound: Lanes, hint: int, limits: Array
) -> tuple[Lanes, int]:
    """Search outwards from the leaf `hint`; return the new bounds and the last leaf that helped.

    `pending` is a stack of 16-bit masks: the children still to visit on each open level.
    """
    _, points, nodes, levels = tree
    x, y, z = packet
    level, ceiling, node, pending = 0, -1, hint >> 4, 1 << (hint & 15)
    skipped, reach = hint & 15, largest(bound)
    while reach > 0:
        if pending & _ALL_LANES:
            number = LANES * node + first_lane(pending)
            pending &= pending - 1
            if not bits(_gaps((x, y, z, x, y, z), child(nodes, levels[level], number)) < bound):
                continue
            if level:
                level, node = level - 1, number
                near = _gaps(children(nodes, levels[level] + node), box) < reach
                pending = pending << LANES | bits(near)
                continue
            nearest = _nearest_in_leaf(points, number, x, y, z)
            if bits(nearest < bound):
                bound, hint = _snapped(minimum(nearest, bound), limits), number
                reach = largest(bound)
        elif level < ceiling:
            level, node, pending = level + 1, node >> 4, pending >> LANES
        elif ceiling == DEPTH - 1:
            break
        else:
            if ceiling >= 0:
                level, node, skipped = level + 1, node >> 4, node & 15
            near = _gaps(children(nodes, levels[level] + node), box) < reach
            ceiling, pending = level, bits(near) & ~(1 << skipped)
    return bound, hint


@inlined
def _closest_leaf(tree: Tree, box: Box) -> int:
    """A good first guess: always the child with the smallest gap."""
    node = 0
    for level in range(DEPTH - 1, -1, -1):
        gaps = _gaps(children(tree.nodes, tree.levels[level] + node), box)
        node = LANES * node + first_lane(bits(gaps == smallest(gaps)))
    return node


@inlined
def _nearest_in_leaf(points: Array, leaf: int, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    nearest = repeat(points.dtype.type(np.inf))
    for lane in range(LANES):
        u, v, w = leaf_point(points, leaf, lane)
        nearest = minimum(_squared_length(x - u, y - v, z - w), nearest)
    return nearest


@inlined
def _snapped(bound: Lanes, limits: Array) -> Lanes:
    """Down to the largest limit that a bound reaches, or to zero; unchanged without limits."""
    snapped = repeat(limits.dtype.type(0)) if len(limits) else bound
    for position in range(len(limits)):
        snapped = where(bound >= limits[position], limits[position], snapped)
    return snapped


@inlined
def _gaps(boxes: Box, box: Box) -> Lanes:
    """Squared, and rounded like a distance, so never more than any distance between the two."""
    x = maximum(maximum(boxes[0] - box[3], box[0] - boxes[3]), 0)
    y = maximum(maximum(boxes[1] - box[4], box[1] - boxes[4]), 0)
    z = maximum(maximum(boxes[2] - box[5], box[2] - boxes[5]), 0)
    return _squared_length(x, y, z)


@inlined
def _squared_length(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return (x * x + y * y) + z * z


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
