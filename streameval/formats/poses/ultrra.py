"""ULTRRA: a JSON file for each image, with a geodetic position and photogrammetric angles."""

import msgspec
import numpy as np

from streameval.formats.files import read_json, read_text
from streameval.formats.poses.files import PoseFiles
from streameval.formats.poses.trajectory import Trajectory
from streameval.geometry.rotations import about_axis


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


def claims(files: PoseFiles) -> bool:
    if files.suffix != ".json":
        return False
    if files.stated_format:
        return files.stated_format == "ultrra"
    return "extrinsics" in read_text(files.paths[0])


def read(files: PoseFiles) -> Trajectory:
    """Positions become east, north and up from the first camera."""
    from pyproj import Transformer

    images = [read_json(path, _UltrraImage) for path in files.paths]
    rows = np.array([msgspec.structs.astuple(image.extrinsics) for image in images])
    lat, lon, alt, omega, phi, kappa = rows.T
    earth = np.c_[Transformer.from_crs("EPSG:4979", "EPSG:4978").transform(lat, lon, alt)]
    earth_from_local = about_axis(2, lon[0] + 90) @ about_axis(0, 90 - lat[0])
    positions = (earth - earth[0]) @ earth_from_local
    rotations = about_axis(0, omega) @ about_axis(1, phi) @ about_axis(2, kappa) * [1, -1, -1]
    groups = np.array([image.type for image in images])
    return Trajectory(files.name, positions, rotations, names=files.frame_names, groups=groups)
