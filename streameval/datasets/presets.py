"""The data sets by the names that `--dataset` takes."""

from importlib import import_module
from typing import Literal

from streameval.datasets.description import Preset
from streameval.errors import UsageError, suggestion

# The module that has each one's `PRESET`. Imported on demand, so that `--help` stays light.
DATASETS = {
    "eth3d": "eth3d",
    "eth3d-slam": "eth3d_slam",
    "dtu": "dtu",
    "kitti": "kitti",
    "tanks-and-temples": "tanks_and_temples",
    "scannet": "scannet",
    "scannet-eval": "scannet",
    "bonn": "bonn",
    "tum-dynamics": "tum_dynamics",
    "7-scenes": "seven_scenes",
    "nrgbd": "nrgbd",
    "sintel": "sintel",
    "pointodyssey": "pointodyssey",
    "syndrone": "syndrone",
    "co3dv2": "co3dv2",
    "realestate10k": "realestate10k",
    "kitti-odometry": "kitti_odometry",
    "adt": "adt",
    "acid": "acid",
    "ultrra": "ultrra",
}
_NO_PRESET = Preset(depth=("depth",), poses=("groundtruth.txt",))
Truth = Literal["depth", "poses"]


def preset(name: str | None, truth: Truth) -> Preset:
    """A data set that has this kind of truth."""
    if name is None:
        return _NO_PRESET
    key = "-".join(name.lower().replace("_", " ").split())
    if key in DATASETS and _has(key, truth):
        return _preset_of(key)
    known = [other for other in DATASETS if _has(other, truth)]
    if key in DATASETS:
        raise UsageError(f"dataset {key} has no true {truth}; these do: {', '.join(known)}")
    raise UsageError(f"unknown dataset {name!r}; {suggestion(key, known)}")


def _preset_of(key: str) -> Preset:
    return import_module(f"{__package__}.{DATASETS[key]}").PRESET


def _has(key: str, truth: Truth) -> bool:
    return getattr(_preset_of(key), truth) is not None
