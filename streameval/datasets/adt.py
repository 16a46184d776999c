"""The Aria Digital Twin, once its depth is exported from VRS. The poses are the device's."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=1000,
    poses=("aria_trajectory.csv",),
    pose_format="adt",
)
