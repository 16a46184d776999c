"""E57, through pye57: one cloud per station."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming, needing
from streameval.formats.cloud import Chunk, Cloud
from streameval.formats.files import read_bytes
from streameval.formats.units import METRE
from streameval.geometry.rotations import matrices_from_quaternions
from streameval.geometry.transforms import affine_matrix

with needing("e57"):
    import pye57

_CARTESIAN = ["cartesianX", "cartesianY", "cartesianZ"]
_SPHERICAL = ["sphericalRange", "sphericalAzimuth", "sphericalElevation"]


def open_e57(path: str) -> list[Cloud]:
    if read_bytes(path, 8) != b"ASTM-E57":
        raise InputError(path, "is not an E57 file: it does not begin with 'ASTM-E57'")
    with _opened(path) as file:
        return [E57Scan(path, number, file.get_header(number)) for number in range(file.scan_count)]


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    with blaming(path, "is truncated or damaged", Exception), closing(pye57.E57(path)) as file:
        yield file


class E57Scan(Cloud):
    horizontal = vertical = METRE

    def __init__(self, path: str, number: int, header: Any) -> None:
        self.name, self._number = path, number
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
        with _opened(self.name) as file:
            header = file.get_header(self._number)
            if not header.point_count:
                return
            columns, buffers = file.make_buffers(self._fields + self._states, size)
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
