"""Beams and the points whose squared range overflows float32, beyond 1.8e19 m.

In the official arithmetic such a point is inside every beam that does not point away from it. It
is in front of the end only where its distance along the beam rounds to nearly nothing, so only the
beams at right angles to it matter. A tree of the directions finds those.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    first_lane,
    load,
    maximum,
    minimum,
    repeat,
    smallest,
    store,
)
from streameval.engine.beams.index import BeamIndex
from streameval.engine.beams.scanner import (
    ROUNDING,
    Ball,
    Beam,
    Scanner,
    beam_radius,
    direction_and_range,
    dot,
    in_scanner_frame,
    meet,
)
from streameval.engine.search.leaves import Box, leaf_point, leaf_points, pack
from streameval.engine.search.tree import DEPTH, Tree, children, repeats
from streameval.engine.voxels.states import COUNTS, classified, merged

SAFE_COORDINATE = 1e18  # of points and scanners: then no squared range overflows
_SHRINK = 2.0**-40  # keeps the sums that choose beams finite
_LEAVES_AT_ONCE = 1 << 22  # then the kernel returns, so that Ctrl-C acts


class Fan(NamedTuple):
    """A sector's beams: a tree of their directions, and their ends in the same leaves."""

    directions: Tree
    ends: Array
    longest: float

    @classmethod
    def build(cls, index: BeamIndex) -> "Fan":
        ends, units = index.ends_and_directions()
        tree, order = Tree.build(units)
        packed = np.empty_like(tree.points)
        pack(ends, order, packed)
        return cls(tree, packed, float(index.longest_range))


@kernel
def observe_overflowing(
    tree: Tree,
    scanner: Scanner,
    fan: Fan,
    squared_tolerances: Array,
    states: Array,
    lists: Array,
    first: int,
) -> int:
    """What `try_leaves` leaves out, from leaf `first` on. Returns the next, or 0 at the end."""
    visits, found = 0, np.uint8(0)
    before = np.float32(0), np.float32(0), np.float32(0)
    for leaf in range(first, len(states) // LANES):
        if leaf and repeats(tree, leaf, leaf - 1):
            store(states, LANES * leaf, load(states, LANES * (leaf - 1)))
            continue
        packet = in_scanner_frame(scanner.scan_from_world, leaf_points(tree.points, leaf))
        pending = bits(dot(packet, packet) >= np.inf)
        while pending:
            lane, pending = first_lane(pending), pending & (pending - 1)
            point = in_scanner_frame(scanner.scan_from_world, leaf_point(tree.points, leaf, lane))
            if point != before:  # rounding makes one point of many
                count = _crosswise_leaves(fan, point, fan.longest + scanner.reach, lists)
                found = _state(fan, lists[0, :count], point, scanner, squared_tolerances)
                before, visits = point, visits + count + 1
            slot = LANES * leaf + lane
            states[slot] = smallest(merged(repeat(states[slot]), repeat(found)))
        if visits > _LEAVES_AT_ONCE:
            return leaf + 1
    return 0


@inlined
def _crosswise_leaves(fan: Fan, point: tuple[Any, Any, Any], furthest: float, lists: Array) -> int:
    """List in `lists[0]` the leaves with a beam along which `point` may be from 0 to `furthest`."""
    small = point[0] * _SHRINK, point[1] * _SHRINK, point[2] * _SHRINK
    slack = (abs(small[0]) + abs(small[1]) + abs(small[2])) * ROUNDING
    _, _, nodes, levels = fan.directions
    lists[DEPTH % 2, 0], count = 0, int(slack < np.inf)  # an infinite point is in front of nothing
    for level in range(DEPTH - 1, -1, -1):
        parents, count = lists[(level + 1) % 2][:count], 0
        for position in range(len(parents)):
            boxes = children(nodes, levels[level] + parents[position])
            least, most = _along(boxes, small)
            near = bits((least <= furthest * _SHRINK + slack) & (most >= -slack))
            near &= bits(boxes[0] <= boxes[3])
            while near:
                lists[level % 2, count] = LANES * parents[position] + first_lane(near)
                count, near = count + 1, near & (near - 1)
    return count


@inlined
def _along(boxes: Box, point: tuple[Any, Any, Any]) -> tuple[Lanes, Lanes]:
    """The range of the point's dot products with the directions in each box."""
    a, b, c = boxes[0] * point[0], boxes[1] * point[1], boxes[2] * point[2]
    d, e, f = boxes[3] * point[0], boxes[4] * point[1], boxes[5] * point[2]
    least = minimum(a, d) + minimum(b, e) + minimum(c, f)
    return least, maximum(a, d) + maximum(b, e) + maximum(c, f)


@inlined
def _state(
    fan: Fan,
    leaves: Array,
    point: tuple[Any, Any, Any],
    scanner: Scanner,
    squared_tolerances: Array,
) -> Any:
    radius = beam_radius(scanner, np.float32(np.inf))
    ball, nearest, flags = Ball(point, radius * radius), repeat(np.float32(np.inf)), 0
    for position in range(len(leaves)):
        ends = leaf_points(fan.ends, leaves[position])
        units, lengths = direction_and_range(ends)
        distances, ahead = meet(Beam(ends, units, lengths), ball)
        nearest, flags = minimum(distances, nearest), flags | bits(ahead > 0)
    flag = repeat(np.uint32(COUNTS if flags else 0))
    return smallest(classified(nearest, flag, squared_tolerances))
