"""Cameras that stand in the frame of a cloud."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from streameval.aliases import Array
from streameval.engine.visibility.bands import SPLAT_PIXELS
from streameval.geometry.camera import Camera
from streameval.geometry.transforms import median

_COARSE = 0.02  # metres: twice the depth by which a point may lie behind its occluder
_CAMERAS_TRIED = 32


def in_metres(camera: Camera, metres: Array) -> Camera:
    """`metres` is the cloud's unit along each axis."""
    pose = camera.world_from_camera.copy()
    pose[:3, 3] *= metres
    return replace(camera, world_from_camera=pose)


def coarseness_warnings(cameras: Sequence[Camera], sample: Array, advice: str) -> Iterator[str]:
    """For a cloud whose own points occlude. `sample` is drawn from it."""
    some = cameras[:: len(cameras) // _CAMERAS_TRIED + 1]
    pixels = np.concatenate([it.project(sample[it.sees(sample)])[1] / it.lens.fx for it in some])
    if len(pixels) and (span := SPLAT_PIXELS * median(pixels)) > _COARSE:
        yield (
            f"{SPLAT_PIXELS} pixels span about {100 * span:.0f} cm in these images, so the points "
            f"of a slanted surface hide each other, and too few count as seen; {advice}"
        )
