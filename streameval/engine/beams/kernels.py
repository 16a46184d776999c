"""Testing a tree's points against the laser beams of one sector.

Only `meet` decides anything, in the official program's float32 arithmetic. The rest finds
the beams worth testing, and errs on the side of too many.
"""

from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
    largest,
    load,
    magnitude,
    maximum,
    minimum,
    repeat,
    smallest,
    sqrt,
    store,
    where,
)
from streameval.engine.beams.index import BeamIndex, Triple, cell_along, direction_and_range, dot
from streameval.engine.search.leaves import leaf_points
from streameval.engine.search.tree import DEPTH, Tree, children, repeats
from streameval.engine.voxels.states import COUNTS, merged

Four = tuple[Any, Any, Any, Any]
_FEW_BEAMS = 40  # up to this many near sixteen points, each is tried on all of them
_TESTED = 5 * LANES  # where the work arrays count the beams tested on single points
_TESTS_AT_ONCE = 1 << 27  # then the kernel returns, so that Ctrl-C acts
ROUNDING = 2e-6  # bounds the relative error of the float32 steps
_STRETCH = 1.002  # bounds what a pose that counts as rigid can do to a length


class Scanner(NamedTuple):
    """All float32."""

    scan_from_world: Array  # 3×4
    start_radius: Any
    tangent: Any  # of the beam's half-angle
    reach: Any  # the largest tolerance


@kernel
def near_children(
    nodes: Array, first: int, parents: Array, scanner: Scanner, index: BeamIndex, found: Array
) -> int:
    """List the children of `parents` that the sector's beams may matter to."""
    count, pose = 0, scanner.scan_from_world
    distance = abs(pose[0, 3]) + abs(pose[1, 3]) + abs(pose[2, 3])
    for position in range(len(parents)):
        a, b, c, d, e, f = children(nodes, first + parents[position])
        centre = (a + d) * 0.5, (b + e) * 0.5, (c + f) * 0.5
        diagonal = d - a, e - b, f - c
        size = magnitude(centre[0]) + magnitude(centre[1]) + magnitude(centre[2]) + distance
        radius = sqrt(dot(diagonal, diagonal)) * (0.5 * _STRETCH) + size * (2 * ROUNDING)
        present = convert(a <= d, np.uint8)
        near = _near_balls(in_scanner_frame(pose, centre), radius, present, scanner, index)
        while near:
            found[count] = LANES * parents[position] + first_lane(near)
            count, near = count + 1, near & (near - 1)
    return count


@inlined
def _near_balls(
    centre: Triple, size: Lanes, present: Lanes, scanner: Scanner, index: BeamIndex
) -> int:
    """A ball is like a point whose beams are wider by the ball's radius."""
    direction, length = direction_and_range(centre)
    radius = size + beam_radius(scanner, length + size)
    wanted, chord = _in_sight(scanner, index.extent, direction, length, radius, present)
    if not bits(wanted > 0):
        return 0
    cells = _shared(_cells(index.grid, direction, chord), wanted)
    if not _are_few(index, cells):
        needed = where(wanted > 0, _range_needed(scanner, length, radius), 0)
        return bits((wanted > 0) & _are_reached(index, cells, needed))
    nearest, flags = _beam_by_beam(index, cells, (centre[0], centre[1], centre[2], radius * radius))
    reach = 1.5 * radius + scanner.reach * (1 + ROUNDING)
    return bits((wanted > 0) & ((flags > 0) | (nearest <= reach * reach) | (chord > 2)))


@kernel
def observe_tree(
    tree: Tree,
    scanner: Scanner,
    index: BeamIndex,
    squared_tolerances: Array,
    states: Array,
    lists: Array,
    work: tuple[Array, Array],
    first: int,
) -> int:
    """Descend level by level to the leaves in sight, and merge in the states that they get.

    It starts at the `first` of those leaves, and returns the one to go on with, or 0 at the end.
    """
    _, points, nodes, levels = tree
    lists[DEPTH % 2, 0], count = 0, 1
    for level in range(DEPTH - 1, -1, -1):
        parents = lists[(level + 1) % 2][:count]
        count = near_children(nodes, levels[level], parents, scanner, index, lists[level % 2])
    work[1][_TESTED] = 0
    for position in range(first, count):
        leaf, earlier = lists[0, position], lists[0, max(position - 1, 0)]
        state = load(states, LANES * leaf)
        if position and repeats(tree, leaf, earlier):
            store(states, LANES * leaf, load(states, LANES * earlier))
        elif bits(state >> 1 > 0):  # nothing can improve on the first class
            point = in_scanner_frame(scanner.scan_from_world, leaf_points(points, leaf))
            found = _try_leaf(point, state, scanner, index, squared_tolerances, work)
            store(states, LANES * leaf, merged(state, found))
            if work[1][_TESTED] > _TESTS_AT_ONCE:
                return position + 1
    return 0


