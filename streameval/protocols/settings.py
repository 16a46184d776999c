"""Every protocol's options. This module is light, so that `--help` is quick."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from streameval.datasets.presets import preset
from streameval.errors import UsageError
from streameval.settings import Settings, about

Positive = Annotated[float, Meta(gt=0, le=1e15)]
NonNegative = Annotated[float, Meta(ge=0, le=1e15)]
Spacing = Annotated[float, Meta(ge=1e-9, le=1e15)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Tolerances = Annotated[tuple[NonNegative, ...], Meta(min_length=1)]
Units = Literal["m", "cm", "mm", "in", "ft", "us-ft"]
ETH3D_TOLERANCES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
MOST_TOLERANCES = 127  # a point's class and flag share one byte


class CloudSettings(Settings, frozen=True, kw_only=True):
    tolerances: Annotated[
        Tolerances | None,
        about("Distances in metres. [default: 0.01,0.02,0.05,0.1,0.2,0.5]", listed=True),
    ] = None
    units: Annotated[
        Units | None, about("Units of every file that states none. [default: m]", per_scene=True)
    ] = None
    reconstruction_units: Annotated[
        Units | None, about("The same, for the reconstruction alone.", per_scene=True)
    ] = None
    truth_units: Annotated[
        Units | None, about("The same, for the truth alone.", per_scene=True)
    ] = None
    transform: Annotated[
        str | tuple[Any, ...] | None,
        about(
            "A 4×4 that takes the reconstruction to the truth's frame.", path=True, per_scene=True
        ),
    ] = None
    cameras: Annotated[
        str | None,
        about("Align by these camera poses, such as a COLMAP model.", path=True, per_scene=True),
    ] = None
    truth_cameras: Annotated[
        str | None,
        about("The true poses. [default: the scene's calibration]", path=True, per_scene=True),
    ] = None
    icp: Annotated[Literal["rigid", "scale"] | None, about("Refine the alignment by ICP.")] = None
    crop: Annotated[
        str | None, about("Score only inside this polygon volume.", path=True, per_scene=True)
    ] = None
    crop_box: Annotated[
        Annotated[tuple[Finite, ...], Meta(min_length=6, max_length=6)] | None,
        about("Score only inside x0,y0,z0,x1,y1,z1.", listed=True, per_scene=True),
    ] = None
    mesh: Annotated[
        Literal["sample", "vertices"] | None, about("How a mesh becomes points. [default: sample]")
    ] = None
    sample_spacing: Annotated[
        Spacing | None, about("Metres between a mesh's samples. [default: see the manual]")
    ] = None
    seed: Annotated[int, about("Moves a mesh's samples.")] = 0

    def completed(self) -> Self:
        tolerances = tuple(sorted(self.tolerances or ETH3D_TOLERANCES))
        if len(tolerances) > MOST_TOLERANCES:
            raise UsageError(
                f"{len(tolerances)} tolerances are too many; the limit is {MOST_TOLERANCES}"
            )
        for pair in ("transform", "cameras"), ("crop", "crop_box"):
            if all(getattr(self, name) is not None for name in pair):
                raise UsageError(f"give {' or '.join(pair)}, not both")
        if self.truth_cameras and not self.cameras:
            raise UsageError("truth_cameras needs cameras")
        if self.crop_box and any(self.crop_box[n] > self.crop_box[n + 3] for n in range(3)):
            raise UsageError("crop_box is the lowest x, y and z, then the highest")
        return self.changed(tolerances=tolerances).with_defaults(mesh="sample")


class MultiviewSettings(CloudSettings, frozen=True, kw_only=True):
    voxel_size: Annotated[Spacing, about("Side of the voxels that scores average over.")] = 0.01
    beam_start_radius_meters: Annotated[NonNegative, about("A beam's radius at 0 m.")] = 0.001125
    beam_divergence_halfangle_deg: Annotated[
        Annotated[float, Meta(ge=0, lt=90)], about("How fast a beam widens.")
    ] = 0.011

    def completed(self) -> Self:
        return super().completed().with_defaults(sample_spacing=self.voxel_size / 2)


class DistanceSettings(CloudSettings, frozen=True, kw_only=True):
    protocol: Annotated[
        Literal["plain", "tanks-and-temples"], about("Whose scoring rules to follow.")
    ] = "plain"
    tau: Annotated[
        Spacing | None,
        about("Tanks and Temples' threshold. [default: by the truth's name]", per_scene=True),
    ] = None
    normals: Annotated[bool, about("Also measure normal consistency.")] = False

    def completed(self) -> Self:
        if self.protocol == "plain":
            if self.tau is not None:
                raise UsageError("tau belongs to the protocol tanks-and-temples; use tolerances")
            settings = super().completed()
            smallest = min(filter(None, settings.tolerances or ()), default=ETH3D_TOLERANCES[0])
            return settings.with_defaults(sample_spacing=smallest / 2)
        if self.tolerances is not None:
            raise UsageError("tanks-and-temples has one threshold; use tau, not tolerances")
        if self.mesh == "sample" and self.sample_spacing is None:
            raise UsageError("sampling a mesh under tanks-and-temples needs sample_spacing")
        return super().completed().changed(tolerances=None, mesh=self.mesh or "vertices")


class FolderSettings(Settings, frozen=True, kw_only=True):
    subset: Annotated[bool, about("In a folder, skip the truth that has no estimate.")] = False


class TwoviewSettings(FolderSettings, frozen=True, kw_only=True):
    min_coverage: Annotated[
        Literal["any", "dense", "90", "80", "50"],
        about("Form a mean only if every pair has this coverage, in percent."),
    ] = "any"

    @classmethod
    def resolve(cls, options: Mapping[str, Any]) -> Self:
        level = options.get("min_coverage")
        return super().resolve({**options, "min_coverage": None if level is None else str(level)})


class SlamSettings(FolderSettings, frozen=True, kw_only=True):
    max_interpolation_timespan: Annotated[
        Annotated[float, Meta(ge=0, le=1e300)] | None,
        about(
            "Longest gap in the truth, in seconds. [default: 1/75; sfm_*: 1/11.25]", per_scene=True
        ),
    ] = None
    official_arithmetic: Annotated[
        bool, about("Reproduce the leaderboard's relative errors, faults included.")
    ] = False


_PER_FRAME = {"align_per": "frame", "average": "frames"}
_DEPTH_PROTOCOLS: dict[str, dict[str, Any]] = {
    "sparse-view": {"resize": "nearest", "align": "median", "clip_min": 0.1, "clip_max": 100.0}
    | _PER_FRAME,
    "video": {"resize": "bicubic", "align": "scale", "align_per": "sequence", "average": "pixels"},
    "midas": {"resize": "bilinear", "align": "least-squares-inverse", "clip_max": 80.0}
    | _PER_FRAME,
}
Dataset = Annotated[str | None, about("A preset for this data set's files, such as kitti.")]


class DepthSettings(FolderSettings, frozen=True, kw_only=True):
    protocol: Annotated[
        Literal["sparse-view", "video", "midas"],
        about("Sets the defaults of the options from --resize to --average."),
    ] = "sparse-view"
    dataset: Dataset = None
    resize: Annotated[
        Literal["nearest", "bilinear", "bicubic"] | None,
        about("How predictions get the truth's size."),
    ] = None
    align: Annotated[
        Literal["none", "median", "scale", "least-squares", "least-squares-inverse", "scale-shift"]
        | None,
        about("How predictions are fitted to the truth."),
    ] = None
    align_per: Annotated[Literal["frame", "sequence"] | None, about("What one fit covers.")] = None
    min_depth: Annotated[NonNegative | None, about("Score only truth above this.")] = None
    max_depth: Annotated[Positive | None, about("Score only truth below this.")] = None
    clip_min: Annotated[Finite | None, about("Raise aligned predictions to this.")] = None
    clip_max: Annotated[Positive | None, about("Lower aligned predictions to this.")] = None
    average: Annotated[
        Literal["frames", "pixels"] | None, about("What has equal weight in a mean.")
    ] = None
    truth_scale: Annotated[
        Positive | None, about("The truth's stored units per metre.", per_scene=True)
    ] = None
    prediction_scale: Annotated[
        Positive | None, about("The prediction's stored units per metre.", per_scene=True)
    ] = None
    prediction_kind: Annotated[
        Literal["depth", "inverse-depth"], about("What the prediction's values are.")
    ] = "depth"
    truth_shape: Annotated[
        tuple[Annotated[int, Meta(gt=0)], Annotated[int, Meta(gt=0)]] | None,
        about(
            "Height,width of raw float32 truth. [default: ETH3D's DSLR]",
            listed=True,
            per_scene=True,
        ),
    ] = None
    padded: Annotated[bool, about("Ignore predictions past the truth's last frame.")] = False

    def completed(self) -> Self:
        data = preset(self.dataset, "depth")
        settings = self.with_defaults(truth_scale=data.scale, **data.limits.get(self.protocol, {}))
        settings = settings.with_defaults(min_depth=0.0, **_DEPTH_PROTOCOLS[self.protocol])
        for low, high in ("min_depth", "max_depth"), ("clip_min", "clip_max"):
            limits = getattr(settings, low), getattr(settings, high)
            if None not in limits and limits[0] >= limits[1]:
                raise UsageError(f"{low} = {limits[0]:g} must be below {high} = {limits[1]:g}")
        return settings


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
