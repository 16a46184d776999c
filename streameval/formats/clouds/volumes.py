"""Open3D's polygon volumes, in which Tanks and Temples gives its crops."""

from typing import Annotated, Literal

import msgspec
import numpy as np

from streameval.aliases import FilePath
from streameval.errors import InputError
from streameval.formats.files import read_json
from streameval.geometry.crop import Volume


class _PolygonVolume(msgspec.Struct):
    orthogonal_axis: Literal["X", "Y", "Z", "x", "y", "z"]
    axis_min: float
    axis_max: float
    bounding_polygon: Annotated[list[tuple[float, float, float]], msgspec.Meta(min_length=3)]


def read_volume(path: FilePath) -> Volume:
    stored = read_json(path, _PolygonVolume)
    if stored.axis_min > stored.axis_max:
        raise InputError(path, "axis_min is above axis_max")
    axis = "xyz".index(stored.orthogonal_axis.lower())
    box = np.repeat([-np.inf, np.inf], 3)
    box[[axis, 3 + axis]] = stored.axis_min, stored.axis_max
    return Volume(box, np.array(stored.bounding_polygon), axis)
