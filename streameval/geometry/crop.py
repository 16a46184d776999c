"""Regions of space: crop volumes, and grids of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import ALL_LANES, LANES, Lanes, bits, load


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

    @classmethod
    def of_box(cls, bounds: Sequence[float] | Array) -> "Volume":
        return cls(np.array(bounds), np.empty((0, 3)))

    def cropped(self, points: Array, origin: Array) -> Array:
        """`points`, which are relative to `origin`, with NaN in place of those outside."""
        plane = np.delete(np.arange(3), self.axis)
        polygon = np.ascontiguousarray((self.polygon - origin)[:, plane])
        kept = points.copy()
        _blank_outside(kept, self.box - np.tile(origin, 2), plane, polygon, np.empty(3 * LANES))
        return kept


@kernel
def _blank_outside(points: Array, box: Array, plane: Array, polygon: Array, packet: Array) -> None:
    """`packet` has room for sixteen x, then y, then z."""
    for first in range(0, len(points), LANES):
        for lane in range(LANES):
            row = np.uint64(min(first + lane, len(points) - 1))
            for axis in range(3):
                packet[np.uint64(LANES * axis + lane)] = points[row, axis]
        inside = ALL_LANES
        for axis in range(3):
            values = load(packet, LANES * axis)
            inside &= bits((values >= box[axis]) & (values <= box[3 + axis]))
        if inside and len(polygon):
            u, v = load(packet, LANES * plane[0]), load(packet, LANES * plane[1])
            inside &= _within(polygon, u, v)
        for lane in range(min(LANES, len(points) - first)):
            row = np.uint64(first + lane)
            points[row, 0] = points[row, 0] if inside >> lane & 1 else np.nan


@inlined
def _within(polygon: Array, u: Lanes, v: Lanes) -> int:
    """Open3D's rule: an odd number of edges cross the point's row, to its left."""
    u0, v0, inside = polygon[-1, 0], polygon[-1, 1], 0
    for corner in range(len(polygon)):
        u1, v1 = polygon[corner, 0], polygon[corner, 1]
        crossing = bits(v > v0) ^ bits(v > v1)
        if crossing:
            inside ^= crossing & bits(u0 + (v - v0) / (v1 - v0) * (u1 - u0) < u)
        u0, v0 = u1, v1
    return inside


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
