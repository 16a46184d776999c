"""Maps in arrays, .npy files and .npz archives, under the names and axes that models give them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming
from streameval.formats.binary import (
    ColumnFile,
    RowFile,
    npz_member,
    npz_sizes,
    numeric,
    open_npy,
    open_npz,
)
from streameval.formats.maps.stack import Hints, Map, Stack
from streameval.formats.poses.arrays import is_world_to_camera

_DEPTHS = ("depth", "depths", "depth_z", "depth_map", "depth_maps")
CAMERA_POINTS = ("local_points", "pts3d_cam", "pts3d_in_self_view")
_DISPARITIES = ("disparity", "disps")
_WORLD_POINTS = ("pts3d", "points", "world_points")  # if the archive also has cameras
MAP_NAMES = (*_DEPTHS, *CAMERA_POINTS, *_DISPARITIES, *_WORLD_POINTS, "arr_0")
# For the points of a scene. VGGT's authors advise those from its depth over its point head's.
_PLACED = ("world_points_from_depth", "pts3d_in_other_view", *_WORLD_POINTS)
POINT_NAMES = (*_PLACED, *CAMERA_POINTS, *_DEPTHS, *_DISPARITIES, "arr_0")
CONFIDENCE_NAMES = ("depth_conf", "conf", "confidence", "conf_self", "arr_0")
_MATRICES = ("camera_poses", "cam_c2w", "extrinsic", "extrinsics")


@dataclass(frozen=True, slots=True)
class Planes:
    """Opens the maps along an array's first axis."""

    name: str
    values: Any
    cameras: Array | None = None  # camera from world, for each map

    def __call__(self, number: int) -> Map:
        values, camera = self.values, None if self.cameras is None else self.cameras[number]
        if len(values) > 1:
            plane = values[number] if isinstance(values, np.ndarray) else values.plane(number)
            return Map(f"{self.name}[{number}]", plane, camera_from_world=camera)
        if isinstance(values, RowFile) and values.deflated:  # so that its marks end with the map
            values = replace(values, deflated=values.deflated.afresh())
        return Map(self.name, values.reshape(values.shape[1:]), camera_from_world=camera)


def stack_of_array(name: str, values: Any, cameras: Array | None = None) -> Stack:
    """One map or several, with any batch and channel axes of length one."""
    values = numeric(values, name)
    shape = tuple(values.shape)
    rank = 3 if len(shape) > 2 and shape[-1] in (1, 3) else 2
    counts = [length for length in shape[:-rank] if length != 1] or [1]
    if len(shape) < 2 or len(counts) > 1 or not all(shape[-rank:]):
        raise InputError(name, f"has shape {shape}; expected (height, width), or a stack of that")
    values = values.reshape((counts[0], *shape[-rank:]))
    if cameras is not None and len(cameras) != len(values):
        raise InputError(name, f"has {len(values)} point maps, but {len(cameras)} cameras")
    held = 0
    if isinstance(values, RowFile) and values.deflated:
        held += values.deflated.held_bytes
    if isinstance(values, ColumnFile) and len(values) > 1:  # gathered whole, then transposed
        held += 2 * values.row_bytes
    return Stack(name, values.shape[1:3], Planes(name, values, cameras), len(values), held)


def open_npy_maps(path: str, _: Hints) -> Stack:
    return stack_of_array(path, open_npy(path))


def open_npz_maps(path: str, hints: Hints) -> Stack:
    member, _ = npz_member(path, hints.names)
    values = open_npz(path, member)
    has_points = member in _WORLD_POINTS and values.shape[-1] == 3
    stack = stack_of_array(path, values, _cameras(path) if has_points else None)
    return replace(stack, is_inverse=member in _DISPARITIES)


def _cameras(path: str) -> Array | None:
    """Camera from world, (n, 3, 4), if the archive has them."""
    held = npz_sizes(path)
    member = next((name for name in _MATRICES if name in held), None)
    if member is None:
        return None
    stored = numeric(open_npz(path, member), path)
    if stored.shape[-2:] not in ((3, 4), (4, 4)):
        raise InputError(path, f"has {member} of shape {stored.shape}; expected 4×4 matrices")
    matrices = np.tile(np.eye(4), (math.prod(stored.shape[:-2]), 1, 1))
    matrices[:, :3] = stored[:].reshape(-1, *stored.shape[-2:])[:, :3]
    with blaming(path, f"has {member} that are not poses", np.linalg.LinAlgError):
        return (matrices if is_world_to_camera(path, member) else np.linalg.inv(matrices))[:, :3]
