"""COLMAP's dense maps: `width&height&channels&`, then float32 values."""

import numpy as np

from streameval.errors import InputError
from streameval.formats.binary import RowFile
from streameval.formats.maps.stack import Hints, Map, Stack
from streameval.formats.signatures import colmap_map_header


def open_colmap(path: str, _: Hints) -> Stack:
    header = colmap_map_header(path)
    if header is None:
        raise InputError(path, "is not a COLMAP map: expected width&height&channels&")
    width, height, channels = map(int, header.groups())
    if channels != 1:
        raise InputError(path, f"has {channels} channels: it is a normal map, not a depth map")
    return Stack.of(Map(path, RowFile(path, header.end(), (height, width), np.dtype("<f4"))))
