"""Bare float32 values. ETH3D's depth maps are such, under the names of their images."""

import numpy as np

from streameval.errors import InputError
from streameval.formats.binary import RowFile
from streameval.formats.files import file_size, read_bytes
from streameval.formats.maps.stack import Hints, Map, Stack

_ETH3D_SHAPE = 4032, 6048


def open_raw(path: str, hints: Hints) -> Stack:
    height, width = hints.raw_shape or _ETH3D_SHAPE
    if file_size(path) != 4 * height * width:
        if read_bytes(path, 3) == b"\xff\xd8\xff":
            raise InputError(path, "is a JPEG picture, not a depth map")
        cause = f"is not raw float32 of {height}×{width}; give its size with --truth-shape"
        raise InputError(path, cause)
    return Stack.of(Map(path, RowFile(path, 0, (height, width), np.dtype("<f4"))))
