"""Testing leaves of points against the laser beams of one sector.

Each step is taken for a whole batch of leaves before the next, because the processor overlaps only
short chains of steps.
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
    load,
    maximum,
    minimum,
    repeat,
    rough_multiply_add,
    smallest,
    store,
    where,
)
from streameval.engine.beams.bounds import (
    SURELY_SHORTER,
    Cells,
    beams_in_row,
    cells_around,
    count_beams,
    in_sight,
    shared_cells,
)
from streameval.engine.beams.index import (
    BeamIndex,
    beam_along,
    coordinate_along,
    one_beam,
    sixteen_beams,
)
from streameval.engine.beams.scanner import (
    Ball,
    Scanner,
    beam_radius,
    direction_and_range,
    in_scanner_frame,
    meet,
)
from streameval.engine.runtime.spool import aligned
from streameval.engine.search.leaves import leaf_points
from streameval.engine.voxels.states import COUNTS, class_of, classified, merged

POINTS, STATES = 0, 1  # the columns of a list of leaves: where each one's points and states start
A_COPY = -1  # in place of its points, for a leaf of nothing but the point that fills the one before
_BATCH = 8  # leaves
_MOST_TOGETHER = 128  # up to this many beams near a leaf, each is tried on all its points
_TESTS_AT_ONCE = 1 << 27  # then the kernel returns, so that Ctrl-C acts
# What a point still needs from this sector. Near the scanner it is in countless beams, but if they
# all end far away, the first that passes it says it all.
_NOTHING, _NEAREST_END, _ANY_BEAM = 0, 1, 2


class Batch(NamedTuple):
    """Each has a number, or a column, for each point."""

    balls: Array  # x, y, z and the squared radius
    cells: Array  # the fields of `Cells`, of which the rows that are done are taken off
    aims: Array  # a direction across and down the grid, and how far that of a beam may be, squared
    needs: Array
    nearest: Array
    flags: Array
    grazing: Array  # the beams that may touch a point of one leaf
    waiting: Array  # the points that are tried one by one
    stretches: Array  # of beams, for each of those: the start and the stop
    distances: Array  # sixteen for each of those

    @classmethod
    def empty(cls) -> "Batch":
        points = LANES * _BATCH
        return cls(
            balls=aligned((4, points), np.float32),
            cells=aligned((4, points), np.uint32),
            aims=aligned((3, points), np.float32),
            needs=aligned((points,), np.uint32),
            nearest=aligned((points,), np.float32),
            flags=aligned((points,), np.uint32),
            grazing=np.empty(_MOST_TOGETHER + 1, np.uint32),
            waiting=np.empty(points, np.uint32),
            stretches=np.empty((2, points), np.int64),
            distances=aligned((LANES * points,), np.float32),
        )


@kernel
def try_leaves(
    points: Array,
    states: Array,
    leaves: Array,
    scanner: Scanner,
    index: BeamIndex,
    squared_tolerances: Array,
    batch: Batch,
    found: Array,
    first: int,
) -> int:
    """Fill `found` with the states that this sector gives, as far as they add to those known.

    It starts at the `first` of `leaves`, and returns the one to go on with, or 0 at the end.
    """
    tested = 0
    for start in range(first, len(leaves), _BATCH):
        if tested > _TESTS_AT_ONCE:
            return start
        some = leaves[start : start + _BATCH]
        for slot in range(len(some)):
            _place(points, states, some[slot], scanner, batch, LANES * slot)
        for slot in range(len(some)):
            _aim(scanner, index, batch, LANES * slot)
        waiting = _try_together(index, batch, len(some))
        while waiting:
            tested += _try_next_rows(index, batch, waiting, squared_tolerances[0])
            waiting = _still_waiting(batch, waiting, squared_tolerances[0])
        for at in range(0, LANES * len(some), LANES):
            state = classified(load(batch.nearest, at), load(batch.flags, at), squared_tolerances)
            store(found, LANES * start + at, state)
    return 0


@kernel
def merge_states(leaves: Array, found: Array, states: Array) -> None:
    state = load(found, 0)
    for position in range(len(leaves)):
        at = leaves[position, STATES]
        if leaves[position, POINTS] != A_COPY:
            state = load(found, LANES * position)
        state = merged(load(states, at), state)
        store(states, at, state)


@inlined
def _place(
    points: Array, states: Array, leaf: Array, scanner: Scanner, batch: Batch, at: int
) -> None:
    """Put a leaf into the batch, in the scanner's frame. For now, `needs` has its known states."""
    is_copy = leaf[POINTS] == A_COPY
    packet = leaf_points(points[np.uint64(0 if is_copy else leaf[POINTS]) :], 0)
    centre = in_scanner_frame(scanner.scan_from_world, packet)
    for axis in range(3):
        store(batch.balls[axis], at, centre[axis])
    store(batch.needs, at, convert(load(states, leaf[STATES]), np.uint32) * int(not is_copy))


