"""What every cloud reader provides, and which columns it takes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming, refuse_ambiguous
from streameval.formats.binary import RowFile, blanked, data_and_mask, numeric
from streameval.formats.clouds.units import METRE, LengthUnit
from streameval.formats.files import file_size, read_bytes

if TYPE_CHECKING:
    from streameval.formats.clouds.crs import Crs

Columns = tuple[str, ...]  # a name for each column; only x, y and z are needed
_NORMAL_NAMES = ("n{}", "normal{}", "normals{}", "norm{}", "{}n", "{}normal")
# Finishes decoding some points. Chunks are made in file order, but can be called on any thread.
Chunk = Callable[[], Array]
Vertices = Callable[[Array], Array]  # the float64 (n, 3) positions of some vertex numbers
Polygons = tuple[Array, Array]  # int64: their vertex numbers end to end, and how many each has


def normal_axes(columns: Sequence[str]) -> list[int] | None:
    """The columns of the normals, by any of their usual names, such as `nx` or `normal_x`."""
    names = [name.lower().replace("_", "") for name in columns]
    for spelling in _NORMAL_NAMES:
        if all(spelling.format(axis) in names for axis in "xyz"):
            return [names.index(spelling.format(axis)) for axis in "xyz"]
    return None


def stated_axes(path: str, columns: Columns, width: int) -> list[int]:
    columns = tuple(name.lower() for name in columns)
    if any(columns.count(axis) != 1 for axis in "xyz"):
        raise InputError(path, f"the columns {','.join(columns)} must name x, y and z once each")
    axes = [columns.index(axis) for axis in "xyz"]
    if max(axes) >= width:
        raise InputError(path, f"has {width} columns, too few for {','.join(columns)}")
    return axes


def column_names(width: int, first: int = 0, order: str = "xyz") -> Columns:
    """`width` columns, of which the coordinates begin at `first`."""
    return (*"_" * first, *order, *"_" * (width - first - 3))


def column_readings(width: int, first: int = 0) -> tuple[Columns, ...]:
    """Where the coordinates may be. Surveyors write the northing before the easting."""
    places = [(at, order) for at in range(first, min(width - 2, 7)) for order in ("xyz", "yxz")]
    return tuple(column_names(at + 3, at, order) for at, order in places)


def doubt_columns(path: str, finding: str, likely: Columns, usual: Columns) -> None:
    error = InputError(
        path,
        f"{finding}; name its columns with --reconstruction-columns or --truth-columns "
        f"(for `info`, --columns): {','.join(likely)} if so, or else {','.join(usual)}",
    )
    refuse_ambiguous(error)


@dataclass(frozen=True)
class Selection:
    """What the user says to read, of the formats that leave a choice."""

    columns: Columns | None = None  # of a file that does not name its own
    classes: frozenset[int] | None = None  # LAS classes; None keeps withheld points too


EVERYTHING = Selection()


@dataclass(frozen=True)
class Georeference:
    """The system and the known units of some coordinates."""

    crs: "Crs | None" = None
    horizontal: LengthUnit = METRE
    vertical: LengthUnit = METRE

    @property
    def metres(self) -> Array:
        """Per unit, along each axis."""
        return np.array([self.horizontal.metres, self.horizontal.metres, self.vertical.metres])


class Cloud:
    """Points in a file, or one station's points in a file of several. Opening reads no points."""

    name: str
    count: int | None = None  # rows, where they can be read in any order with `read`
    faces = False
    horizontal: LengthUnit | None = None
    vertical: LengthUnit | None = None
    world_from_cloud: Array | None = None  # 4×4, in the file's units
    viewpoint: Array | None = None  # a sensor's pose, which the points may or may not have had
    station: Array | None = None  # the scanner's position in the world frame
    crs: "Crs | None" = None
    classified = False  # whether its points have LAS classes
    column_readings: tuple[Columns, ...] = ()  # if nothing names them: the default, then others
    held_bytes = 0  # that its decoder needs, however small the chunks
    warnings: tuple[str, ...] = ()

    @property
    def excluded(self) -> int:
        """The points that are left out, as withheld or for their class."""
        return 0

    @property
    def blanked(self) -> int:
        """Those of `excluded` that keep their rows, as NaN, because the file is read in place."""
        return 0 if self.count is None else self.excluded

    def chunks(self, size: int) -> Iterator[Chunk]:
        """(n, 3) real coordinates as stored, in file order, in pieces of about `size` at most."""
        assert self.count is not None
        for start in range(0, self.count, size):
            yield partial(self.read, start, min(start + size, self.count))

    def compact_chunks(self, size: int) -> Iterator[Chunk]:
        """The same in the form that is best kept, which `expanded` undoes."""
        return self.chunks(size)

    def expanded(self, rows: Array) -> Array:
        return rows

    def read(self, start: int, stop: int) -> Array:
        """Rows `start:stop`, from any thread. The result may be a view: do not write to it."""
        raise NotImplementedError

    def polygons(self, size: int) -> Iterator[Polygons]:
        """The faces of a cloud that has them, in batches of about `size`."""
        raise NotImplementedError

    def triangles(self, size: int, vertices: Vertices) -> Iterator[Array]:
        """(n, 3) int64 rows of the `vertices`, which are read only for faces of more corners."""
        from streameval.geometry.polygons import triangulated  # late: it loads the compiler

        for corners, lengths in self.polygons(size):
            with blaming(self.name, "has a concave face that is too large", OverflowError):
                triangles = triangulated(corners, lengths, vertices)
            yield triangles

    def normals(self) -> "Cloud | None":
        """A cloud whose rows are the stored normals, row for row, and in the points' own frame."""
        return None

    def point_names(self) -> list[str] | None:
        """Row for row, if a table has a column of them. The whole file is read."""
        return None

    def placed(self, world_from_cloud: Array) -> "Cloud":
        """This cloud as a scan whose scanner stood at the origin of its own frame."""
        self.world_from_cloud, self.station = world_from_cloud, world_from_cloud[:3, 3]
        return self


