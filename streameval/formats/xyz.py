"""Clouds as text tables: XYZ, CSV and Leica's PTS."""

import re
from collections.abc import Iterator
from copy import copy
from functools import partial

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.cloud import Chunk, Cloud
from streameval.formats.files import suffix
from streameval.formats.table import Layout, find_layout
from streameval.formats.tokens import Lines, Rows, TextCursor
from streameval.formats.units import DEGREE, METRES_PER, Unit

_AXIS_NAMES = [
    re.compile(rf"(pos|position|point|points|coord)?({names})(coord|coordinate|m|cm|mm|ft)?")
    for names in (
        "x|east|easting|lon|long|longitude",
        "y|north|northing|lat|latitude",
        "z|h|height|elev|elevation|alt|altitude",
    )
]


def open_xyz(path: str) -> list[Cloud]:
    return [XyzCloud(path)]


class XyzCloud(Cloud):
    def __init__(self, path: str) -> None:
        layout = find_layout(path, 3)
        if layout is None:
            raise InputError(path, "has no rows of numbers")
        self.name, self._layout = path, layout
        self._columns, names = _coordinate_columns(path, layout)
        stated = {word for word in layout.bracketed() if word in METRES_PER}
        stated |= {name[1:] for name in names if name[1:] in METRES_PER}
        if names and len(stated) > 1:
            raise InputError(path, f"states several units: {', '.join(sorted(stated))}")
        if names and stated:
            self.horizontal = self.vertical = Unit.named(stated.pop())
        if names and names[0].startswith("lon"):
            self.horizontal = DEGREE

    def chunks(self, size: int) -> Iterator[Chunk]:
        layout = self._layout
        last = layout.preamble[-1].strip(" \t,;") if layout.preamble else ""
        counted = suffix(self.name) == ".pts" and re.fullmatch(r"[0-9]{1,18}", last)
        count = int(last) if counted else None
        cursor = TextCursor(self.name, layout.offset, layout.dialect)
        width = copy(cursor).row("row").widths[0]
        while True:
            for lines in cursor.blocks(count, "points"):
                yield partial(self._parsed, lines, width)
            if cursor.at_end():
                return
            count = _next_count(cursor.row("count"), count)

    def _parsed(self, lines: Lines, width: int) -> Array:
        # Without this check, a missing value would move the next column into a coordinate.
        rows, slack = lines.rows(), bool(self._layout.dialect.separator)  # one may trail
        rows.require(abs(rows.widths - width) <= slack, f"{width} values")
        return rows.columns(self._columns)


def _next_count(row: Rows, before: int | None) -> int:
    """In a PTS file, each further scan begins with its own number of points."""
    counts = row.columns([0])[:, 0]
    is_count = (row.widths == 1) & (counts >= 0) & (counts < 1e18)
    row.require(is_count, f"the next scan's count, after the {before:,} points promised")
    return int(counts[0])


def _coordinate_columns(path: str, layout: Layout) -> tuple[list[int], list[str]]:
    """The columns of x, y and z, and their names in the header if there is one."""
    headers = layout.headers()
    for header in headers:
        found = [
            [n for n, name in enumerate(header) if axis.fullmatch(name)] for axis in _AXIS_NAMES
        ]
        if all(found):
            columns = [min(matches, key=lambda n: header[n] not in "xyz") for matches in found]
            return columns, [header[column] for column in columns]
        if sum(map(bool, found)) == 2:
            raise InputError(path, f"has no {'xyz'[found.index([])]} column in its header")
    commented = layout.preamble and layout.preamble[-1].lstrip().startswith(("#", "//"))
    if headers and len(layout.numbers) > 3 and layout.dialect.separator and not commented:
        raise InputError(path, f"name the coordinates x, y and z; found {', '.join(headers[-1])}")
    first = layout.numbers[0]
    return [first, first + 1, first + 2], []
