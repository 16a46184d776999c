"""Points on triangles, at a uniform density that does not depend on the tessellation.

Each triangle is pierced by a fixed lattice of lines along the axis that it faces most. A dither
thins the hits to one per `spacing²` of surface. Two meshes of one surface get the same points.
"""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.geometry.planes import Vector, cross

_OVERSAMPLING = 1.75  # just over √3, the most by which a triangle can exceed its shadow
_DITHER = 0.7548776662466927, 0.5698402909980532  # the plastic number's inverse powers
_LARGEST_COORDINATE = 2.0**50  # in lattice steps; float64 still tells quarters of a step apart
_TRIANGLE, _ROW, _COLUMN = range(3)  # of `place`: where sampling goes on
_FROM_THE_START = -(2**62)  # as a row or column
_DITHER_OFFSET = 3  # of `offsets`, after those of the lattice along each axis
_ROWS_PER_SAMPLE = 8  # the weight of a sample against an empty lattice row, in the effort
EVERYWHERE = np.repeat([-np.inf, np.inf], 3)


def sampling_effort(triangles: Array, spacing: float, box: Array = EVERYWHERE) -> float:
    """About how many samples (n, 3, 3) triangles give, or how many lattice rows they cross."""
    area, edges, furthest = _measure(triangles, box)
    if furthest > _LARGEST_COORDINATE * spacing:
        return math.inf
    return max(area / (spacing * spacing), edges / (_ROWS_PER_SAMPLE * spacing))


def surface_area(triangles: Array, box: Array = EVERYWHERE) -> float:
    """Of the finite triangles. For one that sticks out of `box`, it may be more than is inside."""
    return _measure(triangles, box)[0]


def surface_samples(
    triangles: Array, spacing: float, seed: int, size: int, box: Array = EVERYWHERE
) -> Iterator[Array]:
    """The samples inside `box`, in chunks of at most `size`. A non-finite triangle gives none."""
    draw = Random(seed).random
    offsets = np.array([draw() for _ in range(4)])
    place = np.array([0, _FROM_THE_START, _FROM_THE_START])
    step = spacing / math.sqrt(_OVERSAMPLING)
    while place[_TRIANGLE] < len(triangles):
        samples = np.empty((size, 3))
        count = _sample(triangles, box, step, offsets, place, samples)
        yield samples[:count]


@kernel
def _measure(triangles: Array, box: Array) -> tuple[float, float, float]:
    """Within `box`: the area, the sides of the triangles' boxes, and how far out those lie."""
    total = edges = furthest = 0.0
    for number in range(len(triangles)):
        corners = triangles[number]
        a, b, c = _sides(corners, box)
        if _is_finite(corners) and min(a, b, c) >= 0:
            x, y, z = _normal(corners)
            area = math.sqrt(x * x + y * y + z * z) / 2
            total += min(area, a * b + b * c + c * a)  # or its shadows
            edges += a + b + c
            for axis in range(3):
                furthest = max(furthest, abs(corners[0, axis]))
    return total, edges, furthest


@kernel
def _sample(
    triangles: Array, box: Array, step: float, offsets: Array, place: Array, samples: Array
) -> int:
    count = 0
    for number in range(place[_TRIANGLE], len(triangles)):
        if _is_finite(triangles[number]) and min(_sides(triangles[number], box)) >= 0:
            count = _pierce(triangles[number], box, step, offsets, place, samples, count)
            if count == len(samples):
                place[_TRIANGLE] = number
                return count
        place[_ROW] = place[_COLUMN] = _FROM_THE_START
    place[_TRIANGLE] = len(triangles)
    return count


@inlined
def _pierce(
    corners: Array,
    box: Array,
    step: float,
    offsets: Array,
    place: Array,
    samples: Array,
    count: int,
) -> int:
    """Add a triangle's samples from `place` on. If `samples` fills up, `place` is the next one."""
    normal = _normal(corners)
    x, y, z = abs(normal[0]), abs(normal[1]) * 1.001, abs(normal[2]) * 1.002  # no tie at 45°
    w = 0 if x > max(y, z) else 1 if y > z else 2
    u, v = (w + 1) % 3, (w + 2) % 3
    if normal[w] == 0:
        return count
    slope_u, slope_v = normal[u] / normal[w], normal[v] / normal[w]
    kept_share = math.sqrt(1 + slope_u * slope_u + slope_v * slope_v) / _OVERSAMPLING
    low, high = _range(corners, box, v)
    first_row = max(math.ceil(low / step - offsets[v]), place[_ROW])
    for row in range(first_row, math.ceil(high / step - offsets[v])):
        at_v = (row + offsets[v]) * step
        left, right = _span(corners, u, v, at_v)
        left, right = max(left, box[u]), min(right, box[3 + u])
        resumed = place[_COLUMN] if row == place[_ROW] else _FROM_THE_START
        first = max(math.ceil(left / step - offsets[u]), resumed)
        for column in range(first, math.ceil(right / step - offsets[u])):
            dither = column * _DITHER[0] + row * _DITHER[1] + offsets[_DITHER_OFFSET]
            if dither - math.floor(dither) < kept_share:
                at_u = (column + offsets[u]) * step
                rise = slope_u * (at_u - corners[0, u]) + slope_v * (at_v - corners[0, v])
                samples[count, u], samples[count, v] = at_u, at_v
                samples[count, w] = corners[0, w] - rise
                count += box[w] <= samples[count, w] <= box[3 + w]
                if count == len(samples):
                    place[_ROW], place[_COLUMN] = row, column + 1
                    return count
    return count


@inlined
def _range(corners: Array, box: Array, axis: int) -> tuple[float, float]:
    """What a triangle and a box both cover of an axis."""
    a, b, c = corners[0, axis], corners[1, axis], corners[2, axis]
    return max(min(a, b, c), box[axis]), min(max(a, b, c), box[3 + axis])


@inlined
def _sides(corners: Array, box: Array) -> Vector:
    """The lengths of those ranges; negative where there is none."""
    x, y, z = _range(corners, box, 0), _range(corners, box, 1), _range(corners, box, 2)
    return x[1] - x[0], y[1] - y[0], z[1] - z[0]


@inlined
def _span(corners: Array, u: int, v: int, at_v: float) -> tuple[float, float]:
    """Where a lattice row enters and leaves a triangle."""
    left, right = np.inf, -np.inf
    for edge in range(3):
        a, b = corners[edge], corners[(edge + 1) % 3]
        if (a[v] <= at_v) != (b[v] <= at_v):
            crossing = a[u] + (at_v - a[v]) / (b[v] - a[v]) * (b[u] - a[u])
            left, right = min(left, crossing), max(right, crossing)
    return (left, right) if left <= right else (0.0, 0.0)


@inlined
def _normal(corners: Array) -> Vector:
    a, b, c = corners[0], corners[1], corners[2]
    p, q = (b[0] - a[0], b[1] - a[1], b[2] - a[2]), (c[0] - a[0], c[1] - a[1], c[2] - a[2])
    return cross(p, q)


@inlined
def _is_finite(corners: Array) -> bool:
    finite = True
    for corner in range(3):
        for axis in range(3):
            finite &= math.isfinite(corners[corner, axis])
    return finite
