"""Points sixteen to a leaf: 16 x, then 16 y, then 16 z. The last point fills the last leaf."""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import LANES, Lanes, largest, load, maximum, minimum, smallest

Box = tuple[Any, Any, Any, Any, Any, Any]  # lowest x, y, z and highest x, y, z: numbers or lanes
Packet = tuple[Lanes, Lanes, Lanes]  # sixteen points


@inlined
def leaf_count(points: int) -> int:
    return (points + LANES - 1) // LANES


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@kernel
def pack(rows: Array, order: Array, points: Array) -> None:
    last = len(order) - 1
    for leaf in range(leaf_count(len(order))):
        for lane in range(LANES):
            slot, at = LANES * leaf + lane, 3 * LANES * leaf + lane
            row = order[np.uint64(min(slot, last))]
            x, y, z = rows[row, 0], rows[row, 1], rows[row, 2]
            points[np.uint64(at)], points[np.uint64(at + LANES)] = x, y
            points[np.uint64(at + 2 * LANES)] = z


@inlined
def leaf_points(points: Array, leaf: int) -> tuple[Lanes, Lanes, Lanes]:
    at = 3 * LANES * leaf
    return load(points, at), load(points, at + LANES), load(points, at + 2 * LANES)


@inlined
def leaf_point(points: Array, leaf: int, lane: int) -> tuple[Any, Any, Any]:
    at = 3 * LANES * leaf + lane
    x, y, z = np.uint64(at), np.uint64(at + LANES), np.uint64(at + 2 * LANES)
    return points[x], points[y], points[z]


@inlined
def grown(box: Box, x: Lanes, y: Lanes, z: Lanes) -> Box:
    a, b, c, d, e, f = box
    return minimum(a, x), minimum(b, y), minimum(c, z), maximum(d, x), maximum(e, y), maximum(f, z)


@inlined
def enclosing(box: Box) -> Box:
    """One box around those of all lanes."""
    a, b, c, d, e, f = box
    return smallest(a), smallest(b), smallest(c), largest(d), largest(e), largest(f)


@inlined
def vector_start(first: int, count: int) -> int:
    """For going through sixteen rows or more without padding: the last vector overlaps."""
    return min(first, count - LANES)
