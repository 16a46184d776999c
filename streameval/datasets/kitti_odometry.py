"""KITTI's odometry benchmark: a text file of 3×4 poses for each drive."""

from streameval.datasets.description import Preset

PRESET = Preset(poses=(), pose_format="kitti")
