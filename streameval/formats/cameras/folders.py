"""The intrinsics of folders with one pose to a file: Sintel, MVSNet, ScanNet and 7-Scenes."""

from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.cameras import archives
from streameval.formats.cameras.calibration import (
    PICTURES,
    Calibration,
    from_matrix,
    picture_shape,
    pictures_in,
)
from streameval.formats.files import read_bytes, read_text, suffix
from streameval.formats.text.table import read_numbers

_SINTEL_SHAPE, _VGA_SHAPE = (436, 1024), (480, 640)
_SEVEN_SCENES = np.array([[585, 0, 320], [0, 585, 240], [0, 0, 1]])  # published, not stored
# The files that hold one matrix for all frames, and the folders of the pictures that it describes.
_SHARED = {
    "intrinsic/intrinsic_depth.txt": ["depth"],
    "intrinsic_depth.txt": ["depth"],
    "intrinsic/intrinsic_color.txt": ["color"],
    "intrinsic_color.txt": ["color"],
    "camera-intrinsics.txt": [""],
    "intrinsics.txt": ["", "depth", "color", "images", "rgb"],
}


def read_calibrations(files: list[Path], count: int) -> list[Calibration]:
    first = files[0]
    if suffix(first) == ".npz":
        return [archives.read_calibrations(path, 1)[0] for path in files]
    if suffix(first) == ".cam":
        stored = (np.frombuffer(read_bytes(path, 72, offset=4), "<f8") for path in files)
        return [from_matrix(numbers.reshape(3, 3), _SINTEL_SHAPE) for numbers in stored]
    if b"extrinsic" in read_bytes(first, 64).lower():
        return [_mvsnet(path) for path in files]
    return [_shared(first)] * count


def _mvsnet(path: Path) -> Calibration:
    words = read_text(path).lower().partition("intrinsic")[2].split()[:9]
    if len(words) < 9:
        raise InputError(path, "has no 3×3 after the word intrinsic")
    images = path.absolute().parents[1] / "images"
    shape = picture_shape(images / f"{path.stem.removesuffix('_cam')}{end}" for end in PICTURES)
    return from_matrix(np.array(words, float).reshape(3, 3), shape)


def _shared(poses: Path) -> Calibration:
    """Depth's intrinsics win over colour's."""
    own = poses.absolute().parent
    is_seven_scenes = poses.name.endswith(".pose.txt")
    for folder in own, own.parent:
        for name, places in _SHARED.items():
            if (folder / name).is_file():
                shape = picture_shape(pictures_in(folder / place for place in places))
                usual = _VGA_SHAPE if is_seven_scenes or "depth" in name else None
                return from_matrix(_matrix(folder / name), shape or usual)
    if is_seven_scenes:
        return from_matrix(_SEVEN_SCENES, _VGA_SHAPE)
    raise InputError(poses, f"has no intrinsics, nor is there {' or '.join(_SHARED)} beside it")


def _matrix(path: Path) -> Array:
    numbers = read_numbers(path)
    if len(numbers) not in (9, 16):
        raise InputError(path, f"has {len(numbers)} numbers; expected a 3×3 or a 4×4")
    return numbers.reshape(-1, 3 if len(numbers) == 9 else 4)
