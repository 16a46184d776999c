"""Crop volumes."""

from dataclasses import dataclass

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel


@dataclass(frozen=True)
class Volume:
    """A box, borders included, cut by a polygon (if there is one) that is seen along `axis`."""

    box: Array  # lowest x, y, z and highest x, y, z
    polygon: Array  # (n, 3), or empty
    axis: int = 2

    @property
    def bounds(self) -> Array:
        """The smallest box that holds the volume, in the form of `box`."""
        if not len(self.polygon):
            return self.box
        low, high = self.polygon.min(axis=0).astype(float), self.polygon.max(axis=0).astype(float)
        low[self.axis], high[self.axis] = -np.inf, np.inf
        return np.r_[np.maximum(low, self.box[:3]), np.minimum(high, self.box[3:])]

    def cropped(self, points: Array, origin: Array) -> Array:
        """`points`, which are relative to `origin`, with NaN in place of those outside."""
        plane = np.delete(np.arange(3), self.axis)
        polygon = np.ascontiguousarray((self.polygon - origin)[:, plane])
        kept = points.copy()
        _blank_outside(kept, self.box - np.tile(origin, 2), plane, polygon)
        return kept


@kernel
def _blank_outside(points: Array, box: Array, plane: Array, polygon: Array) -> None:
    for row in range(len(points)):
        inside = True
        for axis in range(3):
            inside &= box[axis] <= points[row, axis] <= box[3 + axis]
        if inside and len(polygon):
            # Open3D's rule: an odd number of edges cross the point's row, to its left.
            u, v, inside = points[row, plane[0]], points[row, plane[1]], False
            u0, v0 = polygon[-1, 0], polygon[-1, 1]
            for corner in range(len(polygon)):
                u1, v1 = polygon[corner, 0], polygon[corner, 1]
                if (v0 < v) != (v1 < v):
                    inside ^= u0 + (v - v0) / (v1 - v0) * (u1 - u0) < u
                u0, v0 = u1, v1
        if not inside:
            points[row, 0] = np.nan
