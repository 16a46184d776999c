"""ScanNet, as its exporter writes it, and MonST3R's 90 frames of each scene."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=1000,
    limits={"midas": {"clip_max": 10}},
    prepared="depth_90",
    poses=("pose", "pose_90.txt"),
    for_point_maps={"prepared": None},  # those frames are renumbered, and the poses are not
)