class ArrayCloud(Cloud):
    """An array in memory or on disk: (..., 3) coordinates, or rows that have them at `axes`."""

    def __init__(self, name: object, rows: Any, axes: list[int] | None = None) -> None:
        self.name, (rows, mask) = str(name), data_and_mask(rows, name)
        width = rows.shape[-1] if len(rows.shape) > 1 else 0
        if width < 3 or (width > 3 and axes is None):
            raise InputError(name, f"has shape {rows.shape}; expected (n, 3)")
        self.count = math.prod(rows.shape[:-1])
        self._rows = rows.reshape((self.count, width))
        self._mask = None if mask is None else mask.reshape((self.count, width))
        self._axes = slice(3) if axes in (None, [0, 1, 2]) else axes  # a slice copies nothing

    def read(self, start: int, stop: int) -> Array:
        if isinstance(self._rows, RowFile):
            return self._rows.narrowed(start, stop, lambda rows: rows[:, self._axes])
        chosen = slice(start, stop), self._axes
        return blanked(self._rows[chosen], None if self._mask is None else self._mask[chosen])


class ArrayMesh(ArrayCloud):
    """(n, 3) vertices, and a row of corners for each face. Short rows may be padded and masked."""

    def __init__(self, name: object, vertices: Any, polygons: Any) -> None:
        super().__init__(name, vertices)
        self._polygons, self.faces = polygons, len(polygons) > 0

    def polygons(self, size: int) -> Iterator[Polygons]:
        for first in range(0, len(self._polygons), size):
            batch = self._polygons[first : first + size]
            if isinstance(batch, list | tuple):
                corners = numeric([corner for row in batch for corner in row], self.name)
                if corners.dtype.kind not in "iu" or corners.ndim != 1:
                    raise InputError(self.name, "its faces must be rows of whole numbers")
                yield corners.astype(np.int64), np.array(list(map(len, batch)), np.int64)
                continue
            rows, mask = data_and_mask(batch, self.name)
            if mask is None:
                yield as_polygons(rows)
            else:
                yield rows[~mask].astype(np.int64), (~mask).sum(axis=1, dtype=np.int64)


def as_polygons(rows: Array) -> Polygons:
    """From a row of vertex numbers for each."""
    return rows.astype(np.int64, copy=False).ravel(), np.full(len(rows), rows.shape[1], np.int64)


def refuse_surplus(path: str, end: int, promised: str, stop: int | None = None) -> None:
    """Refuse data between `end` and `stop`. Writers pad with zeros, or add a line end."""
    surplus = (file_size(path) if stop is None else stop) - end
    if surplus > 0 and read_bytes(path, min(surplus, 1 << 20), end).strip(b"\0\t\n\r \x1a"):
        cause = f"is longer than its header says: {surplus:,} bytes follow its {promised}"
        raise InputError(path, f"{cause}, so a count or a type in the header is wrong")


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


def ramps(lengths: Array) -> Array:
    """`range(n)` for each `n` in `lengths`, end to end."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
