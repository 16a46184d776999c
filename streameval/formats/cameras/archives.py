"""The intrinsics in the npz files that models write."""

from pathlib import Path

import numpy as np

from streameval.errors import InputError
from streameval.formats.binary import npz_member, npz_sizes, numeric, open_npz, read_npz
from streameval.formats.cameras.calibration import Calibration, Shape, from_matrix

_MATRICES = "intrinsics", "intrinsic", "camera_intrinsics", "K", "Ks"
_MAPS = "depth", "depths", "depth_map", "local_points", "pts3d", "world_points", "depth_conf"
_IMAGES = "images", "image"


def read_calibrations(path: Path, count: int) -> list[Calibration]:
    """One matrix may stand for all `count` cameras."""
    held = npz_sizes(path)
    if not held.keys() & set(_MATRICES):
        raise InputError(path, f"has no intrinsics; expected {' or '.join(_MATRICES)}")
    member, _ = npz_member(path, _MATRICES)
    stored = numeric(read_npz(path, member), path)
    if stored.shape[-2:] != (3, 3) or stored.size not in (9, 9 * count):
        raise InputError(path, f"has {member} of shape {stored.shape}; expected ({count}, 3, 3)")
    maps = (open_npz(path, name).shape for name in _MAPS + _IMAGES if name in held)
    shape = next((_height_and_width(sides) for sides in maps if len(sides) > 1), None)
    matrices = np.broadcast_to(stored.reshape(-1, 3, 3), (count, 3, 3))
    return [from_matrix(matrix, shape) for matrix in matrices]


def _height_and_width(sides: tuple[int, ...]) -> Shape:
    has_channels = len(sides) > 2 and sides[-1] in (1, 3)
    return (sides[-3], sides[-2]) if has_channels else (sides[-2], sides[-1])
