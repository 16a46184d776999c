"""LAS and LAZ, through laspy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import laspy
import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, blaming
from streameval.formats.binary import RowFile
from streameval.formats.cloud import Chunk, Cloud
from streameval.formats.files import read_bytes
from streameval.formats.units import DEGREE, METRES_PER, Unit

_POINTWISE_COMPRESSOR = b"\x01\x00"
# GeoTIFF keys and their values.
_MODEL, _GEOGRAPHIC_MODEL, _PROJECTED_CRS, _HORIZONTAL_UNIT = 1024, 2, 3072, 3076
_VERTICAL_CRS, _VERTICAL_UNIT = 4096, 4099
_UNIT_CODES = {9001: "m", 9002: "ft", 9003: "us-ft"}


def open_las(path: str) -> list[Cloud]:
    return [LasCloud(path)]


class LasCloud(Cloud):
    def __init__(self, path: str) -> None:
        self.name = path
        if read_bytes(path, 4) != b"LASF":
            raise InputError(path, "is not a LAS or LAZ file: it does not begin with 'LASF'")
        with self._reader() as reader:
            header = reader.header
            codecs = header.vlrs.get("LasZipVlr")
            if codecs and codecs[0].record_data.startswith(_POINTWISE_COMPRESSOR):
                raise InputError(path, "was compressed by LASzip 1.x; recompress it with laszip")
            self._scales, self._offsets = header.scales, header.offsets
            self._points = header.point_count
            self.horizontal, self.vertical = _stated_units(header)
            if not header.are_points_compressed:
                record = header.point_format.dtype()
                self._rows = RowFile(path, header.offset_to_point_data, (self._points,), record)
                self.count = self._points

    def read(self, start: int, stop: int) -> Array:
        return self._rows.narrowed(start, stop, self._scaled)

    def chunks(self, size: int) -> Iterator[Chunk]:
        return self._decompressed(size) if self.count is None else super().chunks(size)

    def _decompressed(self, size: int) -> Iterator[Chunk]:
        found = 0
        with self._reader() as reader:
            for records in reader.chunk_iterator(2 * size):  # enough LAZ chunks for its threads
                found += len(records)
                yield partial(self._scaled, records.array)
        if found < self._points:
            cause = f"is truncated: the header promises {self._points:,} points, found {found:,}"
            raise InputError(self.name, cause)

    def _scaled(self, records: Array) -> Array:
        points = np.empty((len(records), 3))
        with np.errstate(over="ignore", invalid="ignore"):
            for axis, name in enumerate("XYZ"):
                points[:, axis] = records[name] * self._scales[axis] + self._offsets[axis]
        return points

    @contextmanager
    def _reader(self) -> Iterator[Any]:
        wanted = laspy.DecompressionSelection.base().decompress_z()
        try:
            with (
                blaming(self.name, "is truncated or damaged", Exception),
                laspy.open(self.name, decompression_selection=wanted) as reader,
            ):
                yield reader
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # lazrs does not export this class
                raise
            raise InputError(self.name, f"is damaged ({error})") from error


def _stated_units(header: Any) -> tuple[Unit | None, Unit | None]:
    """Horizontal and vertical units. Explicit keys win over what a CRS code implies."""
    records = [*header.vlrs, *(header.evlrs or [])]
    keys = {
        key.id: key.value_offset
        for record in records
        for key in getattr(record, "geo_keys", [])
        if key.tiff_tag_location == 0
    }
    systems = [
        record.string
        for record in records
        if hasattr(record, "parse_crs") and hasattr(record, "string")
    ]
    systems += [keys[key] for key in (_PROJECTED_CRS, _VERTICAL_CRS) if key in keys]
    units = {"horizontal": DEGREE} if keys.get(_MODEL) == _GEOGRAPHIC_MODEL else {}
    for direction, key in [("horizontal", _HORIZONTAL_UNIT), ("vertical", _VERTICAL_UNIT)]:
        if keys.get(key) in _UNIT_CODES:
            units.setdefault(direction, Unit.named(_UNIT_CODES[keys[key]]))
    for system in systems:
        units = _crs_units(system) | units
    horizontal = units.get("horizontal")
    return horizontal, units.get("vertical", None if horizontal is DEGREE else horizontal)


def _crs_units(system: str | int) -> dict[str, Unit]:
    import pyproj

    try:
        crs = pyproj.CRS(system)
    except pyproj.exceptions.CRSError:  # a private code, or no CRS at all: nothing is stated
        return {}
    units = {}
    for axis in crs.axis_info:
        metres = axis.unit_conversion_factor
        known = [name for name, size in METRES_PER.items() if abs(size / metres - 1) < 1e-8]
        unit = Unit.named(known[0]) if known else Unit(axis.unit_name, metres)
        if axis.direction in ("up", "down"):
            units["vertical"] = unit
        else:
            units["horizontal"] = DEGREE if crs.is_geographic else unit
    return units


class LasWriter:
    """Points with one extra field, in order, at a resolution of 0.1 mm."""

    RESOLUTION = 1e-4
    REACH = RESOLUTION * (2**31 - 1)

    def __init__(
        self, path: FilePath, compress: bool, centre: Array, field: str, kind: Any
    ) -> None:
        self._header = laspy.LasHeader(version="1.4", point_format=6)
        self._header.add_extra_dim(laspy.ExtraBytesParams(field, kind))
        self._header.scales, self._header.offsets = np.full(3, self.RESOLUTION), np.round(centre)
        self._writer = laspy.open(path, "w", header=self._header, do_compress=compress)
        self._field = field
        self.clamped = 0

    def write(self, points: Array, values: Array) -> None:
        records = laspy.ScaleAwarePointRecord.zeros(len(points), header=self._header)
        beyond = np.zeros(len(points), bool)
        for axis, name in enumerate("XYZ"):
            near = points[:, axis] - self._header.offsets[axis]
            beyond |= np.abs(near) > self.REACH
            records.array[name] = np.rint(near.clip(-self.REACH, self.REACH) / self.RESOLUTION)
        self.clamped += int(beyond.sum())
        records.array[self._field] = values
        self._writer.write_points(records)

    def close(self) -> None:
        self._writer.close()