def work_arrays() -> tuple[Array, Array]:
    """Room for `observe_tree` to take vectors apart."""
    return np.empty(_TESTED, np.float32), np.empty(_TESTED + 1, np.uint32)


@inlined
def _try_leaf(
    point: Triple,
    known: Lanes,
    scanner: Scanner,
    index: BeamIndex,
    squared_tolerances: Array,
    work: tuple[Array, Array],
) -> Lanes:
    """The states that this sector alone gives a leaf, as far as they add to those `known`."""
    direction, length = direction_and_range(point)
    radius = beam_radius(scanner, length)
    undecided = where(length < np.inf, known >> 1, 0)  # `observe_overflowing` has the others
    wanted, chord = _in_sight(scanner, index.extent, direction, length, radius, undecided)
    cells = _cells(index.grid, direction, chord)
    shared, balls = _shared(cells, wanted), (point[0], point[1], point[2], radius * radius)
    if _are_few(index, shared):
        nearest, state = _beam_by_beam(index, shared, balls)
    else:
        # Near the scanner a point is in countless beams. If all end far away, one says it all.
        in_the_open = bits(length + scanner.reach < index.extent[7] * (1 - 5 * ROUNDING))
        pending = bits(wanted > 0) & ~(in_the_open & bits(known & COUNTS > 0))
        goal = squared_tolerances[0], in_the_open
        nearest, state = _point_by_point(index, cells, balls, pending, goal, work)
    return convert(classified(nearest, state, squared_tolerances), np.uint8)


@inlined
def classified(nearest: Lanes, flags: Lanes, squared_tolerances: Array) -> Lanes:
    """States, from the squared distances to the nearest beam ends and the `COUNTS` flags."""
    states = flags
    for position in range(len(squared_tolerances)):
        states = where(nearest > squared_tolerances[position], states + 2, states)
    return states


@inlined
def _cells(grid: Array, direction: Triple, chord: Lanes) -> Four:
    """Where the beams near a direction are: first and last row, first column and the end."""
    top, bottom = cell_along(grid, 1, direction, 0 - chord), cell_along(grid, 1, direction, chord)
    left, right = cell_along(grid, 0, direction, 0 - chord), cell_along(grid, 0, direction, chord)
    return top, bottom, left, right + 1


@inlined
def _shared(cells: Four, wanted: Lanes) -> Four:
    """One range of cells for all wanted lanes; without rows if there are none."""
    top, bottom, left, right = cells
    top, left = where(wanted > 0, top, 2**31), where(wanted > 0, left, 2**31)
    bottom, right = where(wanted > 0, bottom, 0), where(wanted > 0, right, 0)
    return smallest(top), largest(bottom), smallest(left), largest(right)


@inlined
def _stretch(index: BeamIndex, row: int, cells: Four) -> tuple[Any, Any]:
    """The beams of one row of a range of cells."""
    left, right = row * index.columns + cells[2], row * index.columns + cells[3]
    return np.int64(index.starts[np.uint64(left)]), np.int64(index.starts[np.uint64(right)])


@inlined
def _are_few(index: BeamIndex, cells: Four) -> bool:
    count = 0
    for row in range(cells[0], cells[1] + 1):
        start, stop = _stretch(index, row, cells)
        count += stop - start + 1
        if count > _FEW_BEAMS:
            return False
    return True


@inlined
def _are_reached(index: BeamIndex, cells: Four, needed: Lanes) -> Lanes:
    """Whether any beam in a range of cells is as long as needed. This rules out what is hidden."""
    longest, enough = np.float32(0), largest(needed)
    for row in range(cells[0], cells[1] + 1):
        start, stop = _stretch(index, row, cells)
        for vector in range(np.uint64(start >> 4), np.uint64((stop + LANES - 1) >> 4)):
            longest = max(longest, index.longest[vector])
        if longest >= enough:
            break
    return needed <= longest


@inlined
def _beam_by_beam(index: BeamIndex, cells: Four, balls: Four) -> tuple[Lanes, Lanes]:
    """Each beam against all points at once: their nearest ends, and their `COUNTS` flags."""
    beams = index.beams
    nearest, flags = repeat(np.float32(np.inf)), repeat(np.uint32(0))
    for row in range(cells[0], cells[1] + 1):
        start, stop = _stretch(index, row, cells)
        for n in range(np.uint64(start), np.uint64(stop)):
            end = beams[0, n], beams[1, n], beams[2, n]
            unit = beams[3, n], beams[4, n], beams[5, n]
            distances, in_front = meet(end, unit, beams[6, n], balls)
            nearest, flags = minimum(distances, nearest), where(in_front, COUNTS, flags)
    return nearest, flags


