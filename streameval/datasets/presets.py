"""What is true of a data set in any paper, by the names that `--dataset` takes."""

from typing import Any, Literal, NamedTuple

from streameval.errors import UsageError, suggestion


class DepthSensor(NamedTuple):
    """One beside the colour camera. Both look through their image's centre."""

    ending: str  # of its files' names
    focal: float
    colour_focal: float
    colour_from_sensor: tuple[tuple[float, ...], ...]  # 3×4, in metres


# The calibration by LIRIS with which SimpleRecon makes the `.depth.proj.png` of published figures.
_KINECT = DepthSensor(
    ".depth.png",
    585,
    525,
    (
        (0.99996518012567637, 0.0026765126468950343, -0.0079041012313000904, -0.025558943178152542),
        (-0.00274093112813167, 0.99996302803027592, -0.0081504520778013286, 0.00010109636268061706),
        (0.0078819942130445332, 0.0081718328771890631, 0.99993554558014031, 0.0020318321729487039),
    ),
)


class Preset(NamedTuple):
    """`depth` and `poses` are places in a sequence's folder, of which the first found is used.

    With none, the folder itself has the files. None means that the set has no such truth.
    Depths of 0, and the largest 16-bit value, are invalid in every set.
    """

    depth: tuple[str, ...] | None = None
    scale: float | None = None  # stored units per metre
    half_float: bool = False  # the PNG's 16 bits are a float16
    max_depth: float | None = None  # beyond it is sky or noise, under every protocol
    masks: str | None = None  # a folder beside the depth's, with a PNG for each map
    erosion: int = 0  # the side of the square that erodes the masks, in pixels
    limits: dict[str, dict[str, float]] = {}  # defaults of options, by depth protocol
    prepared: str | None = None  # a folder beside the depth's, with MonST3R's choice of frames
    by_number: Literal["number", "number+1"] = "number"  # from an image's number to its depth's
    pictures: str | None = None  # a list of their times, which counted predictions follow
    poses: tuple[str, ...] | None = None
    pose_format: str | None = None
    pose_direction: Literal["world-to-camera"] | None = None  # where the format does not say
    intrinsics: tuple[float, ...] | None = None  # published fx, fy, cx and cy
    sensor: DepthSensor | None = None  # whose maps are projected into the colour camera
    in_millimetres: bool = False  # its papers' distances
    for_point_maps: dict[str, Any] = {}  # the fields that differ under `pointmap`


