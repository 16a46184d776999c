"""One sector of a scan, sorted by direction.

Directions are unit vectors. They are binned on two of their coordinates, which needs no
trigonometry and has no poles. Cells are tall and narrow, so that the beams near a direction are
usually one stretch of one row, and fit one vector.
"""

import math
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    convert,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    sqrt,
    store,
    where,
)
from streameval.engine.search.leaves import enclosing, grown, leaf_point, leaf_points, pack, padded
from streameval.engine.search.ordering import starts_from_counts

_CELL_WIDTH, _CELL_HEIGHT = 0.5, 2.0  # in spacings of the beams
Triple = tuple[Lanes, Lanes, Lanes]


class BeamIndex(NamedTuple):
    beams: Array  # (7, n): the scan points, their directions and their ranges
    longest: Array  # of each sixteen ranges
    starts: Array  # of each cell in `beams`, row after row
    grid: Array  # (2, 4): for columns and rows, the axis, its origin, its scale and the last cell
    extent: Array  # the box of the directions, the longest range, and the shortest
    columns: int

    @classmethod
    def build(cls, rows: Array) -> "BeamIndex":
        kept = np.empty(len(rows), np.uint32)
        kept = kept[: _without_repeats(rows.view(np.uint32), kept)]
        count = padded(len(kept))
        points, extent = np.empty(3 * count, np.float32), np.empty(8, np.float32)
        pack(rows, kept, points)
        _measure(points, extent)
        grid = _grid(extent.tolist(), count)
        columns = int(grid[0, 3]) + 1
        starts = np.zeros(columns * int(grid[1, 3] + 1) + 1, np.uint32)
        # Any vector of beams can be loaded; the offset keeps the rows in different cache sets.
        beams = np.empty((7, count + 3 * LANES), np.float32)
        longest = np.empty(beams.shape[1] // LANES, np.float32)
        _sort(points, grid, np.empty(count, np.uint32), starts, beams, longest)
        return cls(beams, longest, starts, grid, extent, columns)


def _grid(extent: list[float], count: int) -> Array:
    sides = [max(extent[axis + 3] - extent[axis], 1e-9) for axis in range(3)]
    across, down, _ = sorted(range(3), key=lambda axis: -sides[axis])
    spacing = math.sqrt(sides[across] * sides[down] / count)
    columns = min(math.ceil(sides[across] / (_CELL_WIDTH * spacing)), count)
    rows = math.ceil(sides[down] / (_CELL_HEIGHT * spacing))
    axes = (across, columns), (down, rows)
    return np.array([(a, extent[a], cells / sides[a], cells - 1) for a, cells in axes], np.float32)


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
def dot(a: Triple, b: Triple) -> Lanes:
    """The order of the sum is the official program's."""
    return a[0] * b[0] + (a[1] * b[1] + a[2] * b[2])


@inlined
def direction_and_range(point: Triple) -> tuple[Triple, Lanes]:
    """The origin, which scanners write for "no return", has the direction (0, 0, 0)."""
    length = sqrt(dot(point, point))
    divisor = where(length > 0, length, 1)
    return (point[0] / divisor, point[1] / divisor, point[2] / divisor), length


@inlined
def cell_along(grid: Array, side: int, direction: Triple, offset: Lanes) -> Lanes:
    """The column (side 0) or row (side 1) of a direction that is moved along it by `offset`."""
    axis = grid[side, 0]
    value = direction[0] if axis == 0 else direction[1] if axis == 1 else direction[2]
    cell = (value + offset - grid[side, 1]) * grid[side, 2]
    return convert(minimum(maximum(cell, 0), grid[side, 3]), np.uint32)


@kernel
def _without_repeats(rows: Array, kept: Array) -> int:
    """Millions of copies of one beam would otherwise be tried on every point near it."""
    kept[0], count = 0, 1
    for row in range(1, len(rows)):
        a, b = rows[np.uint64(row)], rows[np.uint64(row - 1)]
        kept[np.uint64(count)] = row
        count += (a[0] != b[0]) | (a[1] != b[1]) | (a[2] != b[2])
    return count


@kernel
def _measure(points: Array, extent: Array) -> None:
    (x, y, z), longest = direction_and_range(leaf_points(points, 0))
    box, shortest = (x, y, z, x, y, z), longest
    for leaf in range(1, len(points) // (3 * LANES)):
        (x, y, z), length = direction_and_range(leaf_points(points, leaf))
        box, longest = grown(box, x, y, z), maximum(longest, length)
        shortest = minimum(shortest, length)
    extent[0], extent[1], extent[2], extent[3], extent[4], extent[5] = enclosing(box)
    extent[6], extent[7] = largest(longest), smallest(shortest)


@kernel
def _sort(
    points: Array, grid: Array, cells: Array, starts: Array, beams: Array, longest: Array
) -> None:
    columns, places = int(grid[0, 3]) + 1, starts[1:]
    for leaf in range(len(cells) // LANES):
        direction, _ = direction_and_range(leaf_points(points, leaf))
        row, column = cell_along(grid, 1, direction, 0), cell_along(grid, 0, direction, 0)
        store(cells, LANES * leaf, row * columns + column)
    for point in range(len(cells)):
        places[cells[point]] += 1
    starts_from_counts(places)
    x, y, z = beams[0], beams[1], beams[2]
    for point in range(len(cells)):
        slot = places[cells[point]]
        places[cells[point]] += 1
        x[slot], y[slot], z[slot] = leaf_point(points, point >> 4, point & 15)
    for spare in range(len(cells), len(x)):
        x[spare], y[spare], z[spare] = x[0], y[0], z[0]
    for start in range(0, len(x), LANES):
        direction, length = direction_and_range((load(x, start), load(y, start), load(z, start)))
        store(beams[3], start, direction[0])
        store(beams[4], start, direction[1])
        store(beams[5], start, direction[2])
        store(beams[6], start, length)
        longest[start // LANES] = largest(length)
