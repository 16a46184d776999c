"""ACID's aerial clips, in RealEstate10K's format."""

from streameval.datasets.description import Preset

PRESET = Preset(poses=(), pose_format="realestate10k")
