"""7-Scenes: each frame's picture, depth and pose lie side by side in the sequence's folder."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=(),
    scale=1000,
    max_depth=10,
    poses=(),
    pose_format="matrices",
    # Depth that was projected into the colour camera, and the sensor's own.
    intrinsics={".proj.png": (525, 525, 320, 240), "": (585, 585, 320, 240)},
    caveats={
        ".depth.png": "its depth is not in the colour camera, so pixels do not match a "
        "prediction's; published figures are on .depth.proj.png files"
    },
)
