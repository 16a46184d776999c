"""DTU, as MVSNet and robustmvd prepare it: millimetres, with masks."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("gt_depths", "depths"),
    scale=1000,
    masks="binary_masks",
    poses=("cams",),
    in_millimetres=True,
    for_point_maps={"erosion": 10},
)
