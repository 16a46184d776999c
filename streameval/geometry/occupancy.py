"""A region of space that is given as a grid of cells."""

from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel


class Occupancy(NamedTuple):
    bits: Array  # one for each cell, x running fastest
    shape: tuple[int, ...]
    first_centre: Array
    step: float

    @classmethod
    def of(cls, cells: Array, first_centre: Array, step: float) -> "Occupancy":
        """From values by x, y and z, of which all but 0 are set."""
        flat = cells.ravel("F")
        bits = np.packbits(flat != 0 if flat.dtype.kind == "f" else flat, bitorder="little")
        return cls(bits, cells.shape, first_centre, step)

    def contains(self, points: Array) -> Array:
        """Whether the cell nearest to each float64 point is there and set."""
        found = np.empty(len(points), bool)
        _look_up(self, points, found)
        return found


@kernel
def _look_up(grid: Occupancy, points: Array, found: Array) -> None:
    bits, (length, width, height), first, step = grid
    for row in range(len(points)):
        i = np.rint((points[row, 0] - first[0]) / step)
        j = np.rint((points[row, 1] - first[1]) / step)
        k = np.rint((points[row, 2] - first[2]) / step)
        found[row] = False
        if 0 <= i < length and 0 <= j < width and 0 <= k < height:
            cell = int(i + length * (j + width * k))
            found[row] = bits[cell >> 3] >> (cell & 7) & 1
