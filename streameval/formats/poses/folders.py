"""Folders with one pose to a file: 4×4s, Sintel, MVSNet, SynDrone and ULTRRA."""

import re
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming
from streameval.formats.binary import numeric, open_npy
from streameval.formats.files import files_in, read_bytes, read_json, read_text, suffix
from streameval.formats.poses.arrays import read_npz_poses
from streameval.formats.poses.trajectory import Trajectory
from streameval.formats.signatures import SINTEL_TAG
from streameval.formats.text.table import read_numbers
from streameval.geometry.rotations import about_axis

_NOT_POSES = re.compile(r"intrinsic|calib|^pair\.txt$|^k\.(txt|npy)$", re.I)


def pose_files(folder: Path) -> list[Path]:
    for kind in ".cam", ".txt", ".json", ".npy", ".npz":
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


def read_pose_files(name: str, files: list[Path], kind: str | None) -> Trajectory:
    names = np.array([path.name for path in files])
    if suffix(files[0]) == ".json":
        is_ultrra = kind == "ultrra" or (kind is None and "extrinsics" in read_text(files[0]))
        return (_ultrra if is_ultrra else _syndrone)(name, files, names)
    matrices, inverted = zip(*map(_matrix, files), strict=True)
    poses = Trajectory.from_matrices(name, np.array(matrices), names=names)
    return poses.read_as(direction="world-to-camera" if inverted[0] else None)


def _matrix(path: Path) -> tuple[Array, bool]:
    """A 3×4, and whether its format maps the world to the camera."""
    if suffix(path) == ".cam":
        data = read_bytes(path, 1024)
        if len(data) != 4 + 21 * 8 or not data.startswith(SINTEL_TAG):
            raise InputError(path, "is not a Sintel camera: a tag and 21 doubles")
        return np.frombuffer(data, "<f8", offset=4 + 9 * 8).reshape(3, 4), True
    if suffix(path) == ".npz":
        pose = read_npz_poses(path).standard()
        if len(pose) != 1:
            raise InputError(path, f"has {len(pose)} poses; expected one to a file")
        return np.c_[pose.matrices[0], pose.positions[0]], False
    words = [] if suffix(path) == ".npy" else read_text(path).lower().split()
    is_mvsnet = words[:1] == ["extrinsic"]
    if is_mvsnet:
        with blaming(path, "is not an MVSNet camera", ValueError):
            numbers = np.array(words[1:17], float)
    else:
        numbers = read_numbers(path) if words else numeric(open_npy(path), path)[:17].ravel()
    if len(numbers) not in (12, 16):
        raise InputError(path, f"has {len(numbers)} numbers; expected one 4×4 or 3×4 pose")
    if np.isfinite(numbers).all():
        Trajectory.from_matrices(path, numbers.reshape(1, -1, 4))  # names the file if not rigid
    return numbers[:12].reshape(3, 4), is_mvsnet


class _Drone(msgspec.Struct):
    x: float
    y: float
    z: float
    pitch: float
    yaw: float
    roll: float


def _syndrone(name: str, files: list[Path], names: Array) -> Trajectory:
    """CARLA's axes are left-handed (x forward, y right, z up); the world's y is flipped."""
    rows = np.array([msgspec.structs.astuple(read_json(path, _Drone)) for path in files])
    pitch, yaw, roll = rows[:, 3:].T
    world_from_body = about_axis(2, yaw) @ about_axis(1, -pitch) @ about_axis(0, -roll)
    flip, body_from_camera = np.diag([1, -1, 1]), np.array([[0, 0, 1], [1, 0, 0], [0, -1, 0]])
    return Trajectory(
        name, rows[:, :3] @ flip, flip @ world_from_body @ body_from_camera, names=names
    )


class _Geodetic(msgspec.Struct):
    lat: float
    lon: float
    alt: float
    omega: float
    phi: float
    kappa: float


class _UltrraImage(msgspec.Struct):
    extrinsics: _Geodetic
    type: str = ""  # of camera, such as ground or airborne


def _ultrra(name: str, files: list[Path], names: Array) -> Trajectory:
    """Positions become east, north and up from the first camera."""
    from pyproj import Transformer

    images = [read_json(path, _UltrraImage) for path in files]
    rows = np.array([msgspec.structs.astuple(image.extrinsics) for image in images])
    lat, lon, alt, omega, phi, kappa = rows.T
    earth = np.c_[Transformer.from_crs("EPSG:4979", "EPSG:4978").transform(lat, lon, alt)]
    earth_from_local = about_axis(2, lon[0] + 90) @ about_axis(0, 90 - lat[0])
    rotations = about_axis(0, omega) @ about_axis(1, phi) @ about_axis(2, kappa) * [1, -1, -1]
    groups = np.array([image.type for image in images])
    return Trajectory(name, (earth - earth[0]) @ earth_from_local, rotations, None, names, groups)
