"""E57, through pye57: one cloud per station."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming, needing
from streameval.formats.clouds.cloud import Chunk, Cloud, Selection
from streameval.formats.clouds.units import METRE
from streameval.formats.files import read_bytes
from streameval.geometry.rotations import matrices_from_quaternions
from streameval.geometry.transforms import affine_matrix

with needing("e57"):
    import pye57

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]


def open_e57(path: str, _: Selection) -> list[Cloud]:
    if read_bytes(path, 8) != b"ASTM-E57":
        raise InputError(path, "is not an E57 file: it does not begin with 'ASTM-E57'")
    shared = _SharedFile(path)
    with shared.opened() as file:
        return [E57Scan(shared, n, file.get_header(n)) for n in range(file.scan_count)]


class _SharedFile:
    """Opening parses the description of every scan, so the scans pass the open file along."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._idle: list[Any] = []

    @contextmanager
    def opened(self, scan: int | None = None) -> Iterator[Any]:
        """The file stays open after reading a `scan` that is not its last."""
        with blaming(self.path, "is truncated or damaged", Exception), ExitStack() as closer:
            file = self._idle.pop() if self._idle else pye57.E57(self.path)
            closer.callback(file.close)
            yield file
            if scan is not None and scan + 1 < file.scan_count:
                self._idle.append(file)
                closer.pop_all()


class E57Scan(Cloud):
    horizontal = vertical = METRE

    def __init__(self, file: _SharedFile, number: int, header: Any) -> None:
        self._file, self._number = file, number
        self.name = path = file.path
        present = set(header.point_fields)
        self._spherical = not present >= set(_CARTESIAN)
        self._fields = _SPHERICAL if self._spherical else _CARTESIAN
        if not present >= set(self._fields):
            raise InputError(path, f"scan {number + 1} has no coordinates")
        state = "sphericalInvalidState" if self._spherical else "cartesianInvalidState"
        self._states = [state] if state in present else []
        if header.node.isDefined("pose"):
            self.placed(_pose(header.node["pose"], f"{path}: the pose of scan {number + 1}"))

    def chunks(self, size: int) -> Iterator[Chunk]:
        with self._file.opened(self._number) as file:
            header = file.get_header(self._number)
            if not header.point_count:
                return
            room = min(size, header.point_count)
            columns, buffers = file.make_buffers(self._fields + self._states, room)
            with closing(header.points.reader(buffers)) as reader:
                while count := reader.read():
                    yield partial(self._valid, {k: v[:count].copy() for k, v in columns.items()})

    def _valid(self, columns: dict[str, Array]) -> Array:
        points = np.stack([columns[name] for name in self._fields], axis=1)
        for state in self._states:
            points = points.compress(columns[state] == 0, axis=0)
        return _cartesian(*points.T) if self._spherical else points


def _pose(node: Any, name: str) -> Array:
    def part(child: str, keys: str, default: list[float]) -> Array:
        stated = node.isDefined(child)
        return np.array([node[child][key].value() for key in keys] if stated else default, float)

    rotation = matrices_from_quaternions(part("rotation", "xyzw", [0, 0, 0, 1]))
    return affine_matrix(np.c_[rotation, part("translation", "xyz", [0, 0, 0])], name)


def _cartesian(distance: Array, azimuth: Array, elevation: Array) -> Array:
    level = distance * np.cos(elevation)
    return np.stack(
        [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)], 1
    )