@inlined
def _point_by_point(
    index: BeamIndex,
    cells: Four,
    balls: Four,
    pending: int,
    goal: tuple[Any, int],
    work: tuple[Array, Array],
) -> tuple[Lanes, Lanes]:
    """The same, with each point against sixteen beams at once.

    `goal` is a squared distance that ends any search, and the lanes that the first flag ends.
    """
    (numbers, integers), (enough, in_the_open) = work, goal
    for part in range(4):
        store(numbers, part * LANES, balls[part])
        store(integers, part * LANES, cells[part])
    store(numbers, 4 * LANES, repeat(np.float32(np.inf)))
    store(integers, 4 * LANES, repeat(np.uint32(0)))
    while pending:
        lane, pending = first_lane(pending), pending & (pending - 1)
        n, i = numbers[lane:], integers[lane:]
        ball = n[0], n[LANES], n[2 * LANES], n[3 * LANES]
        own = i[0], i[LANES], i[2 * LANES], i[3 * LANES]
        decisive = -(in_the_open >> lane & 1)
        n[4 * LANES], i[4 * LANES], tested = _one_point(index, own, ball, enough, decisive)
        integers[_TESTED] += tested
    return load(numbers, 4 * LANES), load(integers, 4 * LANES)


@inlined
def _one_point(
    index: BeamIndex, cells: Four, ball: Four, enough: Any, decisive: int
) -> tuple[Any, bool, int]:
    """`decisive` has all bits set if a flag ends the search, and none otherwise."""
    beams, nearest, flags, tested = index.beams, repeat(np.float32(np.inf)), 0, 0
    for row in range(cells[0], cells[1] + 1):
        at, stop = _stretch(index, row, cells)
        tested += stop - at + LANES
        while True:  # a whole vector, even past `stop`: testing too many beams does no harm
            end = load(beams[0], at), load(beams[1], at), load(beams[2], at)
            unit = load(beams[3], at), load(beams[4], at), load(beams[5], at)
            distances, in_front = meet(end, unit, load(beams[6], at), ball)
            nearest, flags, at = minimum(distances, nearest), flags | bits(in_front), at + LANES
            if at >= stop or bits(nearest <= enough) | flags & decisive:
                break
        if row == cells[1] or bits(nearest <= enough) | flags & decisive:
            break
    return smallest(nearest), flags != 0, tested


@inlined
def meet(s: Triple, u: Triple, length: Any, ball: Four) -> tuple[Lanes, Lanes]:
    """The protocol's test, of the beam to `s` and a point with its beam radius squared.

    Returns the squared distance to `s` (infinite outside the beam), and whether it is in front.
    """
    p, squared_radius = (ball[0], ball[1], ball[2]), ball[3]
    along = dot(u, p)
    aside = p[0] - along * u[0], p[1] - along * u[1], p[2] - along * u[2]
    in_beam = (along >= 0) & (dot(aside, aside) <= squared_radius)
    to_end = p[0] - s[0], p[1] - s[1], p[2] - s[2]
    return where(in_beam, dot(to_end, to_end), np.inf), in_beam & (along < length)


@inlined
def in_scanner_frame(pose: Array, point: Triple) -> Triple:
    x = dot((pose[0, 0], pose[0, 1], pose[0, 2]), point) + pose[0, 3]
    y = dot((pose[1, 0], pose[1, 1], pose[1, 2]), point) + pose[1, 3]
    return x, y, dot((pose[2, 0], pose[2, 1], pose[2, 2]), point) + pose[2, 3]


@inlined
def beam_radius(scanner: Scanner, length: Lanes) -> Lanes:
    return scanner.start_radius + length * scanner.tangent


@inlined
def _range_needed(scanner: Scanner, length: Lanes, radius: Lanes) -> Lanes:
    """A shorter beam neither passes a ball nor ends within the largest tolerance of it."""
    return maximum(length * (1 - 5 * ROUNDING) - radius - scanner.reach * (1 + ROUNDING), 0)


@inlined
def _in_sight(
    scanner: Scanner, extent: Array, direction: Triple, length: Lanes, radius: Lanes, wanted: Lanes
) -> tuple[Lanes, Lanes]:
    """`wanted`, zeroed where the sector cannot matter; and how far a beam's direction may be."""
    sine = radius / length * (1 + ROUNDING) + ROUNDING
    # The chord 2 sin(asin(s) / 2) = s (1 + c s²), where c rises from 1/8 to √2 - 1 < 0.42 at s = 1.
    chord = where(sine < 0.99, sine * (1 + 0.42 * sine * sine), 4)
    apart = (
        maximum(maximum(extent[0] - direction[0], direction[0] - extent[3]), 0),
        maximum(maximum(extent[1] - direction[1], direction[1] - extent[4]), 0),
        maximum(maximum(extent[2] - direction[2], direction[2] - extent[5]), 0),
    )
    behind = _range_needed(scanner, length, radius) > extent[6]
    return where((dot(apart, apart) > chord * chord) | behind, 0, wanted), chord
