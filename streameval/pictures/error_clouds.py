"""Clouds that show each point's outcome, written in input order within the budget."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.compiled.jit import kernel
from streameval.engine.runtime.session import Session
from streameval.engine.storage.sources import finite_sample
from streameval.engine.storage.tiles import PointValues
from streameval.engine.voxels.states import COUNTS, outcomes
from streameval.errors import UsageError, blaming
from streameval.formats.clouds.cloud import Georeference
from streameval.formats.clouds.ply_writer import COLOURS, PlyWriter, vertex_rows, vertex_type
from streameval.formats.files import suffix
from streameval.formats.outputs import Outputs

GREEN, RED, BLUE = (0, 255, 0), (255, 0, 0), (0, 0, 255)


class PointFile(Protocol):
    in_order: bool

    def start(self, count: int, coordinate: Any, centre: Array) -> None: ...
    def write(self, first: int, points: Array, values: Array) -> None: ...
    def finish(self) -> list[str]: ...


class ColourFiles:
    """The official program's clouds: one per tolerance, green, red or blue by state."""

    in_order = False

    def __init__(self, outputs: Outputs, prefix: FilePath, tolerances: Sequence[float]) -> None:
        passes, counts = outcomes(len(tolerances))
        colours = np.array([BLUE, RED, GREEN], np.uint8)[passes * 1 + counts]
        names = (f"{os.fspath(prefix)}.tolerance_{tolerance:g}.ply" for tolerance in tolerances)
        self._palettes = dict(zip(names, colours.swapaxes(0, 1).copy(), strict=True))
        self._drafts = {name: outputs.draft(name) for name in self._palettes}

    def start(self, count: int, coordinate: Any, centre: Array) -> None:
        self._vertex, self._writers = vertex_type(coordinate, COLOURS), {}
        for name, draft in self._drafts.items():
            with blaming(name):
                self._writers[name] = PlyWriter(draft, self._vertex, count)

    def write(self, first: int, points: Array, values: Array) -> None:
        rows = vertex_rows(self._vertex, points)
        for name, palette in self._palettes.items():
            _paint(rows.view(np.uint8).reshape(len(rows), rows.itemsize), palette, values)
            with blaming(name):
                self._writers[name].write(first, rows)

    def finish(self) -> list[str]:
        return []


@kernel
def _paint(rows: Array, palette: Array, states: Array) -> None:
    for row in range(len(rows)):
        for channel in range(3):
            rows[row, np.uint64(rows.shape[1] - 3 + channel)] = palette[states[row], channel]


class FieldFile:
    """One PLY, LAS or LAZ with a scalar field: each point's value, or its entry in `table`."""

    def __init__(
        self,
        outputs: Outputs,
        path: FilePath,
        place: Georeference,
        field: str,
        table: Array | None = None,
    ) -> None:
        if suffix(path) not in (".ply", ".las", ".laz"):
            raise UsageError(f"{os.fspath(path)}: expected a name ending in .ply, .las or .laz")
        self._path, self._draft, self._field, self._table = path, outputs.draft(path), field, table
        self._place = place
        self._kind = np.dtype(np.float32) if table is None else table.dtype
        self.in_order = suffix(path) != ".ply"

    def start(self, count: int, coordinate: Any, centre: Array) -> None:
        with blaming(self._path):
            if self.in_order:
                from streameval.formats.clouds.las_writer import LasWriter

                compress = suffix(self._path) == ".laz"
                self._las = LasWriter(
                    self._draft, compress, self._place, centre, self._field, self._kind
                )
            else:
                # CloudCompare loads properties named scalar_* without asking.
                self._vertex = vertex_type(coordinate, [(f"scalar_{self._field}", self._kind)])
                self._ply = PlyWriter(self._draft, self._vertex, count)

    def write(self, first: int, points: Array, values: Array) -> None:
        values = values if self._table is None else self._table.take(values)
        with blaming(self._path, "cannot be written", RuntimeError):
            if self.in_order:
                self._las.write(points, values)
            else:
                rows = vertex_rows(self._vertex, points)
                rows[f"scalar_{self._field}"] = values
                self._ply.write(first, rows)

    def finish(self) -> list[str]:
        if not self.in_order:
            return []
        with blaming(self._path, "cannot be written", RuntimeError):
            self._las.close()
        moved = f"{self._las.clamped:,} points lie beyond LAS's range, and were moved to its edge"
        return [f"{os.fspath(self._path)}: {moved}"] if self._las.clamped else []


def class_table(tolerances: int) -> Array:
    """A state's class; one more for a point that is unobserved at every tolerance."""
    states = np.arange(2 * tolerances + 2)
    return ((states >> 1) + ((states >> 1 == tolerances) & (states & COUNTS == 0))).astype(np.uint8)


def write_points(
    session: Session, values: PointValues, origin: Array, files: Sequence[PointFile]
) -> list[str]:
    """Returns warnings."""
    tiling, in_order = values.tiling, any(file.in_order for file in files)
    sample = finite_sample(session, tiling.sources, 1000) if in_order else np.empty(0)
    centre = origin + (np.median(sample, axis=0) if len(sample) else 0)
    kept = tiling.kept
    firsts = np.cumsum(kept) - kept
    coordinate = np.float64 if origin.any() else tiling.sources[0].sample.dtype
    for file in files:
        file.start(tiling.count, coordinate, centre)

    def write(number: int) -> None:
        points, labels = values.run(number)
        for file in files:
            file.write(int(firsts[number]), points + origin if origin.any() else points, labels)

    if in_order:
        for number in range(len(tiling.runs)):
            session.each(write, [number], kept[number])
    else:
        session.each(write, range(len(tiling.runs)), tiling.count)
    return [warning for file in files for warning in file.finish()]
