"""The cameras of radiance fields: NeRF's `transforms.json` and splatting's `cameras.json`."""

import re

import msgspec
import numpy as np

from streameval.aliases import Array, FilePath
from streameval.formats.files import natural_key, read_bytes, read_json
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.trajectory import Trajectory

_Three = tuple[float, float, float]
_Four = tuple[float, float, float, float]


class _NerfFrame(msgspec.Struct):
    file_path: str
    transform_matrix: tuple[_Four, _Four, _Four, _Four]


class _Transforms(msgspec.Struct):
    frames: list[_NerfFrame]


class _SplatCamera(msgspec.Struct):
    img_name: str
    position: _Three
    rotation: tuple[_Three, _Three, _Three]


def lists_cameras(path: FilePath) -> bool:
    """Whether a JSON file has all cameras, and not just one."""
    return re.search(rb'"(frames|img_name)"', read_bytes(path, 1 << 16)) is not None


def claims(files: PoseFiles) -> bool:
    return files.is_single and files.suffix == ".json" and lists_cameras(files.name)


def read(files: PoseFiles) -> Trajectory:
    path = files.name
    stored = read_json(path, _Transforms | list[_SplatCamera])
    if isinstance(stored, _Transforms):
        names = [frame.file_path for frame in stored.frames]
        matrices = np.array([frame.transform_matrix for frame in stored.frames]).reshape(-1, 4, 4)
        return _by_name(path, names, matrices).read_as(axes="opengl")
    matrices = np.array([np.c_[camera.rotation, camera.position] for camera in stored])
    return _by_name(path, [camera.img_name for camera in stored], matrices.reshape(-1, 3, 4))


def _by_name(path: str, names: list[str], matrices: Array) -> Trajectory:
    order = sorted(range(len(names)), key=lambda row: natural_key(names[row]))
    return Trajectory.from_matrices(path, matrices, names=np.array(names))[np.array(order, int)]
