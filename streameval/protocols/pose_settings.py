"""The options of `pose`. This module is light, so that `--help` is quick."""

import re
from typing import Annotated, Literal, Self

from msgspec import Meta

from streameval.datasets.presets import preset
from streameval.errors import UsageError
from streameval.protocols.settings import Dataset, FolderSettings, NonNegative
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
]
Direction = Literal["camera-to-world", "world-to-camera"]
QuaternionOrder = Literal["xyzw", "wxyz"]
_BY_CONTENT = about("[default: by content]", per_scene=True)
_BY_FORMAT = about("[default: the format's own]", per_scene=True)


class PoseSettings(FolderSettings, frozen=True, kw_only=True):
    align: Annotated[Literal["sim3", "se3", "none"], about("How the estimate is fitted.")] = "sim3"
    pairing: Annotated[
        Literal["time", "index", "name"] | None,
        about("How poses are matched. [default: by what both files have]", per_scene=True),
    ] = None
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
    estimate_format: Annotated[PoseFormat | None, _BY_CONTENT] = None
    truth_format: Annotated[PoseFormat | None, _BY_CONTENT] = None
    estimate_direction: Annotated[Direction | None, _BY_FORMAT] = None
    truth_direction: Annotated[Direction | None, _BY_FORMAT] = None
    estimate_quaternion: Annotated[QuaternionOrder | None, _BY_FORMAT] = None
    truth_quaternion: Annotated[QuaternionOrder | None, _BY_FORMAT] = None

    def completed(self) -> Self:
        try:
            re.compile(self.group_by or "")
        except re.error as error:
            raise UsageError(f"group_by = {self.group_by!r}: {error}") from error
        return self.with_defaults(truth_format=preset(self.dataset, "poses").pose_format)
