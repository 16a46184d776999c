"""The options of `twoview`. This module is light, so that `--help` is quick."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from streameval.inputs.options import FolderSettings
from streameval.settings import about


class TwoviewSettings(FolderSettings, frozen=True, kw_only=True):
    min_coverage: Annotated[
        Literal["any", "dense", "90", "80", "50"],
        about("Form a mean only if every pair has this coverage, in percent."),
    ] = "any"

    @classmethod
    def resolve(cls, options: Mapping[str, Any]) -> Self:
        level = options.get("min_coverage")
        return super().resolve({**options, "min_coverage": None if level is None else str(level)})
