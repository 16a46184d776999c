"""Maps in arrays, .npy files and .npz archives, under the names and axes that models give them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming
from streameval.formats.binary import (
    ColumnFile,
    Npz,
    RowFile,
    data_and_mask,
    npz_member,
    npz_sizes,
    numeric,
    open_npy,
    open_npz,
)
from streameval.formats.maps.stack import Hints, Map, Stack
from streameval.tensors import Archive

_DEPTHS = ("depth", "depths", "depth_z", "depth_map", "depth_maps", "depthmap")
CAMERA_POINTS = ("local_points", "pts3d_cam", "pts3d_in_self_view")
_DISPARITIES = ("disparity", "disps")
_WORLD_POINTS = ("pts3d", "points", "world_points")  # if the archive also has cameras
MAP_NAMES = (*_DEPTHS, *CAMERA_POINTS, *_DISPARITIES, *_WORLD_POINTS, "arr_0")
# For the points of a scene. VGGT's authors advise those from its depth over its point head's.
_PLACED = ("world_points_from_depth", "pts3d_in_other_view", *_WORLD_POINTS)
POINT_NAMES = (*_PLACED, *CAMERA_POINTS, *_DEPTHS, *_DISPARITIES, "arr_0")
CONFIDENCE_NAMES = ("depth_conf", "conf", "confidence", "conf_self", "arr_0")
_MATRICES = ("camera_poses", "cam_c2w", "extrinsic", "extrinsics")
# True where a pixel has a value. MapAnything's `mask` is its `non_ambiguous_mask` less the edges.
_VALIDITIES = (
    *("final_mask", "valid_mask", "valid_masks", "point_masks"),
    *("mask", "non_ambiguous_mask", "valid"),
)
MASK_NAMES = (*_VALIDITIES, "masks", "arr_0")
# A bare `mask` may as well mark objects or the sky, except beside MapAnything's or MoGe's arrays.
_BESIDE_VALIDITY = {"depth_z", "pts3d", "pts3d_cam", "points"}


@dataclass(frozen=True, slots=True)
class Planes:
    """Opens the maps along an array's first axis."""

    name: str
    values: Any
    cameras: Array | None = None  # camera from world, for each map
    masked: Callable[[int], Callable[[int, int], Array]] | None = None  # each map's `masked`

    def __call__(self, number: int) -> Map:
        values, camera = self.values, None if self.cameras is None else self.cameras[number]
        details: Any = {"camera_from_world": camera, "masked": self.masked and self.masked(number)}
        if len(values) > 1:
            plane = values[number] if isinstance(values, np.ndarray) else values.plane(number)
            return Map(f"{self.name}[{number}]", plane, **details)
        if isinstance(values, RowFile) and values.deflated:  # so that its marks end with the map
            values = replace(values, deflated=values.deflated.afresh())
        return Map(self.name, values.reshape(values.shape[1:]), **details)


def stack_of_array(
    name: str, values: Any, cameras: Array | None = None, validity: Stack | None = None
) -> Stack:
    """One map or several, with any batch and channel axes of length one.

    Pixels that numpy masks have no value, nor have those that are false in `validity`.
    """
    values, mask = data_and_mask(values, name)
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
    masked = None if mask is None else partial(_masked_by_numpy, mask.reshape(values.shape))
    if validity:
        masked, held = partial(_invalid, validity), held + validity.opening_bytes
    return Stack(name, values.shape[1:3], Planes(name, values, cameras, masked), len(values), held)


def _masked_by_numpy(mask: Array, number: int) -> Callable[[int, int], Array]:
    return lambda start, stop: _in_any_channel(mask[number, start:stop])


def _invalid(validity: Stack, number: int) -> Callable[[int, int], Array]:
    return validity.open(number).false_rows


def _in_any_channel(marks: Array) -> Array:
    return np.asarray(marks.any(axis=2)) if marks.ndim == 3 else marks


def open_npy_maps(path: str, _: Hints) -> Stack:
    return stack_of_array(path, open_npy(path))


def open_npz_maps(path: Npz, hints: Hints) -> Stack:
    member, _ = npz_member(path, hints.names)
    values = open_npz(path, member)
    has_points = member in _WORLD_POINTS and values.shape[-1] == 3
    maps = _with_masks(path, member, values, _cameras(path) if has_points else None)
    return replace(maps, is_inverse=member in _DISPARITIES, key=member)


def _with_masks(path: Npz, member: str, values: Any, cameras: Array | None) -> Stack:
    """With the archive's mask of the pixels that have a value, or a warning of an unused one."""
    maps = stack_of_array(str(path), values, cameras)
    held, warnings = npz_sizes(path).keys() - {member}, list[str]()
    for name in filter(held.__contains__, _VALIDITIES):
        stored = open_npz(path, name)
        sides = [side for side in stored.shape if side != 1]
        expected = [side for side in (maps.count, *maps.shape) if side != 1]
        if len(stored.shape) < 2 or sides not in (expected, [*expected, 3]):
            warnings.append(f"{path}: its {name} is not applied, since it has another shape")
        elif name == "mask" and not _BESIDE_VALIDITY & {member, *held}:
            advice = "if it is true where a pixel has a value, name it valid_mask"
            warnings.append(f"{path}: its mask is not applied; {advice}")
            maps = replace(maps, bare_mask=stack_of_array(str(path), stored))
        else:
            return stack_of_array(str(path), values, cameras, stack_of_array(str(path), stored))
    return replace(maps, warnings=tuple(warnings[:1]))


def _cameras(path: Npz) -> Array | None:
    """Camera from world, (n, 3, 4), if the archive has them."""
    from streameval.formats.cameras.arrays import is_world_to_camera

    held = npz_sizes(path)
    member = next((name for name in _MATRICES if name in held), None)
    if member is None:
        return None
    stored = numeric(open_npz(path, member), path)
    if stored.shape[-2:] not in ((3, 4), (4, 4)):
        raise InputError(path, f"has {member} of shape {stored.shape}; expected 4×4 matrices")
    matrices = np.tile(np.eye(4), (math.prod(stored.shape[:-2]), 1, 1))
    matrices[:, :3] = stored[:].reshape(-1, *stored.shape[-2:])[:, :3]
    if isinstance(path, Archive):  # an untrained model's frame then has no depth
        with np.errstate(all="ignore"):
            matrices[~(np.abs(np.linalg.det(matrices)) > 1e-100)] = np.nan
    with blaming(path, f"has {member} that are not poses", np.linalg.LinAlgError):
        return (matrices if is_world_to_camera(path, member) else np.linalg.inv(matrices))[:, :3]