DATASETS = {
    "eth3d": Preset(
        depth=("ground_truth_depth/dslr_images",),
        scale=1,
        limits={"midas": {"clip_max": 72}},
        poses=("dslr_calibration_undistorted", "dslr_calibration_jpg"),
        # As Pi3 prepares it; or else as it is published, where depth is that of the distorted
        # images.
        for_point_maps={
            "depth": ("ground_truth_depth/custom_undistorted", "ground_truth_depth/dslr_images"),
            "poses": ("custom_undistorted_cam", "dslr_calibration_jpg"),
        },
    ),
    # ETH3D's SLAM sequences, in TUM's layout.
    "eth3d-slam": Preset(
        depth=("depth",),
        scale=5000,
        poses=("groundtruth.txt",),
        pose_format="tum",
    ),
    # DTU, as MVSNet and robustmvd prepare it: millimetres, with masks.
    "dtu": Preset(
        depth=("gt_depths", "depths"),
        scale=1000,
        masks="binary_masks",
        poses=("cams",),
        in_millimetres=True,
        for_point_maps={"erosion": 10},
    ),
    # KITTI's depth benchmark, seen from the left colour camera.
    "kitti": Preset(
        depth=("proj_depth/groundtruth/image_02",), scale=256, limits={"midas": {"clip_max": 80}}
    ),
    "tanks-and-temples": Preset(
        depth=("depth",),
        scale=1,
        by_number="number+1",  # robustmvd has depth/000061.npz for images/00000060.jpg
        poses=("*_COLMAP_SfM.log",),
        pose_format="log",
    ),
    # ScanNet, as its exporter writes it, and MonST3R's 90 frames of each scene.
    "scannet": Preset(
        depth=("depth",),
        scale=1000,
        limits={"midas": {"clip_max": 10}},
        prepared="depth_90",
        poses=("pose", "pose_90.txt"),
        for_point_maps={"prepared": None},  # those frames are renumbered, and the poses are not
    ),
    # Bonn's dynamic RGB-D sequences, whose poses are a marker's, and MonST3R's 110 frames of each.
    "bonn": Preset(
        depth=("depth",),
        scale=5000,
        max_depth=70,
        prepared="depth_110",
        poses=("groundtruth.txt",),
        pose_format="bonn",
    ),
    # TUM's RGB-D sequences with moving objects.
    "tum-dynamics": Preset(
        depth=("depth",),
        scale=5000,
        limits={"midas": {"clip_max": 10}},
        pictures="rgb.txt",
        poses=("groundtruth.txt",),
        pose_format="tum",
        intrinsics=(535.4, 539.2, 320.1, 247.6),  # of the camera freiburg3
    ),
    # All of TUM RGB-D. Its authors advise one lens for the registered depth of all three cameras.
    "tum": Preset(
        depth=("depth",),
        scale=5000,
        limits={"midas": {"clip_max": 10}},
        pictures="rgb.txt",
        poses=("groundtruth.txt",),
        pose_format="tum",
        intrinsics=(525, 525, 319.5, 239.5),
    ),
    # NYU Depth v2's labelled frames, as arrays in metres.
    "nyu-v2": Preset(
        depth=("nyu_depths", "val/nyu_depths"), scale=1, limits={"midas": {"clip_max": 10}}
    ),
    # 7-Scenes: each frame's picture, depth and pose lie side by side in the sequence's folder.
    "7-scenes": Preset(
        depth=(),
        scale=1000,
        max_depth=10,
        poses=(),
        pose_format="matrices",
        intrinsics=(525, 525, 320, 240),  # of the colour camera
        for_point_maps={"sensor": _KINECT},
    ),
    # Neural RGB-D's rendered rooms, whose poses have OpenGL's axes.
    "nrgbd": Preset(
        depth=("depth",),
        scale=1000,
        max_depth=10,
        poses=("poses.txt",),
        pose_format="nrgbd",
        intrinsics=(554.2562584220408, 554.2562584220408, 320, 240),  # 60° across 640 pixels
    ),
    # MPI Sintel. Its sky has a depth, which the limits leave out.
    "sintel": Preset(
        depth=(),
        scale=1,
        max_depth=70,
        limits={"video": {"clip_max": 70}, "midas": {"max_depth": 72, "clip_max": 72}},
        poses=(),
    ),
    # PointOdyssey, whose 16 bits of depth span 1000 m.
    "pointodyssey": Preset(depth=("depths",), scale=65535 / 1000, poses=("anno.npz",)),
    # SynDrone, whose 16 bits of depth span 1000 m.
    "syndrone": Preset(
        depth=("depth",),
        scale=65535 / 1000,
        poses=("camera",),
        pose_format="syndrone",
    ),
    # CO3D, version 2. Scales, masks and poses are in each category's annotations.
    "co3dv2": Preset(
        depth=("depths",),
        scale=1,
        half_float=True,
        poses=(),
        pose_format="co3d",
    ),
    # RealEstate10K: a text file of cameras for each clip.
    "realestate10k": Preset(poses=(), pose_format="realestate10k"),
    # KITTI's odometry benchmark: a text file of 3×4 poses for each drive.
    "kitti-odometry": Preset(poses=(), pose_format="kitti"),
    # The Aria Digital Twin, once its depth is exported from VRS.
    # The poses are the device's.
    "adt": Preset(
        depth=("depth",),
        scale=1000,
        poses=("aria_trajectory.csv",),
        pose_format="adt",
        for_point_maps={"poses": None, "pose_format": None},  # they would misplace a camera's depth
    ),
    # ACID's aerial clips, in RealEstate10K's format.
    "acid": Preset(poses=(), pose_format="realestate10k"),
    # The ULTRRA challenge: a JSON file with a geodetic pose for each image.
    "ultrra": Preset(poses=(), pose_format="ultrra"),
    # ScanNet++, with the depth and the cameras that Depth Anything 3 hands out.
    "scannetpp": Preset(
        depth=("merge_dslr_iphone/render_depth",),
        scale=1000,
        poses=("merge_dslr_iphone/colmap/sparse_render_rgb",),
    ),
    # HiRoom's rendered rooms, whose 16 bits of depth span 100 m.
    "hiroom": Preset(
        depth=("depth",), scale=65535 / 100, poses=("pose",), pose_direction="world-to-camera"
    ),
}
DATASETS["scannet-eval"] = DATASETS["scannet"]
_NO_PRESET = Preset(depth=("depth",), poses=("groundtruth.txt",))
Truth = Literal["depth", "poses"]


def preset(name: str | None, truth: Truth) -> Preset:
    """A data set that has this kind of truth."""
    if name is None:
        return _NO_PRESET
    key = "-".join(name.lower().replace("_", " ").split())
    known = [other for other, data in DATASETS.items() if getattr(data, truth) is not None]
    if key in known:
        return DATASETS[key]
    if key in DATASETS:
        raise UsageError(f"dataset {key} has no true {truth}; these do: {', '.join(known)}")
    raise UsageError(f"unknown dataset {name!r}; {suggestion(key, known)}")
