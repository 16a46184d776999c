"""Portable float maps, as Middlebury, ETH3D and MVSNet write them."""

import re

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.binary import RowFile
from streameval.formats.files import read_bytes
from streameval.formats.maps.stack import Hints, Map, Stack

_HEADER = re.compile(
    rb"P(?P<kind>[fF])\s+(?:#.*\s+)*(?P<width>\d{1,9})\s+(?P<height>\d{1,9})\s+"
    rb"(?P<minus>-?)[\d.eE+-]+[ \t]*(\r\n|\n|\r)"
)


def open_pfm(path: str, _: Hints) -> Stack:
    """The scale's sign gives the byte order; its size is ignored, as ETH3D and Middlebury do."""
    header = _HEADER.match(read_bytes(path, 512))
    if header is None:
        raise InputError(path, "is not a PFM file: expected Pf, a width, a height and a scale")
    channels = (3,) if header["kind"] == b"F" else ()
    shape = int(header["height"]), int(header["width"]), *channels
    dtype = np.dtype("<f4" if header["minus"] else ">f4")
    return Stack.of(Map(path, RowFile(path, header.end(), shape, dtype), upside_down=True))


def pfm_bytes(values: Array) -> bytes:
    height, width = values.shape
    return f"Pf\n{width} {height}\n-1\n".encode() + values[::-1].astype("<f4").tobytes()
