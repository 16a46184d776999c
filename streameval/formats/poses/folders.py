"""Telling a folder with one pose to a file from a folder of anything else."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from streameval.errors import InputError
from streameval.formats.binary import open_npy
from streameval.formats.files import files_in, read_bytes, suffix
from streameval.formats.poses.arrays import read_npz_poses

_NOT_POSES = re.compile(r"intrinsic|calib|^pair\.txt$|^k\.(txt|npy)$", re.I)


def pose_files(folder: Path, suffixes: Iterable[str]) -> list[Path]:
    """Those with the first of `suffixes` that the folder has."""
    for kind in suffixes:
        if files := [path for path in files_in(folder, [kind]) if not _NOT_POSES.search(path.name)]:
            return files
    return []


def holds_one_pose(path: Path) -> bool:
    if suffix(path) == ".npy":
        return open_npy(path).shape in ((3, 4), (4, 4), (1, 3, 4), (1, 4, 4))
    if suffix(path) == ".npz":
        with suppress(InputError):
            return len(read_npz_poses(path)) == 1
        return False
    head = read_bytes(path, 2048)
    numbers = len(re.findall(rb"[^\s,;]+", head))
    return suffix(path) != ".txt" or b"extrinsic" in head.lower() or numbers in (12, 16)
