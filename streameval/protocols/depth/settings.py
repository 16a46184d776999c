"""The options of `depth`. This module is light, so that `--help` is quick."""

from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from streameval.datasets.presets import preset
from streameval.errors import UsageError
from streameval.inputs.options import (
    Dataset,
    Finite,
    FolderSettings,
    Frames,
    NonNegative,
    PairingOption,
    Positive,
)
from streameval.settings import about

_PER_FRAME = {"align_per": "frame", "average": "frames"}
DEPTH_PROTOCOLS: dict[str, dict[str, Any]] = {
    "sparse-view": _PER_FRAME
    | {"resize": "nearest", "align": "median", "middle": "mean", "negative_fit": "near"}
    | {"clip_min": 0.1, "clip_max": 100.0},
    "video": {"align_per": "sequence", "average": "pixels"}
    | {"resize": "bicubic", "align": "scale", "middle": "lower", "negative_fit": "far"},
    "midas": _PER_FRAME
    | {"resize": "bilinear", "align": "least-squares-inverse", "middle": "mean"}
    | {"negative_fit": "far", "clip_max": 80.0},
}


class DepthSettings(FolderSettings, frozen=True, kw_only=True):
    protocol: Annotated[
        Literal["sparse-view", "video", "midas"],
        about("Sets the defaults of the options from --resize to --average."),
    ] = "sparse-view"
    dataset: Dataset = None
    frames: Frames = None
    pairing: PairingOption = None
    sparse: Annotated[bool, about("Leave missing predictions out; else they count as 0.")] = False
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
    middle: Annotated[
        Literal["mean", "lower"] | None, about("The median of an even number of values.")
    ] = None
    negative_fit: Annotated[
        Literal["near", "far"] | None, about("The limit at which a negative inverse depth ends.")
    ] = None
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
        Positive | None, about("The prediction's stored units per metre.", per_method=True)
    ] = None
    prediction_kind: Annotated[
        Literal["depth", "inverse-depth"] | None,
        about("What the prediction's values are. [default: depth]", per_method=True),
    ] = None
    prediction_window: Annotated[
        Literal["whole", "crop", "pad"] | None,
        about(
            "The prediction shows the whole image, its centre, or the image with a border. "
            "[default: whole]",
            per_method=True,
        ),
    ] = None
    truth_shape: Annotated[
        tuple[Annotated[int, Meta(gt=0)], Annotated[int, Meta(gt=0)]] | None,
        about(
            "Height,width of raw float32 truth. [default: ETH3D's DSLR]",
            listed=True,
            per_scene=True,
        ),
    ] = None
    padded: Annotated[
        bool, about("Ignore predictions past the truth's last frame.", per_method=True)
    ] = False

    def completed(self) -> Self:
        data = preset(self.dataset, "depth")
        settings = self.with_defaults(truth_scale=data.scale, **data.limits.get(self.protocol, {}))
        settings = settings.with_defaults(min_depth=0.0, max_depth=data.max_depth)
        settings = settings.with_defaults(**DEPTH_PROTOCOLS[self.protocol])
        for low, high in ("min_depth", "max_depth"), ("clip_min", "clip_max"):
            limits = getattr(settings, low), getattr(settings, high)
            if None not in limits and limits[0] >= limits[1]:
                raise UsageError(f"{low} = {limits[0]:g} must be below {high} = {limits[1]:g}")
        return settings
