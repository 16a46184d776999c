"""7-Scenes: each frame's picture, depth and pose lie side by side in the sequence's folder."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=(),
    scale=1000,
    max_depth=10,
    poses=(),
    pose_format="matrices",
)
