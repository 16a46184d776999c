"""KITTI's depth benchmark, seen from the left colour camera."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("proj_depth/groundtruth/image_02",), scale=256, limits={"midas": {"clip_max": 80}}
)
