"""Opening any trajectory: a file, a model, a folder of poses, or an array."""

import os
from pathlib import Path
from typing import Any

from streameval.aliases import FilePath
from streameval.errors import InputError
from streameval.formats.binary import open_npy
from streameval.formats.files import read_bytes, suffix
from streameval.formats.poses import co3d, colmap
from streameval.formats.poses.arrays import poses_from_array, read_npz_poses
from streameval.formats.poses.folders import holds_one_pose, pose_files, read_pose_files
from streameval.formats.poses.log import read_log
from streameval.formats.poses.radiance import lists_cameras, read_camera_list
from streameval.formats.poses.tables import read_pose_table
from streameval.formats.poses.trajectory import Trajectory
from streameval.results import is_path, name_of

SUFFIXES = (".txt", ".tum", ".kitti", ".csv", ".tsv", ".log", ".npy", ".npz")
# Where methods put the cameras, in a folder of all their outputs.
_OUTPUT_FILES = (
    "pred_traj.txt",
    "transforms.json",
    "cameras.json",
    "predictions.npz",
    "exports/npz/results.npz",
    "exports/mini_npz/results.npz",
)
_OUTPUT_FOLDERS = ("", "camera", "pose", "poses")


def read_trajectory(source: Any, role: str = "poses") -> Trajectory:
    """In the standard convention."""
    return read_stored(source, role).standard()


def read_stored(source: Any, role: str, kind: str | None = None) -> Trajectory:
    """In the convention of its format, which `kind` names if the content is not to decide."""
    if not is_path(source):
        return poses_from_array(name_of(source, role), source)
    path, files = os.fspath(source), trajectory_files(source)
    if not files:
        raise InputError(path, "is neither a COLMAP model nor a folder with one pose to a file")
    if files == [path]:
        return _read_file(path, kind)
    if Path(files[0]).name == co3d.ANNOTATIONS:
        return co3d.read_co3d_poses(Path(path))
    if len(files) == 1:
        return _read_file(files[0], kind)
    return read_pose_files(path, list(map(Path, files)), kind)


def trajectory_files(path: FilePath) -> list[str]:
    """The files that hold the trajectory at `path`; none if it is a folder of something else."""
    folder = Path(path)
    if not folder.is_dir():
        return [os.fspath(path)]
    outputs = (folder / name for name in _OUTPUT_FILES)
    if found := colmap.find_images(folder) or next(filter(Path.is_file, outputs), None):
        return [str(found)]
    if co3d.annotations_of(folder).is_file():
        return [str(co3d.annotations_of(folder))]
    for inner in filter(Path.is_dir, map(folder.joinpath, _OUTPUT_FOLDERS)):
        if (files := pose_files(inner)) and holds_one_pose(files[0]):
            return [str(file) for file in files]
    return []


def _read_file(path: str, kind: str | None) -> Trajectory:
    ending = suffix(path)
    if kind == "colmap" or ending == ".bin" or os.path.basename(path).lower() == "images.txt":
        return colmap.read_images(path)
    if ending == ".npy":
        return poses_from_array(path, open_npy(path)[:])
    if ending == ".npz":
        return read_npz_poses(path)
    if ending == ".json" and lists_cameras(path):
        return read_camera_list(path)
    head = read_bytes(path, 256)
    if ending in (".cam", ".json") or head.lower().split()[:1] == [b"extrinsic"]:
        return read_pose_files(path, [Path(path)], kind)
    if kind == "log" or (kind is None and ending == ".log"):
        return read_log(path)
    if kind is None and b"IMAGE_ID" in head:
        return colmap.read_images(path)
    return read_pose_table(path, kind)
