"""One sector of a scan, sorted by direction.

Directions are unit vectors. They are binned on two of their coordinates, which needs no
trigonometry and has no poles. Cells are tall and narrow, so that the beams near a direction are
usually one stretch of one row, and fit one vector.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    NOUGHT,
    Lanes,
    convert,
    largest,
    load,
    load_points,
    maximum,
    minimum,
    smallest,
    store,
)
from streameval.engine.beams.scanner import Beam, Triple, direction_and_range
from streameval.engine.search.leaves import (
    Box,
    enclosing,
    grown,
    padded,
    vector_start,
)
from streameval.engine.storage.grouping import starts_from_counts

_CELL_WIDTH, _CELL_HEIGHT = 0.5, 2.0  # in spacings of the beams
_PROBE_STEP = 251  # fewer copies of a beam than this may go unnoticed
_END, _DIRECTION, _RANGE = 0, 3, 6  # the first row of each in `BeamIndex.beams`


class GridSide(NamedTuple):
    """How directions fall into the grid's columns, or into its rows."""

    axis: int  # the coordinate of a direction that decides
    cells: int
    origin: Any  # float32, as are the next two
    cells_per_unit: Any
    last_cell: Any

    @classmethod
    def across(cls, axis: int, cells: int, origin: float, width: float) -> "GridSide":
        return cls(axis, cells, *np.array([origin, cells / width, cells - 1], np.float32))


