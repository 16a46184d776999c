"""Testing a tree's points against the laser beams of one sector."""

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
    load,
    magnitude,
    minimum,
    repeat,
    smallest,
    sqrt,
    store,
    where,
)
from streameval.engine.beams.index import BeamIndex, one_beam, sixteen_beams
from streameval.engine.beams.scanner import (
    ROUNDING,
    Ball,
    Scanner,
    Triple,
    beam_radius,
    direction_and_range,
    dot,
    in_scanner_frame,
    meet,
)
from streameval.engine.beams.sight import (
    LONGEST_CHORD,
    SURELY_SHORTER,
    Cells,
    are_reached,
    beams_in_row,
    cells_around,
    have_few_beams,
    in_sight,
    range_needed,
    shared_cells,
)
from streameval.engine.search.leaves import leaf_points
from streameval.engine.search.tree import DEPTH, Tree, children, repeats
from streameval.engine.voxels.states import COUNTS, class_of, classified, merged

_TESTS_AT_ONCE = 1 << 27  # then the kernel returns, so that Ctrl-C acts
_STRETCH = 1.002  # bounds what a pose that counts as rigid can do to a length
# If a point of a ball is in front of a beam's end and the centre is not, the end is within one
# radius of the centre both along and across the beam: √2 radii in all, rounded up.
_RADII_TO_END = 1.5


class WorkArrays(NamedTuple):
    """Where vectors are taken apart and put together, lane by lane."""

    balls: Array  # (4, 16): x, y, z and the squared radius
    cells: Array  # (4, 16): the fields of `Cells`
    nearest: Array
    flags: Array
    tested: Array  # one number: the beams that were tried on single points


def work_arrays() -> WorkArrays:
    return WorkArrays(
        balls=np.empty((4, LANES), np.float32),
        cells=np.empty((4, LANES), np.uint32),
        nearest=np.empty(LANES, np.float32),
        flags=np.empty(LANES, np.uint32),
        tested=np.empty(1, np.int64),
    )


@kernel
def near_children(
    nodes: Array, first: int, parents: Array, scanner: Scanner, index: BeamIndex, found: Array
) -> int:
    """List the children of `parents` that the sector's beams may matter to."""
    count, pose = 0, scanner.scan_from_world
    shift = abs(pose[0, 3]) + abs(pose[1, 3]) + abs(pose[2, 3])
    for position in range(len(parents)):
        left, front, bottom, right, back, top = children(nodes, first + parents[position])
        x, y, z = (left + right) * 0.5, (front + back) * 0.5, (bottom + top) * 0.5
        diagonal = right - left, back - front, top - bottom
        # Both the centre and the points are rounded on their way into the scanner's frame.
        slack = (magnitude(x) + magnitude(y) + magnitude(z) + shift) * (2 * ROUNDING)
        radius = sqrt(dot(diagonal, diagonal)) * (0.5 * _STRETCH) + slack
        present = convert(left <= right, np.uint8)
        near = _near_balls(in_scanner_frame(pose, (x, y, z)), radius, present, scanner, index)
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
    wanted, chord = in_sight(scanner, index, direction, length, radius, present)
    if not bits(wanted > 0):
        return 0
    cells = shared_cells(cells_around(index, direction, chord), wanted)
    if not have_few_beams(index, cells):
        needed = where(wanted > 0, range_needed(scanner, length, radius), 0)
        return bits((wanted > 0) & are_reached(index, cells, needed))
    nearest, flags = _beam_by_beam(index, cells, Ball(centre, radius * radius))
    reach = _RADII_TO_END * radius + scanner.reach * (1 + ROUNDING)
    holds_scanner = chord > LONGEST_CHORD  # then beams that point away from the centre matter too
    return bits((wanted > 0) & ((flags > 0) | (nearest <= reach * reach) | holds_scanner))


@kernel
def observe_tree(
    tree: Tree,
    scanner: Scanner,
    index: BeamIndex,
    squared_tolerances: Array,
    states: Array,
    lists: Array,
    work: WorkArrays,
    first: int,
) -> int:
    """Descend level by level to the leaves in sight, and merge in the states that they get.

    It starts at the `first` of those leaves, and returns the one to go on with, or 0 at the end.
    The two `lists` take turns to hold the parents and their children.
    """
    _, points, nodes, levels = tree
    lists[DEPTH % 2, 0], count = 0, 1
    for level in range(DEPTH - 1, -1, -1):
        parents = lists[(level + 1) % 2][:count]
        count = near_children(nodes, levels[level], parents, scanner, index, lists[level % 2])
    work.tested[0] = 0
    for position in range(first, count):
        leaf, earlier = lists[0, position], lists[0, max(position - 1, 0)]
        state = load(states, LANES * leaf)
        if position and repeats(tree, leaf, earlier):
            store(states, LANES * leaf, load(states, LANES * earlier))
        elif bits(class_of(state) > 0):  # nothing can improve on the first class
            point = in_scanner_frame(scanner.scan_from_world, leaf_points(points, leaf))
            found = _try_leaf(point, state, scanner, index, squared_tolerances, work)
            store(states, LANES * leaf, merged(state, found))
            if work.tested[0] > _TESTS_AT_ONCE:
                return position + 1
    return 0


