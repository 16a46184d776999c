"""Projection through a `Lens`, and its inverse, for sixteen points at a time."""

import math
from typing import TYPE_CHECKING

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    load,
    magnitude,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)

if TYPE_CHECKING:
    from streameval.geometry.lenses import Lens

PERSPECTIVE, FISHEYE, DIVISION, UNIFIED = range(4)
_TAN_EIGHTH = math.tan(math.pi / 8)
_ARCTAN_SERIES = tuple((-1) ** n / (2 * n + 1) for n in reversed(range(14)))
_TINY = 1e-150
_STEP = 1e-6
_NEWTON_STEPS, _CLOSE_PIXELS = 60, 1e-7


@inlined
def project(lens: "Lens", x: Lanes, y: Lanes, z: Lanes) -> tuple[Lanes, Lanes]:
    """Pixel coordinates of float64 points in the camera's frame; NaN outside the lens's reach."""
    u, v = _through(lens, x, y, z)
    reached = (z > 0.0) & (x * x + y * y <= z * z * (lens.reach * lens.reach))
    return where(reached, u, np.nan), where(reached, v, np.nan)


@inlined
def pixels_per_metre(lens: "Lens", x: Lanes, y: Lanes, z: Lanes) -> tuple[Lanes, Lanes]:
    """The lengths of the gradients of u and v: how large a small ball at each point looks."""
    a, b = x / z, y / z
    _, _, u_a, u_b, v_a, v_b = _linearised(lens, a, b)
    u_z, v_z = u_a * a + u_b * b, v_a * a + v_b * b
    return sqrt(u_a * u_a + u_b * u_b + u_z * u_z) / z, sqrt(v_a * v_a + v_b * v_b + v_z * v_z) / z


@inlined
def unproject(lens: "Lens", u: Lanes, v: Lanes) -> tuple[Lanes, Lanes]:
    """x and y at z = 1, by Newton's method; NaN for a pixel that no ray reaches."""
    a, b = (u - lens.cx) / lens.fx, (v - lens.cy) / lens.fy
    a, b = _within(0.9 * lens.reach, a, b)
    miss = u
    for _ in range(_NEWTON_STEPS):
        at_u, at_v, u_a, u_b, v_a, v_b = _linearised(lens, a, b)
        du, dv = u - at_u, v - at_v
        miss = magnitude(du) + magnitude(dv)
        if not bits(miss > _CLOSE_PIXELS):
            break
        # A finished lane stands still, so that its result does not depend on its neighbours.
        scale = where(miss > _CLOSE_PIXELS, 1.0 / (u_a * v_b - u_b * v_a), 0.0)
        limit = (sqrt(a * a + b * b) + lens.reach) * 0.5
        a, b = _within(limit, a + (du * v_b - dv * u_b) * scale, b + (dv * u_a - du * v_a) * scale)
    return where(miss <= _CLOSE_PIXELS, a, np.nan), where(miss <= _CLOSE_PIXELS, b, np.nan)


@kernel
def project_columns(lens: "Lens", points: Array, pixels: Array) -> None:
    """From (3, n) to (2, n), where n is a multiple of `LANES`."""
    for at in range(0, points.shape[1], LANES):
        u, v = project(lens, load(points[0], at), load(points[1], at), load(points[2], at))
        store(pixels[0], at, u)
        store(pixels[1], at, v)


@kernel
def unproject_columns(lens: "Lens", pixels: Array, rays: Array) -> None:
    """From (2, n) to (2, n), where n is a multiple of `LANES`."""
    for at in range(0, pixels.shape[1], LANES):
        a, b = unproject(lens, load(pixels[0], at), load(pixels[1], at))
        store(rays[0], at, a)
        store(rays[1], at, b)


@inlined
def _within(limit: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    shrink = minimum(limit / sqrt(a * a + b * b), 1.0)
    return a * shrink, b * shrink


@inlined
def _linearised(lens: "Lens", a: Lanes, b: Lanes) -> tuple[Lanes, ...]:
    """u and v of the point (a, b, 1), then the derivatives of u and of v by a and b."""
    one = a * 0.0 + 1.0
    u, v = _through(lens, a, b, one)
    u_a, v_a = _through(lens, a + _STEP, b, one)
    u_b, v_b = _through(lens, a, b + _STEP, one)
    per = 1 / _STEP
    return u, v, (u_a - u) * per, (u_b - u) * per, (v_a - v) * per, (v_b - v) * per


@inlined
def _through(lens: "Lens", x: Lanes, y: Lanes, z: Lanes) -> tuple[Lanes, Lanes]:
    scale = _ideal_scale(lens, x * x + y * y, z)
    a, b = x * scale, y * scale
    if lens.distorts:
        a, b = _distorted(lens, a, b)
    return a * lens.fx + lens.cx, b * lens.fy + lens.cy


@inlined
def _ideal_scale(lens: "Lens", r2: Lanes, z: Lanes) -> Lanes:
    """What takes x and y to the image plane of the lens without its distortion."""
    if lens.mapping == FISHEYE:
        r = maximum(sqrt(r2), _TINY)
        return _arctan(r * lens.beta, z) / (r * lens.alpha)
    if lens.mapping == DIVISION:
        return 2.0 / (z + sqrt(z * z - r2 * (4 * lens.alpha)))
    if lens.mapping == UNIFIED:
        return 1.0 / (sqrt(r2 * lens.beta + z * z) * lens.alpha + z * (1 - lens.alpha))
    return 1.0 / z


@inlined
def _distorted(lens: "Lens", a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    r2 = a * a + b * b
    high = lens.k4 + r2 * (lens.k5 + r2 * lens.k6)
    radial = 1.0 + r2 * (lens.k1 + r2 * (lens.k2 + r2 * (lens.k3 + r2 * high)))
    if lens.d1 or lens.d2 or lens.d3:
        radial = radial / (1.0 + r2 * (lens.d1 + r2 * (lens.d2 + r2 * lens.d3)))
    out_a, out_b = a * radial, b * radial
    if lens.radial_first:
        a, b, r2 = out_a, out_b, out_a * out_a + out_b * out_b
    shared = a * (2 * lens.p2) + b * (2 * lens.p1)
    return (
        out_a + a * shared + r2 * (lens.p2 + lens.sx1 + r2 * lens.sx2),
        out_b + b * shared + r2 * (lens.p1 + lens.sy1 + r2 * lens.sy2),
    )


@inlined
def _arctan(rise: Lanes, run: Lanes) -> Lanes:
    """For positive arguments, to 1e-12: a series about the nearest multiple of 45°."""
    is_low, is_high = rise <= run * _TAN_EIGHTH, run < rise * _TAN_EIGHTH
    above = where(is_low, rise, where(is_high, 0.0 - run, rise - run))
    t = above / where(is_low, run, where(is_high, rise, rise + run))
    t2 = t * t
    series = t2 * 0.0
    for coefficient in _ARCTAN_SERIES:
        series = series * t2 + coefficient
    angle = series * t
    return where(is_low, angle, where(is_high, angle + math.pi / 2, angle + math.pi / 4))
