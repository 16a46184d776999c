"""Bounds on which beams of a sector can matter to a ball. Each errs on the side of too many."""

from typing import NamedTuple

import numpy as np

from streameval.compiled.jit import inlined
from streameval.compiled.lanes import LANES, NOUGHT, Lanes, largest, maximum, smallest, where
from streameval.engine.beams.index import BeamIndex, cell_along
from streameval.engine.beams.scanner import ROUNDING, Scanner, Triple, dot

_PAST_ALL_CELLS = 2**31
LONGEST_CHORD = 2  # between two directions
# A comparison of ranges rests on five rounded values: the point's range, the beam's range and
# direction, the distance along the beam, and the distance to its end.
SURELY_SHORTER = 1 - 5 * ROUNDING
# A beam that touches a ball is within an angle asin(s) of its centre, where s = radius / range.
# That angle's chord is 2 sin(asin(s) / 2) = s (1 + c s²). The series gives c = 1/8 at s = 0, and c
# rises to √2 - 1 = 0.4142 at s = 1, where the chord is √2. This is that, rounded up.
_CHORD_EXCESS = 0.42
_SINE_AROUND_SCANNER = 0.99  # from 1 on, a ball holds the scanner and touches every beam


class Cells(NamedTuple):
    """A rectangle of the index's grid, or one for each lane."""

    first_row: Lanes
    last_row: Lanes
    first_column: Lanes
    stop_column: Lanes


@inlined
def in_sight(
    scanner: Scanner,
    index: BeamIndex,
    direction: Triple,
    length: Lanes,
    radius: Lanes,
    wanted: Lanes,
) -> tuple[Lanes, Lanes]:
    """`wanted`, zeroed where the sector cannot matter; and how far a beam's direction may be."""
    sine = radius / length * (1 + ROUNDING) + ROUNDING
    chord = sine * (1 + _CHORD_EXCESS * sine * sine)
    chord = where(sine < _SINE_AROUND_SCANNER, chord, 2 * LONGEST_CHORD)
    (x, y, z), (left, front, bottom, right, back, top) = direction, index.direction_box
    apart = (
        maximum(maximum(left - x, x - right), NOUGHT),
        maximum(maximum(front - y, y - back), NOUGHT),
        maximum(maximum(bottom - z, z - top), NOUGHT),
    )
    beside = dot(apart, apart) > chord * chord
    behind = range_needed(scanner, length, radius) > index.longest_range
    return where(beside | behind, 0, wanted), chord


@inlined
def range_needed(scanner: Scanner, length: Lanes, radius: Lanes) -> Lanes:
    """A shorter beam neither passes a ball nor ends within the largest tolerance of it."""
    return maximum(length * SURELY_SHORTER - radius - scanner.reach * (1 + ROUNDING), 0)


@inlined
def cells_around(index: BeamIndex, direction: Triple, chord: Lanes) -> Cells:
    return Cells(
        cell_along(index.rows, direction, 0 - chord),
        cell_along(index.rows, direction, chord),
        cell_along(index.columns, direction, 0 - chord),
        cell_along(index.columns, direction, chord) + 1,
    )


@inlined
def shared_cells(cells: Cells, wanted: Lanes) -> Cells:
    """One rectangle for all wanted lanes; without rows if there are none."""
    return Cells(
        smallest(where(wanted > 0, cells.first_row, _PAST_ALL_CELLS)),
        largest(where(wanted > 0, cells.last_row, 0)),
        smallest(where(wanted > 0, cells.first_column, _PAST_ALL_CELLS)),
        largest(where(wanted > 0, cells.stop_column, 0)),
    )


@inlined
def beams_in_row(index: BeamIndex, row: int, cells: Cells) -> tuple[Lanes, Lanes]:
    """Where they start and stop in the index."""
    row_start = row * index.columns.cells
    start = index.starts[np.uint64(row_start + cells.first_column)]
    stop = index.starts[np.uint64(row_start + cells.stop_column)]
    return np.int64(start), np.int64(stop)


@inlined
def count_beams(index: BeamIndex, cells: Cells, most: int) -> int:
    """It stops past `most`. Each row counts as one more, because an empty one takes time too."""
    count = 0
    for row in range(cells.first_row, cells.last_row + 1):
        start, stop = beams_in_row(index, row, cells)
        count += stop - start + 1
        if count > most:
            break
    return count


@inlined
def are_reached(index: BeamIndex, cells: Cells, needed: Lanes) -> Lanes:
    """Whether any beam in the cells is as long as needed. This rules out what is hidden."""
    longest, enough = np.float32(0), largest(needed)
    for row in range(cells.first_row, cells.last_row + 1):
        start, stop = beams_in_row(index, row, cells)
        for vector in range(np.uint64(start >> 4), np.uint64((stop + LANES - 1) >> 4)):
            longest = max(longest, index.longest_of_vector[vector])
        if longest >= enough:
            break
    return needed <= longest
