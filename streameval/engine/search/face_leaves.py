"""Trying a packet of points on one leaf of triangles: each point on all sixteen at once."""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import LANES, Lanes, bits, first_lane, load, maximum, smallest
from streameval.engine.search.leaves import Box, grown, leaf_point, leaf_points
from streameval.engine.search.tree import Tree, child
from streameval.engine.search.walk import Search, gaps
from streameval.geometry.triangles import FlatTriangles, Vectors, inner, laid_flat, offsets_from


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
    x, y, z = search.packet
    return bits(gaps((x, y, z, x, y, z), child(tree.nodes, 0, leaf)) < search.bound)


@inlined
def to_faces(
    triangles: FlatTriangles, boxes: Box, point: tuple[Any, Any, Any]
) -> tuple[Lanes, Vectors]:
    """A point's squared distances to the triangles, and its offsets from them.

    Rounding could put a face nearer than its own box, and then which faces share a leaf would
    decide whether it is found. So none counts as nearer than that.
    """
    offsets, (x, y, z) = offsets_from(triangles, point), point
    return maximum(inner(offsets, offsets), gaps(boxes, (x, y, z, x, y, z))), offsets
