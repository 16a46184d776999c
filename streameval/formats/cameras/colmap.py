"""The lenses and sparse points of a COLMAP model, in text or binary."""

import struct
from itertools import islice
from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming
from streameval.formats.cameras.calibration import Calibration
from streameval.formats.clouds.colmap import ColmapPoints
from streameval.formats.files import read_bytes, read_text, suffix
from streameval.formats.poses.trajectory import Trajectory
from streameval.geometry.lenses import MODELS, lens_of

_CAMERA = struct.Struct("<IiQQ")  # id, model, width, height


def read_calibrations(images: Path, poses: Trajectory) -> list[Calibration]:
    path = images.with_name(f"cameras{suffix(images)}")
    by_id = _binary(path) if suffix(path) == ".bin" else _text(path)
    assert poses.names is not None and poses.camera_ids is not None
    for name, camera in zip(poses.names, poses.camera_ids, strict=True):
        if camera not in by_id:
            raise InputError(path, f"has no camera {camera}, which {name} was taken with")
    return [by_id[camera] for camera in poses.camera_ids]


def _text(path: Path) -> dict[int, Calibration]:
    by_id = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if words := line.partition("#")[0].replace(",", " ").upper().split():
            cause = f"line {number} is not a usable CAMERA_ID MODEL WIDTH HEIGHT PARAMS"
            with blaming(path, cause, ValueError):
                camera, model, width, height, *parameters = words
                if int(camera) in by_id:
                    raise InputError(path, f"lists camera {camera} twice")
                lens = lens_of(model, list(map(float, parameters)))
                by_id[int(camera)] = Calibration(lens, (int(height), int(width)))
    return by_id


def _binary(path: Path) -> dict[int, Calibration]:
    by_id, data, at = {}, read_bytes(path), 8
    models = dict(enumerate(MODELS))
    with blaming(path, "is not a usable cameras.bin", struct.error, ValueError):
        for _ in range(*struct.unpack_from("<Q", data)):
            camera, number, width, height = _CAMERA.unpack_from(data, at)
            if number not in models:
                raise InputError(path, f"has lens model {number}; expected {', '.join(MODELS)}")
            count = len(MODELS[models[number]][1].split())
            parameters = struct.unpack_from(f"<{count}d", data, at + _CAMERA.size)
            by_id[camera] = Calibration(lens_of(models[number], parameters), (height, width))
            at += _CAMERA.size + 8 * count
    return by_id


def read_tie_points(images: Path, most: int) -> Array:
    """(n, 3): the first of the model's sparse points; none if it has no such file."""
    path = images.with_name(f"points3D{suffix(images)}")
    if not path.is_file():
        return np.empty((0, 3))
    points = (point for chunk in ColmapPoints(str(path)).chunks(most) for point in chunk())
    return np.fromiter(islice(points, most), (np.float64, 3))
