"""CO3D, version 2. Scales, masks and poses are in each category's annotations."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depths",),
    scale=1,
    half_float=True,
    poses=(),
    pose_format="co3d",
)
