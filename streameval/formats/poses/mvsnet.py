"""MVSNet's camera files: the word `extrinsic` and a 4×4, then the intrinsics."""

from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming
from streameval.formats.files import read_text
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.matrices import checked_pose
from streameval.formats.poses.trajectory import Trajectory


def claims(files: PoseFiles) -> bool:
    return files.head.lower().split()[:1] == [b"extrinsic"]


def read(files: PoseFiles) -> Trajectory:
    matrices = np.array([_matrix(path) for path in files.paths])
    poses = Trajectory.from_matrices(files.name, matrices, names=files.frame_names)
    return poses.read_as(direction="world-to-camera")


def _matrix(path: Path) -> Array:
    words = read_text(path).lower().split()
    if words[:1] != ["extrinsic"]:
        raise InputError(path, "is not an MVSNet camera, as the files before it are")
    with blaming(path, "is not an MVSNet camera", ValueError):
        numbers = np.array(words[1:17], float)
    return checked_pose(path, numbers)
