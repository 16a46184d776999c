"""MPI Sintel. Its sky has a depth, which the limits leave out."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=(),
    scale=1,
    max_depth=70,
    limits={"video": {"clip_max": 70}, "midas": {"max_depth": 72, "clip_max": 72}},
    poses=(),
)
