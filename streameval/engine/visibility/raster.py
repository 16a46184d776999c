"""Drawing triangles through any lens.

A pixel's ray is tested against the three planes through the camera and a triangle's edges. That
needs no clipping, bends long edges as the lens does, and leaves no cracks between neighbours.
"""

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
    minimum,
    store,
    where,
)
from streameval.engine.visibility.bands import BandRows, ImageBand
from streameval.engine.visibility.locating import in_camera
from streameval.engine.visibility.pieces import GROUP, Pieces
from streameval.geometry.lens_kernels import project
from streameval.geometry.lenses import Lens

Vector = tuple[float, float, float]
NEAREST_DEPTH = 0.05
_RAMP = np.arange(LANES) / LANES


def render(band: ImageBand, triangles: Pieces) -> Array:
    """The band's buffer of depths; infinite where there is no surface."""
    depth, rays, room = band.buffer(np.inf), _rays(band), np.empty((13, LANES))
    for sight in triangles.touching(band):
        _draw(band.camera.lens, band.layout, band.planes, *sight[1:], rays, room, depth)
    return depth


def _rays(band: ImageBand) -> Array:
    """Through the centres of every sixteenth pixel of each row. Those between are interpolated."""
    columns, rows = np.arange(0, band.camera.width + LANES, LANES), np.arange(band.top, band.bottom)
    rays = np.ones((len(rows), len(columns), 3))
    rays[..., :2] = band.camera.lens.unproject(np.stack(np.meshgrid(columns, rows), -1) + 0.5)
    if band.camera.lens.mapping:  # wide lenses are nearly linear in the angle, not its tangent
        rays /= np.linalg.norm(rays, axis=2, keepdims=True)
    return rays


@kernel
def _draw(
    lens: Lens,
    layout: BandRows,
    planes: Array,
    groups: Array,
    columns: Array,
    matrix: Array,
    rays: Array,
    room: Array,
    depth: Array,
) -> None:
    for group in groups:
        for at in range(0, GROUP, LANES):
            waiting = _set_up(lens, layout, planes, columns[group], at, matrix, room)
            while waiting:
                _fill(layout, room[:, first_lane(waiting)], rays, depth)
                waiting &= waiting - 1


@inlined
def _set_up(
    lens: Lens, layout: BandRows, planes: Array, values: Array, at: int, matrix: Array, room: Array
) -> int:
    """Put sixteen triangles' corners and pixel bounds in `room`; say which may touch the band."""
    corners = (
        in_camera(values, 0, at, matrix),
        in_camera(values, 1, at, matrix),
        in_camera(values, 2, at, matrix),
    )
    touching = bits(maximum(maximum(corners[0][2], corners[1][2]), corners[2][2]) >= NEAREST_DEPTH)
    for plane in planes:
        some_inside = 0
        for x, y, z in corners:
            some_inside |= bits(x * plane[0] + y * plane[1] + z * plane[2] >= 0.0)
        touching &= some_inside
    if touching:
        for number in range(3):
            for axis in range(3):
                store(room[3 * number + axis], 0, corners[number][axis])
        u0, v0 = project(lens, *corners[0])
        u1, v1 = project(lens, *corners[1])
        u2, v2 = project(lens, *corners[2])
        extent = maximum(_extent(u0, u1, u2), _extent(v0, v1, v2))
        # An edge bends by less than this. It is NaN if a corner has no pixel.
        bend = 0.5 / min(lens.fx, lens.fy) * (lens.distorts or lens.mapping > 0)
        margin = extent * extent * bend + (u0 + u1 + u2) * 0.0 + 1.0
        _store_span(room[9:], u0, u1, u2, margin, 0, layout.width)
        _store_span(room[11:], v0, v1, v2, margin, layout.top, layout.bottom)
    return touching


@inlined
def _extent(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return maximum(maximum(a, b), c) - minimum(minimum(a, b), c)


@inlined
def _store_span(
    room: Array, a: Lanes, b: Lanes, c: Lanes, margin: Lanes, low: int, high: int
) -> None:
    store(room[0], 0, minimum(maximum(minimum(minimum(a, b), c) - margin + 0.5, low), high))
    store(room[1], 0, maximum(minimum(maximum(maximum(a, b), c) + margin, high), low))


@inlined
def _fill(layout: BandRows, triangle: Array, rays: Array, depth: Array) -> None:
    a = triangle[0], triangle[1], triangle[2]
    b = triangle[3], triangle[4], triangle[5]
    c = triangle[6], triangle[7], triangle[8]
    volume = _dot(_cross(b, c), triangle)
    if volume < 0:
        b, c, volume = c, b, -volume
    first, second, third = _cross(b, c), _cross(c, a), _cross(a, b)
    ramp = load(_RAMP, 0)
    for row in range(int(triangle[11]), int(triangle[12])):
        knots = rays[row - layout.top]
        for knot in range(int(triangle[9]) // LANES, -(-int(triangle[10]) // LANES)):
            left, right = knots[knot], knots[knot + 1]
            p, q, r = _dot(first, left), _dot(second, left), _dot(third, left)
            s, t, u = _dot(first, right), _dot(second, right), _dot(third, right)
            if min(max(p, s), max(q, t), max(r, u)) < 0:
                continue
            one, two, three = p + ramp * (s - p), q + ramp * (t - q), r + ramp * (u - r)
            z = (left[2] + ramp * (right[2] - left[2])) * volume / (one + two + three)
            is_hit = (minimum(minimum(one, two), three) >= 0.0) & (z >= NEAREST_DEPTH)
            place = layout.origin + row * layout.stride + knot * LANES
            new = convert(where(is_hit, z, np.inf), np.float32)
            store(depth, place, minimum(new, load(depth, place)))


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _dot(a: Vector, b: Array) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
