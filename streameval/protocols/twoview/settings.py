"""The options of `twoview`. This module is light, so that `--help` is quick."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from streameval.errors import UsageError
from streameval.inputs.options import FolderSettings
from streameval.settings import about


class TwoviewSettings(FolderSettings, frozen=True, kw_only=True):
    min_coverage: Annotated[
        Literal["any", "dense", "90", "80", "50"],
        about("Form a mean only if every pair has this coverage, in percent."),
    ] = "any"
    estimate_scale: Annotated[
        Annotated[float, Meta(ge=-1e9, le=1e9)] | None,
        about(
            "The estimate's values per pixel of disparity, such as 16 or -1. [default: 1]",
            per_method=True,
        ),
    ] = None
    estimate_rows: Annotated[
        Literal["upright", "upside-down"] | None,
        about("Whether the estimate's rows are in reverse. [default: upright]", per_method=True),
    ] = None

    def completed(self) -> Self:
        if self.estimate_scale == 0:
            raise UsageError("estimate_scale must not be 0")
        return self

    @classmethod
    def resolve(cls, options: Mapping[str, Any]) -> Self:
        level = options.get("min_coverage")
        return super().resolve({**options, "min_coverage": None if level is None else str(level)})
