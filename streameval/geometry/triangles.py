"""The nearest point of a triangle, for sixteen triangles at once.

Each triangle is laid flat in a frame of its own. That frame is exact for a triangle whose corners
have moved by a rounding error, so slivers lose no more digits than other faces. Barycentric
formulas, which divide by the area, lose half of them.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import Lanes, maximum, minimum, sqrt, where

Vectors = tuple[Lanes, Lanes, Lanes]
# A height below this share of the base is a few dozen rounding errors, and has no direction.
_FLAT = 1e-14


class FlatTriangles(NamedTuple):
    """In the frame, the corners are (0, 0), (base, 0) and (apex, height), with 0 ≤ apex ≤ base."""

    origin: Vectors
    along: Vectors  # a unit vector; zero if the triangle is a point
    across: Vectors  # a unit vector; zero if the triangle has no area
    base: Lanes
    apex: Lanes
    height: Lanes
    per_left: Lanes  # 1 / the squared length of the edge from (0, 0) to the apex, or 0
    per_right: Lanes  # the same for the edge from (base, 0)


def longest_edge_first(triangles: Array) -> tuple[Array, Array]:
    """(n, 9) triangles, each turned to start with its longest edge, and those edges' lengths.

    The winding stays. The length is NaN where a corner is not finite.
    """
    turned, lengths = np.empty_like(triangles), np.empty(len(triangles))
    _turn(triangles, turned, lengths)
    return turned, lengths


@kernel
def _turn(triangles: Array, turned: Array, lengths: Array) -> None:
    for number in range(len(triangles)):
        corners = triangles[number]
        a = corners[0], corners[1], corners[2]
        b = corners[3], corners[4], corners[5]
        c = corners[6], corners[7], corners[8]
        ab, bc, ca = _squared_distance(a, b), _squared_distance(b, c), _squared_distance(c, a)
        if bc > max(ab, ca):
            a, b, c = b, c, a
        elif ca > ab:
            a, b, c = c, a, b
        for axis in range(3):
            row = turned[number]
            row[axis], row[3 + axis], row[6 + axis] = a[axis], b[axis], c[axis]
        lengths[number] = np.sqrt(max(ab, bc, ca)) if ab + bc + ca < np.inf else np.nan


@inlined
def laid_flat(a: Vectors, b: Vectors, c: Vectors) -> FlatTriangles:
    """The edge from `a` to `b` is the longest."""
    edge, to_apex = _minus(b, a), _minus(c, a)
    base = sqrt(inner(edge, edge))
    along = _scaled(edge, _reciprocal(base))
    apex = inner(to_apex, along)
    upright = _minus(to_apex, _scaled(along, apex))
    # In a sliver, the rounding of that step is a large part of what is left; so take it again.
    upright = _minus(upright, _scaled(along, inner(upright, along)))
    height = sqrt(inner(upright, upright))
    height = where(height > base * _FLAT, height, 0)
    apex = minimum(maximum(apex, 0), base)
    per_left = _reciprocal(apex * apex + height * height)
    per_right = _reciprocal((base - apex) * (base - apex) + height * height)
    across = _scaled(upright, _reciprocal(height))
    return FlatTriangles(a, along, across, base, apex, height, per_left, per_right)


@inlined
def offsets_from(triangles: FlatTriangles, point: tuple[Any, Any, Any]) -> Vectors:
    """From the nearest point of each triangle to `point`."""
    relative = _minus(point, triangles.origin)
    x, y = inner(relative, triangles.along), inner(relative, triangles.across)
    x, y = _nearest_in_plane(triangles, x, y)
    return _minus(_minus(relative, _scaled(triangles.along, x)), _scaled(triangles.across, y))


@inlined
def _nearest_in_plane(triangles: FlatTriangles, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """No angle at the base is obtuse, so below it the base is nearest. Above it, the vertical
    through the apex parts the two other edges: beyond the apex, both give the apex itself.
    """
    base, apex, height = triangles.base, triangles.apex, triangles.height
    is_left = x < apex
    # Mirrored on the right, the edge runs from (0, 0) to (run, height).
    run, advance = where(is_left, apex, base - apex), where(is_left, x, base - x)
    per_edge = where(is_left, triangles.per_left, triangles.per_right)
    share = _in_unit_range((advance * run + y * height) * per_edge)
    edge_x, edge_y = where(is_left, share * run, base - share * run), share * height
    inside = (y * run <= advance * height) & (y <= height)
    below = y <= 0
    nearest_x = where(below, minimum(maximum(x, 0), base), where(inside, x, edge_x))
    return nearest_x, where(below, 0, where(inside, y, edge_y))


@inlined
def inner(p: Vectors, q: Vectors) -> Lanes:
    return p[0] * q[0] + p[1] * q[1] + p[2] * q[2]


@inlined
def _squared_distance(p: Vectors, q: Vectors) -> Lanes:
    return inner(_minus(p, q), _minus(p, q))


@inlined
def _minus(p: Vectors, q: Vectors) -> Vectors:
    return p[0] - q[0], p[1] - q[1], p[2] - q[2]


@inlined
def _scaled(p: Vectors, factor: Lanes) -> Vectors:
    return p[0] * factor, p[1] * factor, p[2] * factor


@inlined
def _reciprocal(value: Lanes) -> Lanes:
    """0 for 0, and for what is so small that its reciprocal would overflow."""
    is_usable = value > 1e-300
    return where(is_usable, 1 / where(is_usable, value, 1), 0)


@inlined
def _in_unit_range(value: Lanes) -> Lanes:
    return minimum(maximum(value, 0), 1)
