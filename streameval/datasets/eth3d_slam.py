"""ETH3D's SLAM sequences, in TUM's layout."""

from streameval.datasets.description import Preset

PRESET = Preset(
    depth=("depth",),
    scale=5000,
    poses=("groundtruth.txt",),
    pose_format="tum",
)


def interpolation_timespan(sequence: str) -> float:
    """The sfm_* sequences have their true poses at a lower rate."""
    return 1 / 11.25 if sequence.startswith("sfm_") else 1 / 75
