"""The Point Cloud Library's PCD: ascii, binary and binary_compressed."""

import math
import re
import struct
from collections.abc import Iterator
from copy import copy
from functools import partial

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.errors import InputError, blaming
from streameval.formats.binary import RowFile
from streameval.formats.clouds.cloud import (
    Chunk,
    Cloud,
    Selection,
    as_declared,
    coordinates,
    normal_axes,
    refuse_surplus,
)
from streameval.formats.files import file_size, read_bytes
from streameval.formats.text.tokens import Lines, TextCursor
from streameval.geometry.rotations import matrices_from_quaternions
from streameval.geometry.transforms import translation

_LARGEST_ROW = 1 << 16
_WINDOW = 1 << 13  # how far back a match can point
_LONGEST_RUN = 264
_SKIP_BYTES = 1 << 20


def open_pcd(path: str, _: Selection) -> list[Cloud]:
    return [PcdCloud(path)]


class PcdCloud(Cloud):
    def __init__(self, path: str) -> None:
        self.name = path
        header, self._offset = _read_header(path)
        with blaming(path, "the PCD header is damaged", LookupError, ValueError, TypeError):
            self._encoding = header["data"][0]
            stated = ["points"] if "points" in header else ["width", "height"]
            self._points = math.prod(int(header[name][0]) for name in stated)
            repeats = [int(n) for n in header.get("count", ["1"] * len(header["fields"]))]
            kinds = zip(header["fields"], header["type"], header["size"], strict=True)
            types = [np.dtype(f"<{'fiu'['fiu'.index(t)]}{int(n)}") for _, t, n in kinds]
            sizes = [n * kind.itemsize for n, kind in zip(repeats, types, strict=True)]
            if self._points < 0 or min(repeats) < 1 or sum(sizes) > _LARGEST_ROW:
                raise ValueError("a count is out of range")
            self._note_viewpoint(header.get("viewpoint", []))
        if not {"x", "y", "z"} <= set(header["fields"]):
            raise InputError(path, f"has no x, y and z (it has {', '.join(header['fields'])})")
        self._fields, self._types, self._repeats = header["fields"], types, repeats
        self._sizes, self._width, self._row_bytes = sizes, sum(repeats), sum(sizes)
        self._choose([self._fields.index(axis) for axis in "xyz"])
        if self._encoding == "binary":
            self.count = self._points
            end = self._offset + self._points * self._row_bytes
            refuse_surplus(path, end, f"{self._points:,} points")
        elif self._encoding not in ("ascii", "binary_compressed"):
            raise InputError(path, f"has the unknown PCD encoding {self._encoding!r}")

    def read(self, start: int, stop: int) -> Array:
        return self._rows.narrowed(start, stop, lambda records: coordinates(records, "xyz"))

    def chunks(self, size: int) -> Iterator[Chunk]:
        if self._encoding == "binary":
            yield from super().chunks(size)
        elif self._encoding == "ascii":
            text = TextCursor(self.name, self._offset)
            for lines in text.blocks(self._points, "points"):
                yield partial(self._parsed, lines)
            text.require_end(f"{self._points:,} points")
        elif self._points:
            yield from self._decompressed(size)

    def normals(self) -> Cloud | None:
        if not (axes := normal_axes(self._fields)):
            return None
        normals = copy(self)
        normals._choose(axes)
        return normals

    def _note_viewpoint(self, words: list[str]) -> None:
        """PCL's viewer moves the points by VIEWPOINT, but its loader and other programs do not."""
        values = np.array([float(word) for word in words])
        if values.tolist() in ([], [0, 0, 0, 1, 0, 0, 0]):
            return
        self.warnings = (
            f"{self.name} has the VIEWPOINT {' '.join(words)}, and its points are scored as "
            "stored; if they are in the sensor's frame, give that pose by --transform or in a "
            "MeshLab project",
        )
        if len(values) == 7 and np.isfinite(values).all() and values[3:].any():
            self.viewpoint = translation(values[:3])
            self.viewpoint[:3, :3] = matrices_from_quaternions(np.roll(values[3:], -1))

    def _choose(self, axes: list[int]) -> None:
        """Make these three fields the ones that are read."""
        if any(self._repeats[axis] > 1 for axis in axes):
            raise InputError(self.name, "has several values per coordinate")
        self._kinds = [self._types[axis] for axis in axes]
        self._columns = [sum(self._repeats[:axis]) for axis in axes]
        self._starts = [sum(self._sizes[:axis]) for axis in axes]
        if self._encoding == "binary":
            fields = {"names": [*"xyz"], "formats": self._kinds, "offsets": self._starts}
            record = np.dtype(fields | {"itemsize": self._row_bytes})  # type: ignore[call-overload]
            self._rows = RowFile(self.name, self._offset, (self._points,), record)

    def _parsed(self, lines: Lines) -> Array:
        rows = lines.rows()
        rows.require(rows.widths == self._width, f"{self._width} values")
        return as_declared(rows.columns(self._columns), self._kinds)

    def _decompressed(self, size: int) -> Iterator[Chunk]:
        """One compressed block holds field after field, so each axis gets its own stream."""
        sizes = read_bytes(self.name, 8, self._offset).ljust(8, b"\xff")
        packed, unpacked = struct.unpack("<II", sizes)
        if self._offset + 8 + packed > file_size(self.name):
            raise InputError(self.name, "is truncated: its compressed block is incomplete")
        if unpacked != self._points * self._row_bytes:
            raise InputError(self.name, f"does not hold the {self._points:,} points it promises")
        stream = LzfStream(self.name, self._offset + 8, packed)
        streams = {start: stream.copy_at(start * self._points) for start in sorted(self._starts)}
        for first in range(0, self._points, size):
            count = min(size, self._points - first)
            axes = zip(self._starts, self._kinds, strict=True)
            columns = [streams[at].read(count * kind.itemsize).view(kind) for at, kind in axes]
            yield partial(np.stack, columns, axis=1)


