"""Sintel's `.cam`: a tag, then the intrinsic 3×3 and the extrinsic 3×4 as doubles."""

from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.files import read_bytes
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.trajectory import Trajectory
from streameval.formats.signatures import SINTEL_TAG

_INTRINSICS_END = len(SINTEL_TAG) + 9 * 8
_FILE_BYTES = _INTRINSICS_END + 12 * 8


def claims(files: PoseFiles) -> bool:
    return files.suffix == ".cam"


def read(files: PoseFiles) -> Trajectory:
    matrices = np.array([_matrix(path) for path in files.paths])
    poses = Trajectory.from_matrices(files.name, matrices, names=files.frame_names)
    return poses.read_as(direction="world-to-camera")


def _matrix(path: Path) -> Array:
    data = read_bytes(path, 1024)
    if len(data) != _FILE_BYTES or not data.startswith(SINTEL_TAG):
        raise InputError(path, "is not a Sintel camera: a tag and 21 doubles")
    return np.frombuffer(data, "<f8", offset=_INTRINSICS_END).reshape(3, 4)
