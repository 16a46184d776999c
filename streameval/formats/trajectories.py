"""Opening any trajectory: a file, a model, a folder of poses, or an array."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError
from streameval.formats import co3d, colmap
from streameval.formats.binary import npz_member, numeric, open_npy, read_npz
from streameval.formats.files import read_bytes, suffix
from streameval.formats.pose_folders import holds_one_pose, pose_files, read_pose_files
from streameval.formats.pose_tables import read_log, read_pose_table
from streameval.formats.trajectory import Trajectory
from streameval.results import is_path, name_of

SUFFIXES = (".txt", ".tum", ".kitti", ".csv", ".tsv", ".log", ".npy", ".npz")
_ARRAY_NAMES = ("poses", "extrinsics", "cam2world", "c2w", "w2c", "arr_0")
_INVERTED_ARRAYS = ("extrinsics", "w2c")


def read_trajectory(
    source: Any,
    role: str = "poses",
    kind: str | None = None,
    direction: str | None = None,
    quaternion: str | None = None,
) -> Trajectory:
    """Camera-to-world poses. `kind`, `direction` and `quaternion` override the file's own."""
    if is_path(source):
        stored = _read(os.fspath(source), kind, quaternion)
    else:
        stored = _from_array(name_of(source, role), source, quaternion)
    if direction:
        stored = replace(stored, world_to_camera=direction == "world-to-camera")
    return stored.camera_to_world()


def trajectory_files(path: FilePath) -> list[str]:
    """The files that hold the trajectory at `path`; none if it is a folder of something else."""
    folder = Path(path)
    if not folder.is_dir():
        return [os.fspath(path)]
    if images := colmap.find_images(folder):
        return [str(images)]
    if co3d.annotations_of(folder).is_file():
        return [str(co3d.annotations_of(folder))]
    files = pose_files(folder)
    return [str(file) for file in files] if files and holds_one_pose(files[0]) else []


def _read(path: str, kind: str | None, quaternion: str | None) -> Trajectory:
    files = trajectory_files(path)
    if not files:
        raise InputError(path, "is neither a COLMAP model nor a folder with one pose to a file")
    first = Path(files[0])
    if first.name == co3d.ANNOTATIONS and files != [path]:
        return co3d.read_co3d_poses(Path(path))
    if kind == "colmap" or suffix(first) == ".bin" or first.name.lower() == "images.txt":
        return colmap.read_images(files[0])
    if files != [path] or suffix(path) in (".cam", ".json") or path.endswith("_cam.txt"):
        return read_pose_files(path, list(map(Path, files)), kind)
    if suffix(path) == ".npy":
        return _from_array(path, open_npy(path)[:], quaternion)
    if suffix(path) == ".npz":
        member, _ = npz_member(path, _ARRAY_NAMES)
        poses = _from_array(path, read_npz(path, member), quaternion)
        return replace(poses, world_to_camera=member in _INVERTED_ARRAYS)
    if kind == "log" or (kind is None and suffix(path) == ".log"):
        return read_log(path)
    if kind is None and b"IMAGE_ID" in read_bytes(path, 256):
        return colmap.read_images(path)
    return read_pose_table(path, kind, quaternion)


def _from_array(name: str, values: Any, quaternion: str | None) -> Trajectory:
    """(n, 4, 4), (n, 3, 4), or rows: 12 or 16 entries, TUM's 8, or those without the time."""
    rows: Array = numeric(values, name).astype(np.float64)
    if rows.shape[1:] in ((4, 4), (3, 4), (12,), (16,)):
        return Trajectory.from_matrices(name, rows.reshape(len(rows), rows[:1].size // 4 or 4, 4))
    if rows.shape[1:] not in ((7,), (8,)):
        raise InputError(name, f"has shape {rows.shape}; expected (n, 4, 4), (n, 3, 4) or (n, 8)")
    quaternions = np.roll(rows[:, -4:], -1, axis=1) if quaternion == "wxyz" else rows[:, -4:]
    return Trajectory(name, rows[:, -7:-4], quaternions, rows[:, 0] if rows.shape[1] == 8 else None)
