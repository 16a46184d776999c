"""An object's mask in one photograph, and which points project near it."""

from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel


class Outline(NamedTuple):
    projection: Array  # 3×4, to the mask's pixels, whose centres are whole numbers
    gaps: Array  # for each pixel, how far along its row the nearest one of the object is
    margin: int  # pixels

    @classmethod
    def of(cls, projection: Array, mask: Array, margin: int) -> "Outline":
        gaps = np.empty(mask.shape, np.uint16)
        _measure_rows(mask, margin + 1, gaps)
        return cls(projection, gaps, margin)

    def carve(self, points: Array, stays: Array) -> None:
        """Clear `stays` for the points that fall in the image, but off the dilated mask."""
        _carve(self, points, stays)


@kernel
def _measure_rows(mask: Array, far: int, gaps: Array) -> None:
    for row in range(len(mask)):
        gap = far
        for column in range(mask.shape[1]):
            gap = 0 if mask[row, column] else min(gap + 1, far)
            gaps[row, column] = gap
        for column in range(mask.shape[1] - 1, -1, -1):
            gap = min(gap + 1, gaps[row, column])
            gaps[row, column] = gap


@kernel
def _carve(outline: Outline, points: Array, stays: Array) -> None:
    """As in the papers' scripts, a point behind the camera is projected like any other."""
    projection, (height, width) = outline.projection, outline.gaps.shape
    for number in range(len(points)):
        if stays[number]:
            point = points[number]
            depth = _applied(projection[2], point)
            u, v = _applied(projection[0], point) / depth, _applied(projection[1], point) / depth
            in_image = 0 < u < width - 1 and 0 < v < height - 1
            if in_image and not _is_near(outline, int(np.rint(v)), int(np.rint(u))):
                stays[number] = False


@inlined
def _applied(row: Array, point: Array) -> float:
    return row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3]


@inlined
def _is_near(outline: Outline, row: int, column: int) -> bool:
    _, gaps, margin = outline
    for rise in range(margin + 1):
        gap = int(
            min(gaps[max(row - rise, 0), column], gaps[min(row + rise, len(gaps) - 1), column])
        )
        if gap * gap + rise * rise <= margin * margin:
            return True
    return False
