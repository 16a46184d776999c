"""Poses in arrays, and in the npz files that models write."""

from dataclasses import replace
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError
from streameval.formats.binary import npz_member, npz_sizes, numeric, open_npy, read_npz
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.stamps import in_seconds
from streameval.formats.poses.trajectory import Trajectory

_CAMERA_TO_WORLD = ("camera_poses", "cam_c2w", "cam2world", "cams2world", "c2w", "poses", "pose")
_WORLD_TO_CAMERA = ("extrinsic", "extrinsics", "w2c", "world2cam", "pose_enc")
POSE_NAMES = (*_CAMERA_TO_WORLD, *_WORLD_TO_CAMERA)
NPZ_NAMES = (*POSE_NAMES, "arr_0")
_MATRICES = (4, 4), (3, 4)


def claims(files: PoseFiles) -> bool:
    return files.is_single and files.suffix in (".npy", ".npz")


def read(files: PoseFiles) -> Trajectory:
    if files.suffix == ".npz":
        return read_npz_poses(files.name)
    return poses_from_array(files.name, open_npy(files.name)[:])


def read_npz_poses(path: FilePath) -> Trajectory:
    member, _ = npz_member(path, NPZ_NAMES)
    values = numeric(read_npz(path, member), path)
    if member == "pose_enc":  # VGGT's translation and quaternion, then its fields of view
        values = values[..., :7]
    poses = poses_from_array(str(path), values)
    return poses.read_as(direction="world-to-camera" if is_world_to_camera(path, member) else None)


def is_world_to_camera(path: FilePath, member: str) -> bool:
    """MapAnything's demo, known by its `final_mask`, has camera-to-world under VGGT's key."""
    return member in _WORLD_TO_CAMERA and "final_mask" not in npz_sizes(path)


def poses_from_array(name: str, values: Any) -> Trajectory:
    """Matrices, or rows of a matrix or of position and quaternion, perhaps after a time."""
    rows: Array = numeric(values, name).astype(np.float64, copy=False)
    while rows.ndim > (3 if rows.shape[-2:] in _MATRICES else 2) and 1 in rows.shape[:2]:
        rows = rows.squeeze(rows.shape.index(1))  # a batch of one
    if rows.shape[1:] == (4,) and _are_matrix_rows(rows):
        rows = rows.reshape(-1, min(len(rows), 4), 4)
    if rows.shape[1:] in _MATRICES:
        return Trajectory.from_matrices(name, rows)
    if rows.shape[1:] in ((4,), (8,), (13,), (17,)):
        return replace(_untimed(name, rows[:, 1:]), times=in_seconds(rows[:, 0]))
    if rows.shape[1:] not in ((3,), (7,), (12,), (16,)):
        raise InputError(name, f"has shape {rows.shape}; expected (n, 4, 4), (n, 3, 4) or (n, 8)")
    return _untimed(name, rows)


def _untimed(name: str, rows: Array) -> Trajectory:
    if rows.shape[1] < 12:
        return Trajectory.from_rows(name, rows)
    return Trajectory.from_matrices(name, rows.reshape(len(rows), rows.shape[1] // 4, 4))


def _are_matrix_rows(rows: Array) -> bool:
    """Four columns are otherwise a time and a position."""
    if len(rows) != 3 and (np.diff(rows[:, 0]) > 0).all():
        return False
    is_last_row = (rows == [0, 0, 0, 1]).all(axis=1)
    return len(rows) == 3 or (len(rows) % 4 == 0 and bool(is_last_row[3::4].any()))
