"""Cameras that stand in the frame of a cloud."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.engine.visibility.bands import SPLAT_PIXELS
from streameval.formats.cameras.opening import read_cameras
from streameval.geometry.camera import Camera
from streameval.geometry.transforms import median

_COARSE = 0.02  # metres: twice the depth by which a point may lie behind its occluder
_CAMERAS_TRIED = 32


def read_in_metres(path: FilePath, shape: Sequence[int] | None, metres: Array) -> list[Camera]:
    """`metres` is the unit of the cameras' positions along each axis."""
    cameras = read_cameras(path, (shape[0], shape[1]) if shape else None)
    scales = np.c_[np.ones((4, 3)), [*metres, 1]]
    return [replace(it, world_from_camera=it.world_from_camera * scales) for it in cameras]


def coarseness_warnings(cameras: Sequence[Camera], sample: Array, advice: str) -> Iterator[str]:
    """For a cloud whose own points occlude. `sample` is drawn from it."""
    some = cameras[:: len(cameras) // _CAMERAS_TRIED + 1]
    pixels = np.concatenate([it.project(sample[it.sees(sample)])[1] / it.lens.fx for it in some])
    if len(pixels) and (span := SPLAT_PIXELS * median(pixels)) > _COARSE:
        yield (
            f"{SPLAT_PIXELS} pixels span about {100 * span:.0f} cm in these images, so the points "
            f"of a slanted surface hide each other, and too few count as seen; {advice}"
        )
