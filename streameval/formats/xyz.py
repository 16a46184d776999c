"""Clouds as text tables: XYZ, CSV and Leica's PTS."""

import re
from collections.abc import Iterator

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.cloud import Cloud
from streameval.formats.files import suffix
from streameval.formats.table import Layout, find_layout
from streameval.formats.tokens import TextCursor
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

    def chunks(self, size: int) -> Iterator[Array]:
        layout = self._layout
        last = layout.preamble[-1].strip(" \t,;") if layout.preamble else ""
        counted = suffix(self.name) == ".pts" and re.fullmatch(r"[0-9]{1,18}", last)
        promised, found, width = float(last) if counted else 0.0, 0, None
        for rows in TextCursor(self.name, layout.offset, layout.dialect).rows():
            # In a PTS file, each further scan begins with its own count.
            is_count = (rows.widths == 1) & bool(counted)
            promised += rows.columns([0], np.flatnonzero(is_count)).sum()
            data = np.flatnonzero(~is_count)
            # Without this, a missing value would move the next column into a coordinate.
            width = width or rows.widths[0]
            slack = bool(layout.dialect.separator)  # a trailing separator adds an empty cell
            rows.require(abs(rows.widths[data] - width) <= slack, f"{width} values", data)
            found += len(data)
            yield rows.columns(self._columns, data)
        if counted and found != promised:
            raise InputError(self.name, f"promises {promised:,.0f} points, but has {found:,}")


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
