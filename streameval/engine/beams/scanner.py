"""The protocol's test of a point against a laser beam, in the official program's float32 steps.

Only `meet` decides anything. The rest of this folder finds the beams worth testing, and errs on
the side of too many.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import Lanes, sqrt, where

Triple = tuple[Lanes, Lanes, Lanes]
# One float32 step errs by 2⁻²⁴ = 6e-8 at most. This covers 33, and no length, direction or change
# of frame here takes half as many.
ROUNDING = 2e-6


class Scanner(NamedTuple):
    """All float32."""

    scan_from_world: Array  # 3×4
    start_radius: Any
    tangent: Any  # of the beam's half-angle
    reach: Any  # the largest tolerance


class Beam(NamedTuple):
    """One or sixteen, from the origin of the scanner's frame."""

    end: Triple  # the scan point
    direction: Triple
    length: Lanes


class Ball(NamedTuple):
    """One point or sixteen, with the radius that beams have there."""

    centre: Triple
    squared_radius: Lanes


@inlined
def meet(beam: Beam, ball: Ball) -> tuple[Lanes, Lanes]:
    """The squared distance to the beam's end, and how far the point is in front of that.

    Outside the beam, they are infinite and zero.
    """
    (x, y, z), (u, v, w) = ball.centre, beam.direction
    along = dot(beam.direction, ball.centre)
    aside = x - along * u, y - along * v, z - along * w
    in_beam = (along >= 0) & (dot(aside, aside) <= ball.squared_radius)
    to_end = x - beam.end[0], y - beam.end[1], z - beam.end[2]
    return where(in_beam, dot(to_end, to_end), np.inf), where(in_beam, beam.length - along, 0)


@inlined
def beam_radius(scanner: Scanner, length: Lanes) -> Lanes:
    return scanner.start_radius + length * scanner.tangent


@inlined
def in_scanner_frame(pose: Array, point: Triple) -> Triple:
    x = dot((pose[0, 0], pose[0, 1], pose[0, 2]), point) + pose[0, 3]
    y = dot((pose[1, 0], pose[1, 1], pose[1, 2]), point) + pose[1, 3]
    z = dot((pose[2, 0], pose[2, 1], pose[2, 2]), point) + pose[2, 3]
    return x, y, z


@inlined
def direction_and_range(point: Triple) -> tuple[Triple, Lanes]:
    """The origin, which scanners write for "no return", has the direction (0, 0, 0)."""
    length = sqrt(dot(point, point))
    divisor = where(length > 0, length, 1)
    return (point[0] / divisor, point[1] / divisor, point[2] / divisor), length


@inlined
def dot(a: Triple, b: Triple) -> Lanes:
    """The order of the sum is the official program's."""
    return a[0] * b[0] + (a[1] * b[1] + a[2] * b[2])
