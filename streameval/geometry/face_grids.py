"""Points on triangles by DTU's rule: a grid along the two edges at each one's first corner.

The steps along both edges grow as the angle between them closes, so that a cell's area stays at
least `spacing²`. A triangle with an edge shorter than its step gets no point.
"""

import math
from collections.abc import Iterator

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.geometry.planes import Vector, cross

_TRIANGLE, _ROW, _COLUMN = range(3)  # of `place`: where sampling goes on


def grid_steps(triangles: Array, spacing: float) -> Array:
    """For (n, 3, 3) triangles, how often each edge is divided. Half the product are points."""
    steps = np.zeros((len(triangles), 2))
    _count_steps(triangles, spacing, steps)
    return steps


def grid_samples(triangles: Array, spacing: float, size: int) -> Iterator[Array]:
    """In chunks of at most `size`."""
    steps, place = grid_steps(triangles, spacing), np.zeros(3, np.int64)
    while place[_TRIANGLE] < len(triangles):
        samples = np.empty((size, 3))
        yield samples[: _sample(triangles, steps, place, samples)]


@kernel
def _count_steps(triangles: Array, spacing: float, steps: Array) -> None:
    for number in range(len(triangles)):
        a, b = _edge(triangles[number], 1), _edge(triangles[number], 2)
        parallelogram = _length(cross(a, b))
        step = spacing * math.sqrt(_length(a) * _length(b) / parallelogram)
        rows, columns = np.floor(_length(a) / step), np.floor(_length(b) / step)
        if rows > 0 and columns > 0:  # neither is for a triangle that is flat or not finite
            steps[number, 0], steps[number, 1] = rows, columns


@kernel
def _sample(triangles: Array, steps: Array, place: Array, samples: Array) -> int:
    count, row, column = 0, place[_ROW], place[_COLUMN]
    for number in range(place[_TRIANGLE], len(triangles)):
        corners = triangles[number]
        a, b = _edge(corners, 1), _edge(corners, 2)
        while row < steps[number, 0]:
            along_a, along_b = (row + 0.5) / steps[number, 0], (column + 0.5) / steps[number, 1]
            if along_a + along_b >= 1:
                row, column = row + 1, 0
            elif count == len(samples):
                place[_TRIANGLE], place[_ROW], place[_COLUMN] = number, row, column
                return count
            else:
                for axis in range(3):
                    samples[count, axis] = a[axis] * along_a + b[axis] * along_b + corners[0, axis]
                count, column = count + 1, column + 1
        row = 0
    place[_TRIANGLE] = len(triangles)
    return count


@inlined
def _edge(corners: Array, end: int) -> Vector:
    a, b = corners[0], corners[end]
    return b[0] - a[0], b[1] - a[1], b[2] - a[2]


@inlined
def _length(vector: Vector) -> float:
    return math.sqrt(vector[0] * vector[0] + vector[1] * vector[1] + vector[2] * vector[2])
