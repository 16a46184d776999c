"""PointOdyssey, whose 16 bits of depth span 1000 m."""

from streameval.datasets.description import Preset

PRESET = Preset(depth=("depths",), scale=65535 / 1000, poses=("anno.npz",))
