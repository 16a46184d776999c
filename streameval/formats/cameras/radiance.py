"""The lenses in NeRF's `transforms.json` and splatting's `cameras.json`."""

import math
from pathlib import Path
from typing import Any

from streameval.errors import InputError, blaming
from streameval.formats.cameras.calibration import PICTURES, Calibration, Shape, picture_shape
from streameval.formats.files import read_json
from streameval.geometry.lenses import MODELS, lens_of

_FISHEYE = "k1", "k2", "k3", "k4"
_OPENCV = "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"


def read_calibrations(path: Path, names: list[str], shape: Shape | None) -> list[Calibration]:
    stored = read_json(path, Any)
    with blaming(path, "lacks usable intrinsics", KeyError, TypeError, ValueError, ArithmeticError):
        if isinstance(stored, list):
            by_name = {camera["img_name"]: _splatting(camera) for camera in stored}
        else:
            frames = (stored | frame for frame in stored["frames"])
            by_name = {frame["file_path"]: _nerf(path, frame, shape) for frame in frames}
    return [by_name[name] for name in names]


def _splatting(camera: dict[str, Any]) -> Calibration:
    width, height = int(camera["width"]), int(camera["height"])
    lens = lens_of("PINHOLE", [camera["fx"], camera["fy"], width / 2, height / 2])
    return Calibration(lens, (height, width))


def _nerf(path: Path, frame: dict[str, Any], shape: Shape | None) -> Calibration:
    if "w" in frame:
        shape = int(frame["h"]), int(frame["w"])
    else:
        pictures = (path.parent / f"{frame['file_path']}{end}" for end in ("", *PICTURES))
        shape = picture_shape(pictures) or shape
    if shape is None:
        raise InputError(path, "has no w and h, and no images beside it; give --image-shape")
    height, width = shape
    fx = _focal_length(frame, "x", width)
    fy = _focal_length(frame, "y", height) if frame.keys() & {"fl_y", "camera_angle_y"} else fx
    pinhole = [fx, fy, frame.get("cx", width / 2), frame.get("cy", height / 2)]
    model = "OPENCV_FISHEYE" if frame.get("is_fisheye") else frame.get("camera_model", "OPENCV")
    if model == "OPENCV_FISHEYE":
        return Calibration(lens_of(model, pinhole + [frame.get(k, 0) for k in _FISHEYE]), shape)
    if model not in list(MODELS)[:5] and model != "FULL_OPENCV":
        raise InputError(path, f"has camera_model {model}; expected OPENCV or OPENCV_FISHEYE")
    return Calibration(lens_of("FULL_OPENCV", pinhole + [frame.get(k, 0) for k in _OPENCV]), shape)


def _focal_length(frame: dict[str, Any], axis: str, pixels: int) -> float:
    if f"fl_{axis}" in frame:
        return frame[f"fl_{axis}"]
    return pixels / 2 / math.tan(frame[f"camera_angle_{axis}"] / 2)
