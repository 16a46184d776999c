"""How far each point of a tree is from the nearest point, or face, of a forest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    first_lane,
    largest,
    load,
    maximum,
    minimum,
    repeat,
    smallest,
    store,
)
from streameval.engine.runtime.workers import stop_if_cancelled
from streameval.engine.search.forest import Forest
from streameval.engine.search.leaves import Box, grown, leaf_point, leaf_points, padded
from streameval.engine.search.tree import DEPTH, Tree, child, repeats
from streameval.engine.search.walk import (
    SPARE_VISITS,
    USUAL_VISITS,
    Search,
    bound_beyond,
    closest_leaf,
    gap_and_facing,
    gaps_from_points,
    may_improve,
    next_leaf,
    try_points,
    walk_from,
)
from streameval.geometry.triangles import FlatTriangles, Vectors, inner, laid_flat, offsets_from


def nearest_distances(
    queries: Tree, forest: Forest, max_distance: float = np.inf, asking: Array | None = None
) -> Array:
    """Infinite where nothing is within `max_distance`, which shortens the search.

    Points outside the mask `asking` cost no search, and get NaN. Copies must agree in it.
    """
    return distances_to_forests(queries, [forest], max_distance, asking)


def distances_to_forests(
    queries: Tree, forests: Sequence[Forest], max_distance: float, asking: Array | None
) -> Array:
    """The same, for the nearest of several. Each search starts from what those before found."""
    reach, dtype = bound_beyond(max_distance), queries.points.dtype
    bounds = np.full(padded(queries.size), reach, dtype)
    if asking is not None:
        bounds[~np.pad(asking, (0, len(bounds) - len(asking)), "edge")] = 0
    reaches = np.full(-(-queries.size // LANES**2), reach, dtype)
    for forest in forests:
        if not _sweep(queries, forest, False, bounds, reaches):
            _sweep(queries, forest, True, bounds, reaches)
    squared = bounds[: queries.size]
    distances = np.sqrt(squared)
    if max_distance < np.inf:
        distances[(squared >= reach) | (distances > max_distance)] = np.inf
    if asking is not None:
        distances[~asking] = np.nan
    return distances


def _sweep(queries: Tree, forest: Forest, with_discs: bool, bounds: Array, reaches: Array) -> bool:
    """Search all tiles that matter. A search by boxes gives up if it proves to be long."""
    reach = reaches.max()
    tiles = forest.nearest_first(queries.box, reach)
    # Points first meet the tile that they lie in or over: that shortens the other searches.
    for facing in (True, False):
        for number, gap in zip(*tiles, strict=True):
            if gap >= reach or (facing and gap > 0 and not with_discs):
                break
            tree, discs = forest.tree(number), forest.discs(number) if with_discs else None
            corners = tree.points.reshape(3, -1) if tree.corners == 3 else None
            group = 0
            while group < len(reaches):
                stop_if_cancelled()
                group = _search_tree(queries, group, tree, corners, discs, facing, bounds, reaches)
                if group < len(reaches) and not with_discs:
                    return False
            reach = reaches.max()
    return True


@kernel
def _search_tree(
    queries: Tree,
    first: int,
    tree: Tree,
    corners: Array | None,
    discs: Array | None,
    facing: bool,
    bounds: Array,
    reaches: Array,
) -> int:
    """Lower `bounds`, and `reaches`, their maxima over groups of 256 points, from group `first` on.

    A tree of triangles comes with `corners`: its points, with a row for each corner.
    Returns the group to go on with, once it has visited more leaves than is usual.
    """
    hint, follows, allowance = -1, False, SPARE_VISITS
    for group in range(first, len(reaches)):
        gap, is_facing = gap_and_facing(child(queries.nodes, queries.levels[1], group), tree, discs)
        if gap < reaches[group] and is_facing == facing:
            reaches[group], hint, visits = _search_group(
                queries, group, tree, corners, discs, hint, follows, bounds
            )
            follows, allowance = True, allowance + LANES * USUAL_VISITS - visits
            if allowance < 0:
                return group + 1
            if discs is None:
                hint = -1
        else:
            hint, follows = -1, False
    return len(reaches)


@inlined
def _search_group(
    queries: Tree,
    group: int,
    tree: Tree,
    corners: Array | None,
    discs: Array | None,
    hint: int,
    follows: bool,
    bounds: Array,
) -> tuple[Any, int, int]:
    """Returns the group's largest bound, the next hint, and the number of leaves visited.

    Copies take the bound of the leaf before; the first only if it `follows` a searched group.
    """
    furthest, visits = repeat(bounds.dtype.type(0)), 0
    for leaf in range(LANES * group, min(LANES * (group + 1), len(bounds) // LANES)):
        bound, box = load(bounds, LANES * leaf), child(queries.nodes, 0, leaf)
        if leaf and repeats(queries, leaf, leaf - 1) and (leaf > LANES * group or follows):
            bound = minimum(bound, load(bounds, LANES * (leaf - 1)))
            store(bounds, LANES * leaf, bound)
        else:
            packet = leaf_points(queries.points, leaf)
            if may_improve(tree, discs, DEPTH, 0, Search(packet, box, bound, np.inf), None):
                hint = closest_leaf(tree, box) if hint < 0 else hint
                bound, hint, visited = _search_packet(
                    queries, leaf, tree, corners, discs, hint, bounds
                )
                store(bounds, LANES * leaf, bound)
                visits += visited
        furthest = maximum(furthest, bound)
    return largest(furthest), hint, visits


@inlined
def _search_packet(
    queries: Tree,
    number: int,
    tree: Tree,
    corners: Array | None,
    discs: Array | None,
    hint: int,
    bounds: Array,
) -> tuple[Lanes, int, int]:
    """Search outwards from the leaf `hint`, which becomes the last leaf that helped."""
    packet, box = leaf_points(queries.points, number), child(queries.nodes, 0, number)
    bound = load(bounds, LANES * number)
    walk, reach, visits = walk_from(hint), largest(bound), 0
    while reach > 0:
        search = Search(packet, box, bound, reach)
        leaf, walk = next_leaf(tree, discs, walk, search, None)
        if leaf < 0:
            break
        if corners is None:
            within = bits(gaps_from_points(leaf_points(tree.points, leaf), box) < reach)
            nearest = try_points(packet, bound, tree, leaf, within)
        else:
            nearest = try_faces(queries, number, search, tree, corners, leaf, bounds)
        visits += 1
        if bits(nearest < bound):
            bound, hint = nearest, leaf
            reach = largest(bound)
    return bound, hint, visits


@inlined
def try_faces(
    queries: Tree, packet: int, search: Search, tree: Tree, corners: Array, leaf: int, bounds: Array
) -> Lanes:
    """Lower and return the `bounds` of the leaf `packet` of `queries`."""
    triangles, boxes = leaf_faces(corners, leaf)
    pending = hopeful_lanes(search, tree, leaf)
    while pending:
        lane, pending = first_lane(pending), pending & (pending - 1)
        squared, _ = to_faces(triangles, boxes, leaf_point(queries.points, packet, lane))
        slot = np.uint64(LANES * packet + lane)
        bounds[slot] = min(bounds[slot], smallest(squared))
    return load(bounds, LANES * packet)


@inlined
def leaf_faces(corners: Array, leaf: int) -> tuple[FlatTriangles, Box]:
    """`corners` is a tree's points, with a row for each corner."""
    a, b = leaf_points(corners[0], leaf), leaf_points(corners[1], leaf)
    c = leaf_points(corners[2], leaf)
    boxes = grown((a[0], a[1], a[2], a[0], a[1], a[2]), b[0], b[1], b[2])
    return laid_flat(a, b, c), grown(boxes, c[0], c[1], c[2])


@inlined
def hopeful_lanes(search: Search, tree: Tree, leaf: int) -> int:
    return bits(gaps_from_points(search.packet, child(tree.nodes, 0, leaf)) < search.bound)


@inlined
def to_faces(
    triangles: FlatTriangles, boxes: Box, point: tuple[Any, Any, Any]
) -> tuple[Lanes, Vectors]:
    """A point's squared distances to the triangles, and its offsets from them.

    Rounding could put a face nearer than its own box, and then which faces share a leaf would
    decide whether it is found. So none counts as nearer than that.
    """
    offsets = offsets_from(triangles, point)
    return maximum(inner(offsets, offsets), gaps_from_points(point, boxes)), offsets
