"""Sintel's `.dpt`: a tag, the width, the height, then float32 depths."""

import struct

import numpy as np

from streameval.errors import InputError
from streameval.formats.binary import RowFile
from streameval.formats.files import read_bytes
from streameval.formats.maps.stack import Hints, Map, Stack
from streameval.formats.signatures import SINTEL_TAG

_HEADER = struct.Struct("<4sii")


def open_sintel(path: str, _: Hints) -> Stack:
    tag, width, height = _HEADER.unpack(read_bytes(path, _HEADER.size).ljust(_HEADER.size))
    if tag != SINTEL_TAG:
        raise InputError(path, "is not a Sintel depth map: its tag is wrong")
    return Stack.of(Map(path, RowFile(path, _HEADER.size, (height, width), np.dtype("<f4"))))
