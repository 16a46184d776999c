"""Which points lie in some camera's view, or on an object's mask in it, hidden or not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import ALL_LANES, LANES, bits, load
from streameval.geometry.camera import Camera

_NEAR = 1e-5  # NICE-SLAM takes this off each depth before it divides
_GROUP = 16 * LANES  # consecutive points whose box is tested before they are


class Frusta(NamedTuple):
    planes: Array  # (poses, 4, 4): a point is seen where its product with all four is positive

    @classmethod
    def of(cls, cameras: Sequence[Camera]) -> "Frusta":
        """Seen is 0 < u < width and 0 < v < height in OpenCV's pixels, without any distortion.

        That also puts a point in front.
        """
        lenses = [(*it.lens[:4], it.width, it.height) for it in cameras]
        fx, fy, cx, cy, width, height = np.reshape(lenses, (-1, 6)).T[..., None]
        poses = np.reshape([it.world_from_camera for it in cameras], (-1, 4, 4))
        x, y, z = np.linalg.inv(poses)[:, :3].transpose(1, 0, 2)
        u, v, depth = fx * x + (cx - 0.5) * z, fy * y + (cy - 0.5) * z, z - [0, 0, 0, _NEAR]
        return cls(np.stack([u, width * depth - u, v, height * depth - v], axis=1))

    def contain(self, points: Array) -> Array:
        size = -(-len(points) // _GROUP) * _GROUP
        axes, seen = np.empty((3, size)), np.zeros(size // LANES, np.uint16)
        axes[:, : len(points)], axes[:, len(points) :] = points.T, np.nan
        _look(self.planes, axes[0], axes[1], axes[2], seen)
        return np.unpackbits(seen.view(np.uint8), count=len(points), bitorder="little").view(bool)


@kernel
def _look(planes: Array, x: Array, y: Array, z: Array, seen: Array) -> None:
    """Sets a bit of `seen` for each point."""
    for start in range(0, len(x), _GROUP):
        box = _range(x, start), _range(y, start), _range(z, start)
        for pose in range(len(planes)):
            if not _misses(planes[pose], box) and _add(planes[pose], x, y, z, start, seen):
                break


@inlined
def _range(values: Array, start: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for at in range(start, start + _GROUP):
        if not np.isnan(values[at]):
            low, high = min(low, values[at]), max(high, values[at])
    return low, high


@inlined
def _misses(planes: Array, box: tuple[tuple[float, float], ...]) -> bool:
    for side in range(4):
        a, b, c, d = planes[side, 0], planes[side, 1], planes[side, 2], planes[side, 3]
        if box[0][int(a > 0)] * a + box[1][int(b > 0)] * b + box[2][int(c > 0)] * c + d <= 0:
            return True
    return False


@inlined
def _add(planes: Array, xs: Array, ys: Array, zs: Array, start: int, seen: Array) -> bool:
    """Returns whether the whole group has been seen."""
    everyone = common = ALL_LANES
    for at in range(start, start + _GROUP, LANES):
        if seen[at // LANES] != everyone:
            x, y, z, inside = load(xs, at), load(ys, at), load(zs, at), everyone
            for side in range(4):
                plane = planes[side]
                inside &= bits(x * plane[0] + y * plane[1] + z * plane[2] + plane[3] > 0)
            seen[at // LANES] |= inside
            common &= seen[at // LANES]
    return common == everyone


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
