"""Walking a tree outwards from one leaf, to all leaves that a packet of points may need.

A packet is sixteen query points. Each has a bound: a squared distance that a neighbour must beat.

Seen from afar, the boxes of a tilted surface stick out of it, and ever more of them seem nearer
than its nearest point. Discs do not. Every bound here errs on the safe side of rounding, and one
that overflows to NaN rules nothing out.
"""

import math
from typing import Any, NamedTuple, TypeAlias

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import (
    ALL_LANES,
    LANES,
    NOUGHT,
    Lanes,
    bits,
    first_lane,
    largest,
    magnitude,
    maximum,
    minimum,
    repeat,
    smallest,
    sqrt,
)
from streameval.engine.search.leaves import Box, Packet, enclosing, leaf_point
from streameval.engine.search.tree import DEPTH, Tree, child, children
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


class Search(NamedTuple):
    packet: Packet
    box: Box  # around the packet
    bound: Lanes
    reach: Any  # a squared gap from which no box can matter to any point of the packet


Nearby: TypeAlias = Any  # a `Search`; or without discs, anything that has a `box` and a `reach`
# The level, the highest level so far, the node, its child that is done already, and a stack of
# 16-bit masks: the children still to visit on each open level.
Walk = tuple[int, int, int, int, int]
# A kernel returns once it has visited more leaves than the usual number per packet, and the spare
# ones. So Ctrl-C acts, and a search from afar, which is worth its discs, shows itself early.
USUAL_VISITS, SPARE_VISITS = 64, 1 << 15


def bound_beyond(distance: float) -> float:
    """A bound that every point within `distance` beats, however its square was rounded."""
    return distance * distance * (1 + 1e-15) + 1e-300


@inlined
def walk_from(number: int, level: int = 0) -> Walk:
    """From a leaf, or from a child on a higher level."""
    return level, -1, number >> 4, number & 15, 1 << (number & 15)


@inlined
def next_leaf(
    tree: Tree, discs: Array | None, walk: Walk, search: Search, last: Packet | None
) -> tuple[int, Walk]:
    """-1 at the end. `discs` and `last` are as for `may_improve`."""
    while True:
        level, number, walk = next_child(tree, discs, walk, search)
        if number < 0:
            return number, walk
        if may_improve(tree, discs, level, number, search, last):
            if not level:
                return number, walk
            walk = into(tree, discs, walk, number, search)


@inlined
def next_child(
    tree: Tree, discs: Array | None, walk: Walk, search: Nearby
) -> tuple[int, int, Walk]:
    """The level and number of the next child within reach, which is -1 at the end."""
    level, ceiling, node, done, pending = walk
    while not pending & ALL_LANES:
        if level < ceiling:
            level, node, pending = level + 1, node >> 4, pending >> LANES
        elif ceiling == DEPTH - 1:
            return level, -1, walk
        else:
            if ceiling >= 0:
                level, node, done = level + 1, node >> 4, node & 15
            near = _near_children(tree, discs, level, node, search)
            ceiling, pending = level, near & ~(1 << done)
    number = LANES * node + first_lane(pending)
    return level, number, (level, ceiling, node, done, pending & (pending - 1))


@inlined
def into(tree: Tree, discs: Array | None, walk: Walk, number: int, search: Nearby) -> Walk:
    """Go on with the children of the child that `next_child` gave."""
    level, ceiling, _, done, pending = walk
    near = _near_children(tree, discs, level - 1, number, search)
    return level - 1, ceiling, number, done, pending << LANES | near


@inlined
def _near_children(tree: Tree, discs: Array | None, level: int, node: int, search: Nearby) -> int:
    """A mask of the children that are worth a closer look."""
    near = bits(_child_gaps(tree, level, node, search.box) < search.reach)
    if discs is not None:
        feet, around = footprint(
            search.packet, search.bound, discs[LANES * tree.levels[level + 1] + node]
        )
        near &= ~bits(_child_gaps(tree, level, node, feet) > around)
    return near


