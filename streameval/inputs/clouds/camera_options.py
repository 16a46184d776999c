"""The option that all readers of cameras share. It is light, so that `--help` is quick."""

from typing import Annotated

from msgspec import Meta

from streameval.aliases import Listed
from streameval.settings import about

_Side = Annotated[int, Meta(ge=1, le=1 << 15)]
ImageShape = Annotated[
    Annotated[Listed[_Side], Meta(min_length=2, max_length=2)] | None,
    about("Height,width of the images. [default: as the cameras say]", listed=True, per_scene=True),
]
