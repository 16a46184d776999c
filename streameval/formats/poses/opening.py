"""Opening any trajectory: a file, a model, a folder of poses, or an array."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from streameval.aliases import FilePath
from streameval.errors import InputError
from streameval.formats.poses import (
    arrays,
    co3d,
    colmap,
    log,
    matrices,
    mvsnet,
    radiance,
    sintel,
    syndrone,
    tables,
    ultrra,
)
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.folders import holds_one_pose, pose_files
from streameval.formats.poses.trajectory import Trajectory
from streameval.results import is_path, name_of


class Format(NamedTuple):
    claims: Callable[[PoseFiles], bool]
    read: Callable[[PoseFiles], Trajectory]
    suffixes: tuple[str, ...] = ()  # of files that count as a sequence each, in a folder
    frame_suffixes: tuple[str, ...] = ()  # of files that count as a pose each


# The first that claims some files reads them.
FORMATS = (
    Format(co3d.claims, co3d.read),
    Format(colmap.claims, colmap.read),
    Format(arrays.claims, arrays.read, suffixes=(".npy", ".npz")),
    Format(radiance.claims, radiance.read),
    Format(sintel.claims, sintel.read, frame_suffixes=(".cam",)),
    Format(mvsnet.claims, mvsnet.read, frame_suffixes=(".txt",)),
    Format(ultrra.claims, ultrra.read, frame_suffixes=(".json",)),
    Format(syndrone.claims, syndrone.read, frame_suffixes=(".json",)),
    Format(matrices.claims, matrices.read, frame_suffixes=(".txt", ".npy", ".npz")),
    Format(log.claims, log.read, suffixes=(".log",)),
    Format(tables.claims, tables.read, suffixes=(".txt", ".tum", ".kitti", ".csv", ".tsv")),
)
SUFFIXES = tuple(ending for entry in FORMATS for ending in entry.suffixes)
FRAME_SUFFIXES = tuple(dict.fromkeys(end for entry in FORMATS for end in entry.frame_suffixes))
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
        return arrays.poses_from_array(name_of(source, role), source)
    name, paths = os.fspath(source), trajectory_files(source)
    if not paths:
        raise InputError(name, "is neither a COLMAP model nor a folder with one pose to a file")
    # CO3D's one file has many sequences, and the folder says which is meant.
    if len(paths) == 1 and Path(paths[0]).name != co3d.ANNOTATIONS:
        name = paths[0]
    files = PoseFiles(name, list(map(Path, paths)), kind)
    return next(entry for entry in FORMATS if entry.claims(files)).read(files)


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
        if (files := pose_files(inner, FRAME_SUFFIXES)) and holds_one_pose(files[0]):
            return [str(file) for file in files]
    return []
