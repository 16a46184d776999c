"""RealEstate10K: a text file of cameras for each clip."""

from streameval.datasets.description import Preset

PRESET = Preset(poses=(), pose_format="realestate10k")
