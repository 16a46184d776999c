"""The ULTRRA challenge: a JSON file with a geodetic pose for each image."""

from streameval.datasets.description import Preset

PRESET = Preset(poses=(), pose_format="ultrra")
