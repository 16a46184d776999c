"""The options of `pose`. This module is light, so that `--help` is quick."""

import re
from typing import Annotated, Literal, Self

from msgspec import Meta

from streameval.datasets.presets import preset
from streameval.errors import UsageError
from streameval.protocols.settings import (
    Dataset,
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


class PoseSettings(TrajectorySettings, frozen=True, kw_only=True):
    align: Annotated[Literal["sim3", "se3", "none"], about("How the estimate is fitted.")] = "sim3"
    frames: Frames = None
    pairing: PairingOption = None
    max_time_difference: Annotated[NonNegative, about("For pairing by time, in seconds.")] = 0.01
    group_by: Annotated[
        str | None, about("Align separately the poses whose names match this regex differently.")
    ] = None
    groups: Annotated[
        tuple[str | int, ...] | None,
        about("The same, by one label for each true pose.", listed=True, per_scene=True),
    ] = None
    pairwise_frames: Annotated[
        Annotated[int, Meta(ge=2, le=20_000)],
        about("RRA, RTA and AUC use at most this many poses."),
    ] = 250
    dataset: Dataset = None

    def completed(self) -> Self:
        try:
            re.compile(self.group_by or "")
        except re.error as error:
            raise UsageError(f"group_by = {self.group_by!r}: {error}") from error
        return self.with_defaults(truth_format=preset(self.dataset, "poses").pose_format)
