"""Testing a tree's points against the laser beams of one sector.

Only `_try_beams` decides anything, in the official program's float32 arithmetic. The rest finds
the beams worth testing, and errs on the side of too many.
"""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.engine.beam_index import Triple, cell_along, direction_and_range, dot
from streameval.engine.leaves import leaf_points
from streameval.engine.states import COUNTS
from streameval.engine.tree import DEPTH, children
from streameval.jit import inlined, kernel
from streameval.lanes import (
    LANES,
    Lanes,
    bits,
    convert,
    first_lane,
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

# The scanner's `scan_from_world` (3×4), start radius, tangent of the half-angle, largest tolerance.
Scanner = tuple[Array, Any, Any, Any]
Index = tuple[Array, Array, Array, Array]  # the fields of a `BeamIndex`
_ROUNDING = 2e-6  # bounds the relative error of the float32 steps
_STRETCH = 1.002  # bounds what a pose that counts as rigid can do to a length


@kernel
def near_children(
    nodes: Array, first: int, parents: Array, scanner: Scanner, extent: Array, found: Array
) -> int:
    """List the children of `parents` that may hold a point in one of the sector's beams."""
    count, pose = 0, scanner[0]
    distance = abs(pose[0, 3]) + abs(pose[1, 3]) + abs(pose[2, 3])
    for position in range(len(parents)):
        a, b, c, d, e, f = children(nodes, first + parents[position])
        centre = (a + d) * 0.5, (b + e) * 0.5, (c + f) * 0.5
        diagonal = d - a, e - b, f - c
        size = magnitude(centre[0]) + magnitude(centre[1]) + magnitude(centre[2]) + distance
        radius = sqrt(dot(diagonal, diagonal)) * (0.5 * _STRETCH) + size * _ROUNDING
        direction, length = direction_and_range(_in_scanner_frame(pose, centre))
        radius += _beam_radius(scanner, length + radius)
        missed, _ = _out_of_sight(scanner, extent, direction, length, radius)
        near = bits(a <= d) & ~missed
        while near:
            found[count] = LANES * parents[position] + first_lane(near)
            count, near = count + 1, near & (near - 1)
    return count


@kernel
def observe_tree(
    tree: tuple[Array, Array, Array],
    scanner: Scanner,
    index: Index,
    squared_tolerances: Array,
    states: Array,
    work: tuple[Array, Array, Array],
) -> None:
    points, nodes, levels = tree
    lists, numbers, cells = work
    lists[DEPTH % 2, 0], count = 0, 1
    for level in range(DEPTH - 1, -1, -1):
        parents = lists[(level + 1) % 2][:count]
        count = near_children(nodes, levels[level], parents, scanner, index[3], lists[level % 2])
    for position in range(count):
        leaf = lists[0, position]
        state = load(states, LANES * leaf)
        undecided = bits(state > COUNTS)  # nothing can improve on the first class
        if undecided:
            point = _in_scanner_frame(scanner[0], leaf_points(points, leaf))
            found = _try_leaf(point, undecided, scanner, index, squared_tolerances, numbers, cells)
            merged = minimum(state | COUNTS, found | COUNTS) ^ COUNTS | (state | found) & COUNTS
            store(states, LANES * leaf, merged)


@inlined
def _try_leaf(
    point: Triple,
    undecided: int,
    scanner: Scanner,
    index: Index,
    squared_tolerances: Array,
    numbers: Array,
    cells: Array,
) -> Lanes:
    """The states that this sector alone gives a leaf. Each lane is spilled and tested in turn."""
    beams, starts, grid, extent = index
    direction, length = direction_and_range(point)
    radius = _beam_radius(scanner, length)
    missed, chord = _out_of_sight(scanner, extent, direction, length, radius)
    columns = int(grid[0, 3]) + 1
    first_row = cell_along(grid, 1, direction, 0 - chord) * columns
    store(cells, 0, first_row + cell_along(grid, 0, direction, 0 - chord))
    store(cells, LANES, first_row + cell_along(grid, 0, direction, chord) + 1)
    store(cells, 2 * LANES, cell_along(grid, 1, direction, chord) * columns - first_row)
    store(cells, 3 * LANES, repeat(np.uint32(0)))
    store(numbers, 0, point[0])
    store(numbers, LANES, point[1])
    store(numbers, 2 * LANES, point[2])
    store(numbers, 3 * LANES, radius * radius)
    store(numbers, 4 * LANES, repeat(np.float32(np.inf)))
    pending = undecided & ~missed
    while pending:
        lane = first_lane(pending)
        pending &= pending - 1
        numbers[4 * LANES + lane], cells[3 * LANES + lane] = _try_point(
            beams, starts, columns, cells[lane:], numbers[lane:], squared_tolerances[0]
        )
    nearest, state = load(numbers, 4 * LANES), load(cells, 3 * LANES)
    for position in range(len(squared_tolerances)):
        state = where(nearest > squared_tolerances[position], state + 2, state)
    return convert(state, np.uint8)


@inlined
def _try_point(
    beams: Array, starts: Array, columns: int, cells: Array, numbers: Array, enough: Any
) -> tuple[Any, bool]:
    """The squared distance to the nearest end of a point's beams, and whether it is before one."""
    point = numbers[0], numbers[LANES], numbers[2 * LANES]
    nearest, in_front = repeat(np.float32(np.inf)), 0
    row = 0
    while True:
        start = int(starts[np.uint64(row + cells[0])])
        stop = int(starts[np.uint64(row + cells[LANES])])
        while True:  # a whole vector, even past `stop`: testing too many beams does no harm
            distances, ahead = _try_beams(beams, start, point, numbers[3 * LANES])
            nearest, in_front = minimum(distances, nearest), in_front | ahead
            start += LANES
            if start >= stop or bits(nearest <= enough):
                break
        row += columns
        if row > cells[2 * LANES] or bits(nearest <= enough):
            return smallest(nearest), in_front != 0


@inlined
def _try_beams(beams: Array, start: int, p: Triple, squared_radius: Any) -> tuple[Lanes, int]:
    s = load(beams[0], start), load(beams[1], start), load(beams[2], start)
    u = load(beams[3], start), load(beams[4], start), load(beams[5], start)
    along = dot(u, p)
    aside = p[0] - along * u[0], p[1] - along * u[1], p[2] - along * u[2]
    in_beam = (along >= 0) & (dot(aside, aside) <= squared_radius)
    to_end = p[0] - s[0], p[1] - s[1], p[2] - s[2]
    in_front = in_beam & (along < load(beams[6], start))
    return where(in_beam, dot(to_end, to_end), np.inf), bits(in_front)


@inlined
def _in_scanner_frame(pose: Array, point: Triple) -> Triple:
    x = dot((pose[0, 0], pose[0, 1], pose[0, 2]), point) + pose[0, 3]
    y = dot((pose[1, 0], pose[1, 1], pose[1, 2]), point) + pose[1, 3]
    return x, y, dot((pose[2, 0], pose[2, 1], pose[2, 2]), point) + pose[2, 3]


@inlined
def _beam_radius(scanner: Scanner, length: Lanes) -> Lanes:
    return scanner[1] + length * scanner[2]


@inlined
def _out_of_sight(
    scanner: Scanner, extent: Array, direction: Triple, length: Lanes, radius: Lanes
) -> tuple[int, Lanes]:
    """Which balls no beam of the sector can matter to, and how far a beam's direction can be."""
    sine = radius / length * (1 + _ROUNDING) + _ROUNDING
    chord = where(sine < 0.99, sine * (1 + 0.42 * sine * sine), 4)
    apart = (
        maximum(maximum(extent[0] - direction[0], direction[0] - extent[3]), 0),
        maximum(maximum(extent[1] - direction[1], direction[1] - extent[4]), 0),
        maximum(maximum(extent[2] - direction[2], direction[2] - extent[5]), 0),
    )
    behind = length * (1 - 4 * _ROUNDING) - radius > (extent[6] + scanner[3]) * (1 + _ROUNDING)
    return bits((dot(apart, apart) > chord * chord) | behind), chord
