"""An image as bands of rows, so that no buffer grows with the image."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.lanes import LANES
from streameval.engine.storage.sources import spans
from streameval.geometry.camera import Camera
from streameval.geometry.lenses import Lens

SPLAT_PIXELS = 10  # the largest half-size of a point's rectangle
BORDER = 2 * SPLAT_PIXELS  # around a buffer, so that rectangles need no clipping
HIDDEN = -1.0  # as an occlusion depth, it hides every point
_BORDER_SAMPLES = 129


class BandRows(NamedTuple):
    """Where the image's rows `top:bottom` lie in a flat buffer."""

    width: int
    top: int
    bottom: int
    stride: int
    origin: int  # of the image's first pixel, which may be outside the buffer


@dataclass(frozen=True)
class ImageBand:
    camera: Camera
    top: int
    bottom: int

    @cached_property
    def layout(self) -> BandRows:
        width = self.camera.width
        stride = width + 2 * BORDER + -(width + 2 * BORDER) % LANES
        return BandRows(width, self.top, self.bottom, stride, (BORDER - self.top) * stride + BORDER)

    @cached_property
    def planes(self) -> Array:
        """(5, 4), in the camera's frame: all that can touch the band is on their positive side."""
        return _planes(self.camera.lens, self.camera.width, self.top, self.bottom)

    @cached_property
    def camera_from_world(self) -> Array:
        return self.camera.camera_from_world

    def buffer(self, value: float, dtype: type = np.float32) -> Array:
        return np.full((self.bottom - self.top + 2 * BORDER + 1) * self.layout.stride, value, dtype)

    def pixels(self, buffer: Array) -> Array:
        """A view of the band's own rows and columns."""
        rows = buffer.reshape(-1, self.layout.stride)[BORDER : BORDER + self.bottom - self.top]
        return rows[:, BORDER : BORDER + self.camera.width]


def bands_of(camera: Camera, most_pixels: int) -> list[ImageBand]:
    most_rows = max(1, most_pixels // (camera.width + 2 * BORDER))
    rows = math.ceil(camera.height / math.ceil(camera.height / most_rows))
    return [ImageBand(camera, *span) for span in spans(camera.height, rows)]


@lru_cache(256)
def _planes(lens: Lens, width: int, top: int, bottom: int) -> Array:
    margin = SPLAT_PIXELS + 2
    low, high = np.array([0, top]) - margin, np.array([width, bottom]) + margin
    along, ones = np.linspace(0, 1, _BORDER_SAMPLES), np.ones(_BORDER_SAMPLES)
    sides = np.r_[np.c_[along, 0 * ones], np.c_[along, ones]]
    rays = lens.unproject(low + np.r_[sides, sides[:, ::-1]] * (high - low))
    if np.isnan(rays).any():  # the lens's reach ends inside the band
        rays = np.array([[-lens.reach] * 2, [lens.reach] * 2])
    slack = 0.002 * (1 + np.abs(rays).max()) * (not lens.is_pinhole)  # for bends between samples
    (left, above), (right, below) = rays.min(axis=0) - slack, rays.max(axis=0) + slack
    normals = [[1, 0, -left], [-1, 0, right], [0, 1, -above], [0, -1, below], [0, 0, 1]]
    return np.c_[normals, np.zeros(5)]
