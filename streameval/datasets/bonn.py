"""Bonn's dynamic RGB-D sequences, whose poses are a marker's, and MonST3R's 110 frames of each."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=5000,
    max_depth=70,
    prepared="depth_110",
    poses=("groundtruth.txt",),
    pose_format="bonn",
)
