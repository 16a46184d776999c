"""What the options of several protocols share."""

from typing import Annotated

from msgspec import Meta

from streameval.settings import Settings, about

Positive = Annotated[float, Meta(gt=0, le=1e15)]
NonNegative = Annotated[float, Meta(ge=0, le=1e15)]
Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]
Dataset = Annotated[str | None, about("A preset for this data set's files, such as kitti.")]


class FolderSettings(Settings, frozen=True, kw_only=True):
    subset: Annotated[bool, about("In a folder, skip the truth that has no estimate.")] = False
