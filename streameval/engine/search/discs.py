"""Bounds on the distance to points in a disc, as `geometry.planes.enclosing_discs` makes them.

Seen from afar, the boxes of a tilted surface stick out of it, and ever more of them seem nearer
than its nearest point. Discs do not. Every bound here errs on the safe side of rounding, and one
that overflows to NaN rules nothing out.
"""

import math

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import Lanes, largest, magnitude, maximum, repeat, smallest, sqrt
from streameval.engine.search.leaves import Box, Packet, enclosing
from streameval.geometry.planes import (
    CENTRE,
    DISC_ROUNDING,
    HIGHEST,
    LOWEST,
    NORMAL,
    RADIUS,
    Vector,
    along_and_aside,
)


@inlined
def disc_gaps(packet: Packet, disc: Array) -> Lanes:
    """Squared, and never more than the distance to a point in the disc."""
    height, squared_aside = _in_frame_of(disc, packet)
    above, beside = _above(disc, height), maximum(sqrt(squared_aside) - _radius(disc), 0)
    return (above * above + beside * beside) * (1 - DISC_ROUNDING)


@inlined
def box_and_disc(box: Box, disc: Array) -> tuple[float, bool]:
    """No more than their squared gap, and whether the box is over the disc's inner square."""
    a, b, c, d, e, f = box
    corner = repeat(a), repeat(b), repeat(c)
    diagonal = math.sqrt((d - a) ** 2 + (e - b) ** 2 + (f - c) ** 2) * (1 + DISC_ROUNDING)
    gap = math.sqrt(smallest(disc_gaps(corner, disc))) - diagonal
    is_over = smallest(_in_frame_of(disc, corner)[1]) <= _radius(disc) ** 2 / 2
    return gap * gap if gap > 0 else 0.0, is_over


@inlined
def footprint(packet: Packet, bound: Lanes, disc: Array) -> tuple[Box, float]:
    """The box of a packet's feet on the disc's plane, and how far from it, squared, a point of
    the disc can be that meets a bound: by Pythagoras, what the height leaves of that bound.
    """
    (x, y, z), (u, v, w) = packet, _normal(disc)
    height = _in_frame_of(disc, packet)[0]
    slack = (magnitude(x) + magnitude(y) + magnitude(z) + magnitude(height)) * DISC_ROUNDING
    x, y, z = x - height * u, y - height * v, z - height * w
    feet = enclosing((x - slack, y - slack, z - slack, x + slack, y + slack, z + slack))
    above, (lowest, highest) = _above(disc, height), _heights(disc)
    left = largest(bound * (1 + DISC_ROUNDING) - above * above)
    return feet, (left + max(lowest * lowest, highest * highest)) * (1 + DISC_ROUNDING)


@inlined
def _in_frame_of(disc: Array, packet: Packet) -> tuple[Lanes, Lanes]:
    x, y, z = packet
    offset = x - disc[CENTRE], y - disc[CENTRE + 1], z - disc[CENTRE + 2]
    return along_and_aside(offset, _normal(disc))


@inlined
def _above(disc: Array, height: Lanes) -> Lanes:
    lowest, highest = _heights(disc)
    return maximum(maximum(lowest - height, height - highest), 0)


@inlined
def _normal(disc: Array) -> Vector:
    return disc[NORMAL], disc[NORMAL + 1], disc[NORMAL + 2]


@inlined
def _heights(disc: Array) -> tuple[float, float]:
    return disc[LOWEST], disc[HIGHEST]


@inlined
def _radius(disc: Array) -> float:
    return float(disc[RADIUS])
