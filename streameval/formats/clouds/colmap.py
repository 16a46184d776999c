"""The sparse points of a COLMAP model: `points3D.txt` or `points3D.bin`."""

import codecs
import struct
from collections.abc import Iterator
from functools import partial

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming
from streameval.formats.clouds.cloud import Chunk, Cloud, Selection, refuse_surplus
from streameval.formats.files import file_size, read_bytes, suffix
from streameval.formats.text.tokens import Lines, TextCursor

_POINT = struct.Struct("<8x3d11xQ")  # position, and the length of its track
_OBSERVATION_BYTES = 8


def open_colmap_points(path: str, _: Selection) -> list[Cloud]:
    return [ColmapPoints(path)]


class ColmapPoints(Cloud):
    def __init__(self, path: str) -> None:
        self.name = path

    def chunks(self, size: int) -> Iterator[Chunk]:
        if suffix(self.name) == ".bin":
            return (points.view for points in _binary_points(self.name, size))
        start = 3 * (read_bytes(self.name, 3) == codecs.BOM_UTF8)
        return (partial(_text_points, lines) for lines in TextCursor(self.name, start).blocks())


def _text_points(lines: Lines) -> Array:
    return lines.rows().columns([1, 2, 3])


def _binary_points(path: str, size: int) -> Iterator[Array]:
    length, cause = file_size(path), "is truncated, or is not COLMAP's points3D.bin"
    with blaming(path, cause, struct.error), open(path, "rb") as file:
        (count,) = struct.unpack("<Q", file.read(8))
        for first in range(0, count, size):
            points = []
            for _ in range(min(size, count - first)):
                *point, track = _POINT.unpack(file.read(_POINT.size))
                file.seek(min(track * _OBSERVATION_BYTES, length), 1)
                points.append(point)
            yield np.array(points)
        if file.tell() > length:
            raise InputError(path, cause)
        refuse_surplus(path, file.tell(), f"{count:,} points")
