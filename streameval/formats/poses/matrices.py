"""A bare matrix to each file, in text or as numpy saves it."""

from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.binary import numeric, open_npy
from streameval.formats.files import suffix
from streameval.formats.poses.arrays import read_npz_poses
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.trajectory import Trajectory
from streameval.formats.text.table import read_numbers


def claims(files: PoseFiles) -> bool:
    return not files.is_single


def read(files: PoseFiles) -> Trajectory:
    matrices = np.array([_matrix(path) for path in files.paths])
    return Trajectory.from_matrices(files.name, matrices, names=files.frame_names)


def checked_pose(path: Path, numbers: Array) -> Array:
    """The 3×4 of one file's numbers."""
    if len(numbers) not in (12, 16):
        raise InputError(path, f"has {len(numbers)} numbers; expected one 4×4 or 3×4 pose")
    if np.isfinite(numbers).all():
        Trajectory.from_matrices(path, numbers.reshape(1, -1, 4))  # names the file if not rigid
    return numbers[:12].reshape(3, 4)


def _matrix(path: Path) -> Array:
    if suffix(path) == ".npz":
        pose = read_npz_poses(path).standard()
        if len(pose) != 1:
            raise InputError(path, f"has {len(pose)} poses; expected one to a file")
        return np.c_[pose.matrices[0], pose.positions[0]]
    if suffix(path) == ".npy":
        return checked_pose(path, numeric(open_npy(path), path)[:17].ravel())
    return checked_pose(path, read_numbers(path))