@inlined
def _try_leaf(
    point: Triple,
    known: Lanes,
    scanner: Scanner,
    index: BeamIndex,
    squared_tolerances: Array,
    work: WorkArrays,
) -> Lanes:
    """The states that this sector alone gives a leaf, as far as they add to those `known`."""
    direction, length = direction_and_range(point)
    radius = beam_radius(scanner, length)
    undecided = where(length < np.inf, class_of(known), 0)  # `observe_overflowing` has the others
    wanted, chord = in_sight(scanner, index, direction, length, radius, undecided)
    cells, balls = cells_around(index, direction, chord), Ball(point, radius * radius)
    shared = shared_cells(cells, wanted)
    if have_few_beams(index, shared):
        nearest, flags = _beam_by_beam(index, shared, balls)
    else:
        # Near the scanner a point is in countless beams. If all end far away, one says it all.
        in_the_open = bits(length + scanner.reach < index.shortest_range * SURELY_SHORTER)
        settled = in_the_open & bits(known & COUNTS > 0)
        pending, enough = bits(wanted > 0) & ~settled, squared_tolerances[0]
        nearest, flags = _point_by_point(index, cells, balls, pending, in_the_open, enough, work)
    return classified(nearest, flags, squared_tolerances)


@inlined
def _beam_by_beam(index: BeamIndex, cells: Cells, balls: Ball) -> tuple[Lanes, Lanes]:
    """Each beam against all points at once: their nearest ends, and their `COUNTS` flags."""
    nearest, flags = repeat(np.float32(np.inf)), repeat(np.uint32(0))
    for row in range(cells.first_row, cells.last_row + 1):
        start, stop = beams_in_row(index, row, cells)
        for number in range(np.uint64(start), np.uint64(stop)):
            distances, in_front = meet(one_beam(index.beams, number), balls)
            nearest, flags = minimum(distances, nearest), where(in_front, COUNTS, flags)
    return nearest, flags


@inlined
def _point_by_point(
    index: BeamIndex,
    cells: Cells,
    balls: Ball,
    pending: int,
    in_the_open: int,
    enough: Any,
    work: WorkArrays,
) -> tuple[Lanes, Lanes]:
    """The same for the `pending` lanes, with each point against sixteen beams at once."""
    for axis in range(3):
        store(work.balls[axis], 0, balls.centre[axis])
    store(work.balls[3], 0, balls.squared_radius)
    for field in range(4):
        store(work.cells[field], 0, cells[field])
    store(work.nearest, 0, repeat(np.float32(np.inf)))
    store(work.flags, 0, repeat(np.uint32(0)))
    while pending:
        lane, pending = first_lane(pending), pending & (pending - 1)
        x, y, z, squared_radius = _column(work.balls, lane)
        ball, own_cells = Ball((x, y, z), squared_radius), Cells(*_column(work.cells, lane))
        decisive = -(in_the_open >> lane & 1)
        nearest, in_front, tested = _one_point(index, own_cells, ball, enough, decisive)
        work.nearest[lane], work.flags[lane] = nearest, in_front
        work.tested[0] += tested
    return load(work.nearest, 0), load(work.flags, 0)


@inlined
def _column(rows: Array, lane: int) -> tuple[Any, Any, Any, Any]:
    at = np.uint64(lane)
    return rows[0, at], rows[1, at], rows[2, at], rows[3, at]


@inlined
def _one_point(
    index: BeamIndex, cells: Cells, ball: Ball, enough: Any, decisive: int
) -> tuple[Any, bool, int]:
    """The nearest end, whether the point is in front of any, and the number of beams tried.

    An end within the squared distance `enough` stops the search. So does being in front of one,
    if `decisive` has all bits set rather than none.
    """
    nearest, flags, tested = repeat(np.float32(np.inf)), 0, 0
    for row in range(cells.first_row, cells.last_row + 1):
        at, stop = beams_in_row(index, row, cells)
        tested += stop - at + LANES
        while True:  # a whole vector, even past `stop`: testing too many beams does no harm
            distances, in_front = meet(sixteen_beams(index.beams, at), ball)
            nearest, flags = minimum(distances, nearest), flags | bits(in_front)
            at += LANES
            if at >= stop or bits(nearest <= enough) | flags & decisive:
                break
        if row == cells.last_row or bits(nearest <= enough) | flags & decisive:
            break
    return smallest(nearest), flags != 0, tested