@inlined
def closest_leaf(tree: Tree, box: Box) -> int:
    """A good start: always the child with the smallest gap."""
    node = 0
    for level in range(DEPTH - 1, -1, -1):
        apart = _child_gaps(tree, level, node, box)
        node = LANES * node + first_lane(bits(apart == smallest(apart)))
    return node


@inlined
def gap_and_facing(box: Box, tree: Tree, discs: Array | None) -> tuple[Any, bool]:
    """A box's squared gap to a whole tree, and whether it lies in its box or over its disc."""
    a, b, c, d, e, f = box
    boxes = repeat(a), repeat(b), repeat(c), repeat(d), repeat(e), repeat(f)
    gap = smallest(gaps(boxes, child(tree.nodes, tree.levels[DEPTH], 0)))
    if discs is None:
        return gap, gap == 0
    gap_to_disc, is_over = box_and_disc(box, discs[LANES * tree.levels[DEPTH]])
    return max(gap, gap_to_disc), is_over


@inlined
def may_improve(
    tree: Tree, discs: Array | None, level: int, number: int, search: Search, last: Packet | None
) -> bool:
    """Whether a child may hold a point that beats a bound, or meets it and precedes `last`."""
    packet, _, bound, _ = search
    box = child(tree.nodes, tree.levels[level], number)
    apart = gaps_from_points(packet, box)
    hopeful = bits(apart < bound)
    if last is not None:
        tied = bits(apart <= bound) & ~hopeful
        if tied:
            hopeful |= tied & bits(precedes((box[0], box[1], box[2]), last))
    if discs is not None:  # noqa: SIM102 (numba drops only a plain test of None)
        if hopeful:
            disc = discs[LANES * tree.levels[level] + number]
            hopeful &= ~bits(disc_gaps(packet, disc) > bound)
    return hopeful != 0


@inlined
def precedes(point: tuple[Any, Any, Any], others: Packet) -> Lanes:
    """By x, then y, then z: the order among neighbours that are equally far."""
    (x, y, z), (u, v, w) = point, others
    return (u > x) | (u == x) & ((v > y) | (v == y) & (w > z))


@inlined
def gaps(boxes: Box, box: Box) -> Lanes:
    """Squared, and rounded like a distance, so never more than any distance between the two."""
    x = maximum(maximum(boxes[0] - box[3], box[0] - boxes[3]), NOUGHT)
    y = maximum(maximum(boxes[1] - box[4], box[1] - boxes[4]), NOUGHT)
    z = maximum(maximum(boxes[2] - box[5], box[2] - boxes[5]), NOUGHT)
    return _squared_length(x, y, z)


@inlined
def gaps_from_points(points: Packet, box: Box) -> Lanes:
    """The same as `gaps` in fewer steps. Either the points or the box may be numbers."""
    x, y, z = points
    u, v = minimum(maximum(x, box[0]), box[3]), minimum(maximum(y, box[1]), box[4])
    return _squared_length(x - u, y - v, z - minimum(maximum(z, box[2]), box[5]))


@inlined
def try_points(packet: Packet, nearest: Lanes, tree: Tree, leaf: int, which: int) -> Lanes:
    """Those in the mask `which`. Two at a time make the end easier for the processor to foresee."""
    while which:
        for _ in range(2):
            lane, which = first_lane(which | 1 << (LANES - 1)), which & (which - 1)
            point = leaf_point(tree.points, leaf, lane)
            nearest = minimum(squared_distances(packet, point), nearest)
    return nearest


@inlined
def squared_distances(packet: Packet, point: tuple[Any, Any, Any]) -> Lanes:
    return _squared_length(packet[0] - point[0], packet[1] - point[1], packet[2] - point[2])


@inlined
def _child_gaps(tree: Tree, level: int, node: int, box: Box) -> Lanes:
    return gaps(children(tree.nodes, tree.levels[level] + node), box)


@inlined
def _squared_length(x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    return (x * x + y * y) + z * z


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
