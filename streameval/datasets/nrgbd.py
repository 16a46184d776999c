"""Neural RGB-D's rendered rooms, whose poses have OpenGL's axes."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=1000,
    max_depth=10,
    poses=("poses.txt",),
    pose_format="nrgbd",
    intrinsics={"": (554.2562584220408, 554.2562584220408, 320, 240)},  # 60° across 640 pixels
)
