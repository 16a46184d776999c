"""The options that say how maps are read and paired."""

from typing import Annotated, Literal, Self

from msgspec import Meta

from streameval.aliases import Listed, MatrixOption, PathOption
from streameval.datasets.presets import Preset, preset
from streameval.errors import UsageError
from streameval.inputs.options import (
    FRAMES_TITLE,
    Dataset,
    FolderSettings,
    Frames,
    NonNegative,
    PairingOption,
    Positive,
)
from streameval.settings import about


class FrameSettings(FolderSettings, frozen=True, kw_only=True):
    """Which frames are scored, and how their truth is read."""

    TITLE = FRAMES_TITLE

    dataset: Dataset = None
    frames: Frames = None
    pairing: PairingOption = None
    min_depth: Annotated[NonNegative | None, about("Score only truth above this.")] = None
    max_depth: Annotated[Positive | None, about("Score only truth below this.")] = None
    truth_scale: Annotated[
        Positive | None, about("The truth's stored units per metre.", per_scene=True)
    ] = None
    prediction_window: Annotated[
        Literal["whole", "crop", "pad", "grid"] | None,
        about(
            "The prediction shows the whole image, its centre, the image with a border, or what "
            "cut3r's grid keeps of it. [default: that grid if it is used, or else whole]",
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
        """`truth_scale` waits for the truth, since a data set's scale is that of its integers."""
        settings = self.with_defaults(min_depth=0.0, max_depth=self.preset().max_depth)
        settings.require_below("min_depth", "max_depth")
        if self.prediction_window == "grid" and not self.fixed_grid():
            raise UsageError(
                "prediction_window = grid needs pointmap's protocol cut3r, and a width"
            )
        return settings

    def fixed_grid(self) -> tuple[int, int] | None:
        """Its shape, if the protocol cuts all images to one about the principal point."""
        return None

    def preset(self) -> Preset:
        return preset(self.dataset, "depth")

    def require_below(self, lower: str, upper: str) -> None:
        low, high = getattr(self, lower), getattr(self, upper)
        if low is not None and high is not None and low >= high:
            raise UsageError(f"{lower} = {low:g} must be below {upper} = {high:g}")


class MapSettings(FrameSettings, frozen=True, kw_only=True):
    """For predicted depth."""

    TITLE = "The prediction"

    sparse: Annotated[bool, about("Leave missing predictions out; else they count as 0.")] = False
    resize: Annotated[
        Literal["nearest", "bilinear", "bicubic"] | None,
        about("How predictions get the truth's size."),
    ] = None
    prediction_scale: Annotated[
        Positive | None, about("The prediction's stored units per metre.", per_method=True)
    ] = None
    prediction_kind: Annotated[
        Literal["depth", "inverse-depth"] | None,
        about("What the prediction's values are. [default: depth]", per_method=True),
    ] = None

    def completed(self) -> Self:
        return super().completed().with_defaults(resize="nearest")

    def fits_inverse_depth(self) -> bool:
        """Whether the protocol fits a scale and a shift to inverse depths."""
        return False


class PointSettings(FrameSettings, frozen=True, kw_only=True):
    """For predicted points."""

    intrinsics: Annotated[
        PathOption | MatrixOption | None,
        about(
            "fx,fy,cx,cy of the true depth, or a file with its 3×3. [default: the data set's]",
            path=True,
            listed=True,
            per_scene=True,
        ),
    ] = None
    camera_frames: Annotated[
        PathOption | Listed[int | float | str] | None,
        about(
            "The true cameras of the scored frames, one for one, in the form of --frames. "
            "[default: by name, number or time]",
            path=True,
            listed=True,
            per_scene=True,
        ),
    ] = None
    width: Annotated[
        Annotated[int, Meta(gt=0, le=1 << 14)] | Literal["standard"] | None,
        about(
            "Put both sides on a grid this wide. The standard one is 518 for pi3, and 512 for "
            "cut3r. [default: the prediction's size]"
        ),
    ] = None
    official_arithmetic: Annotated[
        bool, about("Reproduce Pi3's resized intrinsics and float32 mean, faults included.")
    ] = False

    def preset(self) -> Preset:
        data = super().preset()
        data = data._replace(**data.for_point_maps)
        # Given intrinsics are those of the depth as it is stored.
        return data if self.intrinsics is None else data._replace(sensor=None)
