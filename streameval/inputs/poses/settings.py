"""The options that say how poses are read and paired."""

from typing import Annotated, Literal

from streameval.inputs.options import (
    FolderSettings,
    Frames,
    NonNegative,
    PairingOption,
)
from streameval.settings import about

PoseFormat = Literal[
    "tum",
    "kitti",
    "euroc",
    "colmap",
    "log",
    "matrices",
    "realestate10k",
    "adt",
    "co3d",
    "syndrone",
    "ultrra",
    "bonn",
    "nrgbd",
]
Direction = Literal["camera-to-world", "world-to-camera"]
QuaternionOrder = Literal["xyzw", "wxyz"]
Axes = Literal["opencv", "opengl", "ros", "ned", "bonn-marker"]
_BY_CONTENT, _BY_FORMAT = "[default: by content]", "[default: the format's own]"


class TrajectorySettings(FolderSettings, frozen=True, kw_only=True):
    """How to read the poses of each side."""

    estimate_format: Annotated[PoseFormat | None, about(_BY_CONTENT, per_method=True)] = None
    truth_format: Annotated[PoseFormat | None, about(_BY_CONTENT, per_scene=True)] = None
    estimate_direction: Annotated[Direction | None, about(_BY_FORMAT, per_method=True)] = None
    truth_direction: Annotated[Direction | None, about(_BY_FORMAT, per_scene=True)] = None
    estimate_quaternion: Annotated[QuaternionOrder | None, about(_BY_FORMAT, per_method=True)] = (
        None
    )
    truth_quaternion: Annotated[QuaternionOrder | None, about(_BY_FORMAT, per_scene=True)] = None
    estimate_axes: Annotated[Axes | None, about(_BY_FORMAT, per_method=True)] = None
    truth_axes: Annotated[Axes | None, about(_BY_FORMAT, per_scene=True)] = None


class PairingSettings(TrajectorySettings, frozen=True, kw_only=True):
    frames: Frames = None
    pairing: PairingOption = None
    max_time_difference: Annotated[NonNegative, about("For pairing by time, in seconds.")] = 0.01
