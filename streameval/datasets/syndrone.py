"""SynDrone, whose 16 bits of depth span 1000 m."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=65535 / 1000,
    poses=("camera",),
    pose_format="syndrone",
)
