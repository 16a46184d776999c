"""Tanks and Temples' training scenes."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=1,
    poses=("*_COLMAP_SfM.log",),
    pose_format="log",
)
TAU = {
    "barn": 0.01,
    "caterpillar": 0.005,
    "church": 0.025,
    "courthouse": 0.025,
    "ignatius": 0.003,
    "meetingroom": 0.01,
    "truck": 0.005,
}
