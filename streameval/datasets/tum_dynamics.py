"""TUM's RGB-D sequences with moving objects."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=5000,
    limits={"midas": {"clip_max": 10}},
    poses=("groundtruth.txt",),
    pose_format="tum",
)