class BeamIndex(NamedTuple):
    beams: Array  # (7, n): the scan points, their directions and their ranges
    longest_of_vector: Array  # of each sixteen ranges
    starts: Array  # of each cell in `beams`, row after row
    columns: GridSide
    rows: GridSide
    direction_box: Box  # float32, as are the ranges
    shortest_range: Any
    longest_range: Any

    @classmethod
    def build(cls, ends: Array) -> "BeamIndex":
        points = _without_repeats(ends).reshape(-1)
        count = len(points) // 3
        box, shortest, longest = _measure(points)
        columns, rows = _grid(box, count)
        # Any vector of beams can be loaded; the offset keeps the rows in different cache sets.
        beams = np.empty((_RANGE + 1, padded(count) + 3 * LANES), np.float32)
        index = cls(
            beams=beams,
            longest_of_vector=np.empty(beams.shape[1] // LANES, np.float32),
            starts=np.zeros(columns.cells * rows.cells + 1, np.uint32),
            columns=columns,
            rows=rows,
            direction_box=tuple(np.array(box, np.float32)),
            shortest_range=np.float32(shortest),
            longest_range=np.float32(longest),
        )
        _sort(points, np.empty(count, np.uint32), index)
        _derive(beams, index.longest_of_vector)
        return index

    @property
    def ends(self) -> Array:
        """With `starts`, all that is worth keeping: the other arrays follow from it."""
        return self.beams[_END:_DIRECTION]

    def emptied(self) -> "BeamIndex":
        nothing = np.empty(0)
        return self._replace(beams=nothing, longest_of_vector=nothing, starts=nothing)

    def refilled(self, ends: Array, starts: Array) -> "BeamIndex":
        beams = np.empty((_RANGE + 1, ends.shape[1]), np.float32)
        longest = np.empty(ends.shape[1] // LANES, np.float32)
        beams[_END:_DIRECTION] = ends
        _derive(beams, longest)
        return self._replace(beams=beams, longest_of_vector=longest, starts=starts)

    def ends_and_directions(self) -> tuple[Array, Array]:
        """Each (n, 3)."""
        return self.beams[_END:_DIRECTION].T.copy(), self.beams[_DIRECTION:_RANGE].T.copy()


def _grid(box: Box, count: int) -> tuple[GridSide, GridSide]:
    """Columns and rows, along the two longest sides of the directions' box."""
    sides = [max(float(box[axis + 3]) - float(box[axis]), 1e-9) for axis in range(3)]
    across, down, _ = sorted(range(3), key=lambda axis: -sides[axis])
    spacing = math.sqrt(sides[across] * sides[down] / count)
    columns = min(math.ceil(sides[across] / (_CELL_WIDTH * spacing)), count)
    rows = math.ceil(sides[down] / (_CELL_HEIGHT * spacing))
    return (
        GridSide.across(across, columns, box[across], sides[across]),
        GridSide.across(down, rows, box[down], sides[down]),
    )


def directions(rows: Array) -> Array:
    """The keys that cut a scan into sectors."""
    keys = np.empty_like(rows)
    _normalise(rows.reshape(-1), keys.reshape(-1))
    return keys


@kernel
def _normalise(rows: Array, keys: Array) -> None:
    for point in range(len(rows) // 3):
        ix, iy, iz = np.uint64(3 * point), np.uint64(3 * point + 1), np.uint64(3 * point + 2)
        x, y, z = rows[ix], rows[iy], rows[iz]
        scale = np.float32(1) / np.sqrt(x * x + y * y + z * z + np.float32(1e-30))
        keys[ix], keys[iy], keys[iz] = x * scale, y * scale, z * scale


@inlined
def coordinate_along(side: GridSide, direction: Triple) -> Lanes:
    x, y, z = direction
    return x if side.axis == 0 else y if side.axis == 1 else z


@inlined
def beam_along(side: GridSide, beams: Array, at: Any) -> Any:
    """The same for one beam."""
    return beams[np.uint64(_DIRECTION + side.axis), at]


@inlined
def cell_along(side: GridSide, direction: Triple, offset: Lanes) -> Lanes:
    """The column or row of a direction that is moved along that side by `offset`."""
    cell = (coordinate_along(side, direction) + offset - side.origin) * side.cells_per_unit
    return convert(convert(minimum(maximum(cell, NOUGHT), side.last_cell), np.int32), np.uint32)


@inlined
def one_beam(beams: Array, at: Any) -> Beam:
    end = beams[_END, at], beams[_END + 1, at], beams[_END + 2, at]
    direction = beams[_DIRECTION, at], beams[_DIRECTION + 1, at], beams[_DIRECTION + 2, at]
    return Beam(end, direction, beams[_RANGE, at])


@inlined
def sixteen_beams(beams: Array, at: int) -> Beam:
    return Beam(_triple(beams, _END, at), _triple(beams, _DIRECTION, at), load(beams[_RANGE], at))


@inlined
def _triple(beams: Array, row: int, at: int) -> Triple:
    return load(beams[row], at), load(beams[row + 1], at), load(beams[row + 2], at)


def _without_repeats(ends: Array) -> Array:
    """Millions of copies of one beam would otherwise be tried on every point near it.

    A few beams are repeated instead, to fill a vector.
    """
    if (ends[:-1:_PROBE_STEP] == ends[1::_PROBE_STEP]).all(axis=1).any():
        is_new = np.r_[True, (ends[1:] != ends[:-1]) @ np.ones(3, bool)]
        ends = ends.compress(is_new, axis=0)
    return ends if len(ends) >= LANES else np.resize(ends, (LANES, 3))


@kernel
def _measure(points: Array) -> tuple[Box, float, float]:
    """The box of the directions, the shortest range and the longest."""
    (x, y, z), longest = direction_and_range(load_points(points, 0))
    box, shortest, count = (x, y, z, x, y, z), longest, len(points) // 3
    for first in range(LANES, count, LANES):
        start = vector_start(first, count)
        (x, y, z), length = direction_and_range(load_points(points, 3 * start))
        box, longest = grown(box, x, y, z), maximum(longest, length)
        shortest = minimum(shortest, length)
    return enclosing(box), smallest(shortest), largest(longest)


@kernel
def _sort(points: Array, cells: Array, index: BeamIndex) -> None:
    """Fill in the ends and the starts, by a counting sort. `cells` is room for each one's cell."""
    beams, places = index.beams, index.starts[1:]
    for first in range(0, len(cells), LANES):
        start = vector_start(first, len(cells))
        direction, _ = direction_and_range(load_points(points, 3 * start))
        row, column = cell_along(index.rows, direction, 0), cell_along(index.columns, direction, 0)
        store(cells, start, row * index.columns.cells + column)
    for point in range(len(cells)):
        places[cells[point]] += 1
    starts_from_counts(places)
    x, y, z = beams[_END], beams[_END + 1], beams[_END + 2]
    for point in range(len(cells)):
        slot, end = places[cells[point]], points[np.uint64(3 * point) :]
        places[cells[point]] += 1
        x[slot], y[slot], z[slot] = end[0], end[1], end[2]
    for spare in range(len(cells), len(x)):
        x[spare], y[spare], z[spare] = x[0], y[0], z[0]


@kernel
def _derive(beams: Array, longest_of_vector: Array) -> None:
    """The directions and ranges, from the ends."""
    for start in range(0, beams.shape[1], LANES):
        direction, length = direction_and_range(_triple(beams, _END, start))
        store(beams[_DIRECTION], start, direction[0])
        store(beams[_DIRECTION + 1], start, direction[1])
        store(beams[_DIRECTION + 2], start, direction[2])
        store(beams[_RANGE], start, length)
        longest_of_vector[start // LANES] = largest(length)