@inlined
def _aim(scanner: Scanner, index: BeamIndex, batch: Batch, at: int) -> None:
    """Work out what a leaf's points need, and in which cells to look for it."""
    known, (x, y, z, _) = load(batch.needs, at), _vectors(batch.balls, at)
    direction, length = direction_and_range((x, y, z))
    radius = beam_radius(scanner, length)
    # Nothing improves on the first class, and `observe_overflowing` has the infinite ranges.
    undecided = where(length < np.inf, class_of(known), 0)
    wanted, chord = in_sight(scanner, index, direction, length, radius, undecided)
    in_the_open = length + scanner.reach < index.shortest_range * SURELY_SHORTER
    needs = where(in_the_open, (known & COUNTS ^ COUNTS) * _ANY_BEAM, _NEAREST_END)
    needs = where(wanted > 0, needs, _NOTHING)
    store(batch.needs, at, needs)
    store(batch.aims[0], at, coordinate_along(index.columns, direction))
    store(batch.aims[1], at, coordinate_along(index.rows, direction))
    store(batch.aims[2], at, where(needs > 0, chord * chord, -1))
    store(batch.balls[3], at, radius * radius)
    cells = cells_around(index, direction, chord)
    for field in range(4):
        store(batch.cells[field], at, cells[field])


@inlined
def _try_together(index: BeamIndex, batch: Batch, leaves: int) -> int:
    """Finish the leaves that are near few beams. Returns how many points of the others wait."""
    waiting = 0
    for at in range(0, LANES * leaves, LANES):
        cells = shared_cells(Cells(*_vectors(batch.cells, at)), load(batch.needs, at))
        nearest, lead = repeat(np.float32(np.inf)), repeat(np.float32(0))
        if count_beams(index, cells, _MOST_TOGETHER) <= _MOST_TOGETHER:
            x, y, z, squared_radius = _vectors(batch.balls, at)
            for position in range(_list_grazing(index, cells, batch, at)):
                beam = one_beam(index.beams, batch.grazing[position])
                distances, ahead = meet(beam, Ball((x, y, z), squared_radius))
                nearest, lead = minimum(distances, nearest), maximum(ahead, lead)
        else:
            for lane in range(LANES):
                batch.waiting[np.uint64(waiting)] = at + lane
                waiting += batch.needs[np.uint64(at + lane)] != _NOTHING
        store(batch.nearest, at, nearest)
        store(batch.flags, at, convert(lead > 0, np.uint32) * COUNTS)
    return waiting


@inlined
def _list_grazing(index: BeamIndex, cells: Cells, batch: Batch, at: int) -> int:
    """Of the beams in a leaf's cells, most pass between its points. Two coordinates show that."""
    x, y, most = load(batch.aims[0], at), load(batch.aims[1], at), load(batch.aims[2], at)
    count = 0
    for row in range(cells.first_row, cells.last_row + 1):
        start, stop = beams_in_row(index, row, cells)
        for number in range(np.uint64(start), np.uint64(stop)):
            u = x - beam_along(index.columns, index.beams, number)
            v = y - beam_along(index.rows, index.beams, number)
            batch.grazing[np.uint64(count)] = number
            count += bits(rough_multiply_add(u, u, v * v) <= most) != 0
    return count


@inlined
def _try_next_rows(index: BeamIndex, batch: Batch, waiting: int, enough: Any) -> int:
    """Each waiting point against a row of its cells, sixteen beams at once. Returns their number.

    An end within the squared distance `enough` stops a point's search.
    """
    tested, (starts, stops) = 0, (batch.stretches[0], batch.stretches[1])
    for slot in range(waiting):
        cells = Cells(*_column(batch.cells, batch.waiting[slot]))
        starts[slot], stops[slot] = beams_in_row(index, cells.first_row, cells)
    for slot in range(waiting):
        point, at, stop = batch.waiting[slot], starts[slot], stops[slot]
        x, y, z, squared_radius = _column(batch.balls, point)
        ball, nearest, flags = Ball((x, y, z), squared_radius), repeat(np.float32(np.inf)), 0
        tested += stop - at + LANES
        while True:  # a whole vector, even past `stop`: testing too many beams does no harm
            distances, ahead = meet(sixteen_beams(index.beams, at), ball)
            nearest, flags, at = minimum(distances, nearest), flags | bits(ahead > 0), at + LANES
            if at >= stop or bits(nearest <= enough) or (flags and batch.needs[point] == _ANY_BEAM):
                break
        store(batch.distances, LANES * slot, nearest)
        batch.flags[point] |= flags != 0
    return tested


@inlined
def _still_waiting(batch: Batch, waiting: int, enough: Any) -> int:
    kept = 0
    for slot in range(waiting):
        point = batch.waiting[slot]
        nearest = smallest(minimum(load(batch.distances, LANES * slot), batch.nearest[point]))
        batch.nearest[point] = nearest
        batch.cells[0, point] += 1
        cells = Cells(*_column(batch.cells, point))
        is_answered = (nearest <= enough) | (batch.needs[point] == _ANY_BEAM) & batch.flags[point]
        batch.waiting[np.uint64(kept)] = point
        kept += (cells.first_row <= cells.last_row) & (is_answered == 0)
    return kept


@inlined
def _vectors(rows: Array, at: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return load(rows[0], at), load(rows[1], at), load(rows[2], at), load(rows[3], at)


@inlined
def _column(rows: Array, at: Any) -> tuple[Any, Any, Any, Any]:
    return rows[0, at], rows[1, at], rows[2, at], rows[3, at]
