"""A region of space that is given as a grid of cells."""

from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel


class Occupancy(NamedTuple):
    cells: Array  # booleans by x, y and z
    first_centre: Array
    step: float

    def contains(self, points: Array) -> Array:
        """Whether the cell nearest to each float64 point is there and set."""
        found = np.empty(len(points), bool)
        _look_up(self, points, found)
        return found


@kernel
def _look_up(grid: Occupancy, points: Array, found: Array) -> None:
    cells, first, step = grid
    for row in range(len(points)):
        i = np.rint((points[row, 0] - first[0]) / step)
        j = np.rint((points[row, 1] - first[1]) / step)
        k = np.rint((points[row, 2] - first[2]) / step)
        inside = 0 <= i < cells.shape[0] and 0 <= j < cells.shape[1] and 0 <= k < cells.shape[2]
        found[row] = inside and cells[int(i), int(j), int(k)]
