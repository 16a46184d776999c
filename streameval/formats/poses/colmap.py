"""The camera poses of a COLMAP model, in text or binary."""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streameval.aliases import FilePath
from streameval.errors import InputError, blaming
from streameval.formats.files import file_size, natural_key
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.trajectory import Convention, Trajectory

_IMAGE = struct.Struct("<I7dI")  # id, quaternion, translation, camera
_OBSERVATION_BYTES = 24
_CONVENTION = Convention("wxyz", "world-to-camera")


class _Image(NamedTuple):
    pose: tuple[float, ...]  # quaternion, then translation
    camera_id: int


Images = dict[str, _Image]


def find_images(folder: Path) -> Path | None:
    """A model's images file. Binary wins over text, as in COLMAP."""
    places = (
        folder / part / f"images.{end}"
        for part in ("", "0", "sparse/0", "sparse")
        for end in ("bin", "txt")
    )
    return next((path for path in places if path.is_file()), None)


def is_images_file(path: FilePath) -> bool:
    return Path(path).name.lower() in ("images.bin", "images.txt")


def claims(files: PoseFiles) -> bool:
    if not files.is_single:
        return False
    if files.stated_format == "colmap" or files.suffix == ".bin" or is_images_file(files.name):
        return True
    is_open = files.stated_format is None and files.suffix not in (".npy", ".npz", ".json", ".log")
    return is_open and b"IMAGE_ID" in files.head


def read(files: PoseFiles) -> Trajectory:
    """In the natural order of the images' names."""
    images = _binary(files.name) if files.suffix == ".bin" else _text(files.name)
    names = sorted(images, key=natural_key)
    rows = np.array([images[name].pose for name in names]).reshape(-1, 7)
    return Trajectory(
        files.name,
        positions=rows[:, 4:],
        rotations=rows[:, :4],
        names=np.array(names),
        camera_ids=np.array([images[name].camera_id for name in names]),
        convention=_CONVENTION,
    )


def _text(path: str) -> Images:
    images: Images = {}
    with blaming(path), open(path, encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            # The line of 2D points may be empty or left out; it has only numbers, three by three.
            words = line.split(maxsplit=9)
            if not words or words[0].startswith("#"):
                continue
            if len(line.split()) % 3 == 0 and line.split()[-1].lstrip("-").isdecimal():
                continue
            try:
                name, pose = words[9].strip(), tuple(map(float, words[1:8]))
            except (IndexError, ValueError):
                expected = "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"
                raise InputError(path, f"line {number} is not COLMAP's {expected}") from None
            if name in images:
                raise InputError(path, f"lists {name} twice")
            images[name] = _Image(pose, int(words[8]) if words[8].isdecimal() else -1)
    return images


def _binary(path: str) -> Images:
    images: Images = {}
    size, cause = file_size(path), "is truncated, or is not COLMAP's images.bin"
    with blaming(path, cause, struct.error, ValueError, OverflowError), open(path, "rb") as file:
        for _ in range(*struct.unpack("<Q", file.read(8))):
            _, *pose, camera_id = _IMAGE.unpack(file.read(_IMAGE.size))
            start = file.tell()
            name = file.read(4096).partition(b"\0")[0]
            file.seek(start + len(name) + 1)
            (observations,) = struct.unpack("<Q", file.read(8))
            file.seek(min(observations * _OBSERVATION_BYTES, size), 1)
            images[name.decode(errors="replace")] = _Image(tuple(pose), camera_id)
        if file.tell() != size:
            raise InputError(path, cause)
    return images