def _read_header(path: str) -> tuple[dict[str, list[str]], int]:
    head = read_bytes(path, 1 << 16)
    end = re.search(rb"[\r\n]DATA[ \t]+\w+[ \t]*(\r?\n|\r|\Z)", head, re.I)
    if end is None:
        raise InputError(path, "is not a PCD file, or is truncated: it has no DATA line")
    lines = head[: end.end()].decode("utf-8-sig", errors="replace").lower().splitlines()
    return {words[0]: words[1:] for words in map(str.split, lines) if words}, end.end()


class LzfStream:
    def __init__(self, path: str, offset: int, size: int) -> None:
        self._path, self._offset, self._end = path, offset, offset + size
        self._recent = np.empty(0, np.uint8)  # the window, then the bytes not yet handed out
        self._unread = self._position = 0

    def read(self, size: int) -> Array:
        start = len(self._recent) - self._unread
        out = np.empty(max(start + size + _LONGEST_RUN, len(self._recent)), np.uint8)
        filled = len(self._recent)
        out[:filled] = self._recent
        while filled < start + size:
            block = min(size + 64, self._end - self._offset)
            data = np.frombuffer(read_bytes(self._path, block, self._offset), np.uint8)
            used, filled = _expand(data, out, filled, start + size)
            if used <= 0:
                raise InputError(self._path, "is damaged: its LZF block cannot be decompressed")
            self._offset += used
        self._unread, self._position = filled - start - size, self._position + size
        self._recent = out[max(start + size - _WINDOW, 0) : filled].copy()
        return out[start : start + size]

    def copy_at(self, position: int) -> "LzfStream":
        """Advance to `position` in the output, and return an independent stream from there."""
        while self._position < position:
            self.read(min(position - self._position, _SKIP_BYTES))
        return copy(self)


@kernel
def _expand(data: Array, out: Array, filled: int, wanted: int) -> tuple[int, int]:
    """Decode whole runs up to `wanted`. Returns the bytes read (-1: damaged) and held."""
    at = 0
    while filled < wanted and at < len(data):
        control = int(data[at])
        if control < 32:
            length = control + 1
            if at + 1 + length > len(data):
                break
            for byte in range(length):
                out[np.uint64(filled + byte)] = data[np.uint64(at + 1 + byte)]
            at += 1 + length
        else:
            length, size = (control >> 5) + 2, 3 if control >> 5 == 7 else 2
            if at + size > len(data):
                break
            length += int(data[at + 1]) if size == 3 else 0
            source = filled - ((control & 31) << 8 | int(data[at + size - 1])) - 1
            if source < 0:
                return -1, filled
            for byte in range(length):
                out[np.uint64(filled + byte)] = out[np.uint64(source + byte)]
            at += size
        filled += length
    return at, filled
