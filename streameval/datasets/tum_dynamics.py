"""TUM's RGB-D sequences with moving objects."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=5000,
    limits={"midas": {"clip_max": 10}},
    poses=("groundtruth.txt",),
    pose_format="tum",
    intrinsics={"": (535.4, 539.2, 320.1, 247.6)},  # of the camera freiburg3
)
