"""Telling points in the world's frame, whose z is no depth, from points in the camera's."""

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.maps.stack import Map

_GRID, _TRIMMINGS = 16, 4
_OFF_THEIR_PIXELS = 0.004  # of the image's size
_FAR_BETTER = 5


def refuse_world_points(stored: Map) -> None:
    """Stop if a camera elsewhere sees the points at their pixels, but none at the origin."""
    if not stored.has_points or stored.camera_from_world is not None or min(stored.shape) < _GRID:
        return
    points, pixels = _grid(stored)
    if len(points) < 4 * _GRID:
        return
    with np.errstate(all="ignore"):
        at_origin = _error_at_origin(points, pixels)
        if at_origin > _OFF_THEIR_PIXELS and at_origin > _FAR_BETTER * _least_error(points, pixels):
            raise InputError(
                stored.name,
                "holds points in the world's frame, not the camera's, so their z is no depth; "
                "save them in an .npz as points beside camera_poses, or insist on z with "
                "--prediction-kind depth",
            )


def is_seen_from_origin(stored: Map) -> bool:
    """Whether a camera at the origin sees a map's points at their pixels."""
    points, pixels = _grid(stored)
    with np.errstate(all="ignore"):
        return len(points) >= 4 * _GRID and _error_at_origin(points, pixels) < _OFF_THEIR_PIXELS


def _grid(stored: Map) -> tuple[Array, Array]:
    """Points (n, 3), and their pixels (n, 2) as shares of the image."""
    shares = (np.arange(_GRID) + 0.5) / _GRID
    rows, columns = ((shares * side).astype(int) for side in stored.shape)
    points = np.concatenate([stored.stored_rows(row, row + 1)[0, columns] for row in rows.tolist()])
    pixels = np.stack(np.meshgrid(columns / stored.shape[1], rows / stored.shape[0]), -1)
    usable = (np.abs(points.astype(float)) < 1e9).all(axis=1) & (points[:, 2] != 0)
    return points[usable].astype(float), pixels.reshape(-1, 2)[usable] - 0.5


def _error_at_origin(points: Array, pixels: Array) -> float:
    """For a camera that looks along z, with any focal lengths and centre."""
    x, y, z = points.T
    misses = _misses(x, z, pixels[:, 0]), _misses(y, z, pixels[:, 1])
    return float(np.median(np.hypot(*misses)))


def _misses(lateral: Array, z: Array, pixels: Array) -> Array:
    """Of the line `pixel = focal · lateral / z + centre`, fitted again to its better half so that
    stray points do not tilt it.
    """
    kept, terms = np.ones(len(z), bool), np.c_[lateral, z]
    for _ in range(_TRIMMINGS):
        line = np.linalg.lstsq(terms[kept], (pixels * z)[kept], None)[0]
        misses = np.abs(terms @ line / z - pixels)
        kept = misses <= np.median(misses)
    return misses


def _least_error(points: Array, pixels: Array) -> float:
    """For any camera, by the direct linear transform. NaN for a plane, which many cameras fit."""
    centred = points - points.mean(axis=0)
    extents = np.linalg.svd(centred, compute_uv=False)
    if not extents[2] > 1e-3 * extents[0]:
        return np.nan
    scene = np.c_[centred / centred.std(), np.ones(len(points))]
    across = np.c_[scene, 0 * scene, -pixels[:, :1] * scene]
    down = np.c_[0 * scene, scene, -pixels[:, 1:] * scene]
    camera = np.linalg.svd(np.r_[across, down], full_matrices=False)[2][-1].reshape(3, 4)
    seen = scene @ camera.T
    return float(np.median(np.hypot(*(seen[:, :2] / seen[:, 2:] - pixels).T)))
