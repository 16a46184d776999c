"""What every cloud reader provides."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError
from streameval.formats.binary import RowFile, numeric, open_npy
from streameval.formats.files import file_size, read_bytes
from streameval.formats.units import Unit

# Finishes decoding some points. Chunks are made in file order, but can be called on any thread.
Chunk = Callable[[], Array]


class Cloud:
    """Points in a file, or one station's points in a file of several. Opening reads no points."""

    name: str
    count: int | None = None  # rows, where they can be read in any order with `read`
    faces = False
    horizontal: Unit | None = None
    vertical: Unit | None = None
    world_from_cloud: Array | None = None  # 4×4, in the file's units
    station: Array | None = None  # the scanner's position in the world frame

    def chunks(self, size: int) -> Iterator[Chunk]:
        """(n, 3) real coordinates as stored, in file order, in pieces of about `size` at most."""
        assert self.count is not None
        for start in range(0, self.count, size):
            yield partial(self.read, start, min(start + size, self.count))

    def read(self, start: int, stop: int) -> Array:
        """Rows `start:stop`, from any thread. The result may be a view: do not write to it."""
        raise NotImplementedError

    def triangles(self, size: int) -> Iterator[Array]:
        """(n, 3) int64 rows of the vertices, for a cloud with `faces`."""
        raise NotImplementedError

    def placed(self, world_from_cloud: Array) -> "Cloud":
        """This cloud as a scan whose scanner stood at the origin of its own frame."""
        self.world_from_cloud, self.station = world_from_cloud, world_from_cloud[:3, 3]
        return self


class ArrayCloud(Cloud):
    """The first three columns of an array, in memory or on disk."""

    def __init__(self, name: object, rows: Any, wider: bool = False) -> None:
        self.name, self._rows = str(name), numeric(rows, name)
        shape = self._rows.shape
        if len(shape) != 2 or shape[1] < 3 or (shape[1] > 3 and not wider):
            raise InputError(name, f"has shape {shape}; expected (n, 3)")
        self.count = shape[0]

    def read(self, start: int, stop: int) -> Array:
        if isinstance(self._rows, RowFile):
            return self._rows.narrowed(start, stop, lambda rows: rows[:, :3])
        return self._rows[start:stop, :3]


def open_npy_cloud(path: FilePath) -> list[Cloud]:
    rows = open_npy(path)
    # Up to twelve columns are x, y, z and attributes; more suggest a transposed array.
    return [ArrayCloud(path, rows, wider=rows.shape[-1] <= 12)]


def open_kitti(path: FilePath) -> list[Cloud]:
    count, rest = divmod(file_size(path), 16)
    if rest or re.match(rb"\d+&\d+&\d+&", read_bytes(path, 32)):  # the latter is a COLMAP map
        raise InputError(path, "is truncated, or is no KITTI scan of 16 bytes to a point")
    return [ArrayCloud(path, RowFile(path, 0, (count, 4), np.dtype("<f4")), wider=True)]


def coordinates(records: Array, names: Sequence[str]) -> Array:
    """Three fields of packed records as (n, 3); a view where they lie side by side."""
    fields = records.dtype.fields
    assert fields is not None
    kind, first = fields[names[0]][:2]
    adjacent = [(kind, first + axis * kind.itemsize) for axis in range(3)]
    if len(records) and [fields[name][:2] for name in names] == adjacent:
        return np.ndarray(
            (len(records), 3), kind, records, first, (records.itemsize, kind.itemsize)
        )
    return np.stack([records[name] for name in names], axis=1)


def as_declared(values: Array, kinds: Sequence[np.dtype[Any]]) -> Array:
    """Text coordinates, rounded to float32 if the header declares that type."""
    if all(kind.kind == "f" and kind.itemsize == 4 for kind in kinds):
        with np.errstate(over="ignore"):
            return values.astype(np.float32)
    return values


def fan_triangles(corners: Array, lengths: Array) -> Array:
    """Split polygons, given as their corners end to end, around each one's first corner."""
    if (lengths == 3).all():
        return corners.reshape(-1, 3)
    fans = np.maximum(lengths - 2, 0)
    first = np.repeat(np.cumsum(lengths) - lengths, fans)
    second = first + 1 + ramps(fans)
    return corners[np.stack([first, second, second + 1], axis=1)]


def ramps(lengths: Array) -> Array:
    """`range(n)` for each `n` in `lengths`, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
