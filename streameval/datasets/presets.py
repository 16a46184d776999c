"""How each data set stores its depth and poses, and the limits that protocols put on it."""

from typing import NamedTuple

from streameval.errors import UsageError, suggestion


class Preset(NamedTuple):
    """`depth` and `poses` are places in a sequence's folder; None if the set has no such truth."""

    depth: tuple[str, ...] | None = None
    scale: float | None = None  # stored units per metre
    limits: dict[str, dict[str, float]] = {}
    poses: tuple[str, ...] | None = None
    pose_format: str | None = None
    half_float: bool = False  # the PNG's 16 bits are a float16
    max_depth: float | None = None  # beyond it is sky or noise, under every protocol
    masks: str | None = None  # a folder beside the depth's, with a PNG for each map
    prepared: str | None = None  # a folder beside the depth's, with MonST3R's choice of frames


def _limits(midas: float, **others: dict[str, float]) -> dict[str, dict[str, float]]:
    return {"midas": {"clip_max": midas}, **others}


_TUM = ("groundtruth.txt",)
_SCANNET = Preset(("depth",), 1000, _limits(10), ("pose", "pose_90.txt"), prepared="depth_90")
_CARLA_SCALE = 65535 / 1000
_CLIPS = Preset(poses=(), pose_format="realestate10k")
PRESETS = {
    "eth3d": Preset(
        ("ground_truth_depth/dslr_images",),
        1,
        _limits(72),
        ("dslr_calibration_undistorted", "dslr_calibration_jpg"),
    ),
    "eth3d-slam": Preset(("depth",), 5000, poses=_TUM, pose_format="tum"),
    "dtu": Preset(("gt_depths", "depths"), 1000, poses=("cams",), masks="binary_masks"),
    "kitti": Preset(("proj_depth/groundtruth/image_02",), 256, _limits(80)),
    "tanks-and-temples": Preset(("depth",), 1, poses=("*_COLMAP_SfM.log",), pose_format="log"),
    "scannet": _SCANNET,
    "scannet-eval": _SCANNET,
    "bonn": Preset(("depth",), 5000, {}, _TUM, "bonn", max_depth=70, prepared="depth_110"),
    "tum-dynamics": Preset(("depth",), 5000, _limits(10), _TUM, "tum"),
    "7-scenes": Preset((), 1000, poses=(), pose_format="matrices", max_depth=10),
    "nrgbd": Preset(("depth",), 1000, poses=("poses.txt",), pose_format="nrgbd", max_depth=10),
    "sintel": Preset(
        (),
        1,
        {"video": {"clip_max": 70}, "midas": {"max_depth": 72, "clip_max": 72}},
        poses=(),
        max_depth=70,
    ),
    "pointodyssey": Preset(("depths",), _CARLA_SCALE, poses=("anno.npz",)),
    "syndrone": Preset(("depth",), _CARLA_SCALE, poses=("camera",), pose_format="syndrone"),
    "co3dv2": Preset(("depths",), 1, poses=(), pose_format="co3d", half_float=True),
    "realestate10k": _CLIPS,
    "kitti-odometry": Preset(poses=(), pose_format="kitti"),
    "adt": Preset(("depth",), 1000, poses=("aria_trajectory.csv",), pose_format="adt"),
    "acid": _CLIPS,
    "ultrra": Preset(poses=(), pose_format="ultrra"),
}
_NO_PRESET = Preset(("depth",), poses=_TUM)


def preset(name: str | None, truth: str) -> Preset:
    """A data set that has the `truth` "depth" or "poses"."""
    if name is None:
        return _NO_PRESET
    known = {key: value for key, value in PRESETS.items() if getattr(value, truth) is not None}
    key = "-".join(name.lower().replace("_", " ").split())
    if key in PRESETS and key not in known:
        raise UsageError(f"dataset {key} has no true {truth}; these do: {', '.join(known)}")
    if key not in known:
        raise UsageError(f"unknown dataset {name!r}; {suggestion(key, known)}")
    return known[key]
