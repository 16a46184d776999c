"""Rows of numbers from large text files, at compiled speed."""

import re
from collections import deque
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError
from streameval.formats.files import read_bytes
from streameval.formats.text.kernels import EMPTY, count_rows, pick, split
from streameval.formats.text.table import Dialect, line_number, plain_non_finite, refuse_error_cells

BLOCK_BYTES = 1 << 19
_ROW_BYTES = 512  # a generous guess, so that a few rows do not cost a whole block
_CONTINUED = re.compile(rb"^[ \t]*[vf][ \t](?:[^\r\n#\\]*\\[ \t]*(?:\r?\n|\r))+", re.M)
_BLANKED = bytes.maketrans(b"\\\r\n", b"   ")


@dataclass(frozen=True)
class Rows:
    """Row `r` has the tokens `starts[r]:starts[r + 1]`, and begins at byte `offsets[r]`."""

    path: FilePath
    values: Array
    kinds: Array
    starts: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def cells(self) -> Array:
        return np.diff(self.starts)

    @property
    def widths(self) -> Array:
        """Without the empty cell that follows a trailing separator."""
        return self.cells - (self.kinds.take(self.starts[1:] - 1) == EMPTY)

    def require(self, holds: Array, expected: str, rows: Array | None = None) -> None:
        """Name the first row (among `rows`) for which a condition fails."""
        if not holds.all():
            row = int(holds.argmin())
            raise self._fault(row if rows is None else rows[row], expected)

    def columns(self, columns: Array | list[int], rows: Array | None = None) -> Array:
        """Numbers from the same `columns` of each row, or from (rows, n) different ones."""
        rows = np.arange(len(self)) if rows is None else rows
        columns = np.array(columns, np.int64, order="C", ndmin=2)
        numbers = np.empty((len(rows), columns.shape[1]))
        done = pick(self.values, self.kinds, self.starts, rows, columns, numbers)
        if done < len(rows):
            is_short = self.cells[rows[done]] <= columns[done % len(columns)].max()
            raise self._fault(rows[done], "more values" if is_short else "numbers")
        return numbers

    def _fault(self, row: int, expected: str) -> InputError:
        offset = int(self.offsets[row])
        line = read_bytes(self.path, 80, offset).splitlines()[0].decode(errors="replace")
        where = f"line {line_number(self.path, offset)}"
        return InputError(self.path, f"{where}: expected {expected}, found {line!r}")


@dataclass(frozen=True)
class Lines:
    """Whole lines of a file, which any thread can split."""

    path: FilePath
    offset: int
    data: bytes
    marks: tuple[int, int, bool]

    def rows(self) -> Rows:
        refuse_error_cells(self.path, self.data, self.offset)
        room = len(self.data) + 1
        values, kinds = np.empty(room), np.empty(room, np.uint8)
        starts, offsets = np.empty((2, room // 2 + 2), np.int64)
        text = np.frombuffer(plain_non_finite(self.data), np.uint8)
        count = split(text, *self.marks, values, kinds, starts, offsets)
        return Rows(self.path, values, kinds, starts[: count + 1], offsets[:count] + self.offset)


class TextCursor:
    """A position in a text file. Blank lines and `#` comments are no rows."""

    def __init__(
        self, path: FilePath, offset: int, dialect: Dialect | None = None, wavefront: bool = False
    ) -> None:
        """In a `wavefront` file, `7/2/5` is its first number, and a backslash continues a row."""
        self.path, self.offset, dialect = path, offset, dialect or Dialect()
        self._marks = ord(dialect.separator or "\n"), ord(dialect.decimal), wavefront
        self._wavefront = wavefront

    def blocks(self, count: int | None = None, what: str = "rows") -> Iterator[Lines]:
        """Exactly `count` rows, or all that are left."""
        found = 0
        while found != count:
            size = BLOCK_BYTES if count is None else (count - found) * _ROW_BYTES
            if not (data := self._whole_lines(min(size, BLOCK_BYTES))):
                break
            if count is not None:
                most = min(count - found, len(data))
                rows, used = count_rows(np.frombuffer(data, np.uint8), most, self._marks[0])
                data, found = data[:used], found + rows
            start, self.offset = self.offset, self.offset + len(data)
            yield Lines(self.path, start, data, self._marks)
        if count is not None and found < count:
            cause = f"is truncated: the header promises {count:,} {what}, found {found:,}"
            raise InputError(self.path, cause)

    def skip(self, count: int, what: str) -> None:
        deque(self.blocks(count, what), maxlen=0)

    def row(self, what: str) -> Rows:
        return deque(self.blocks(1, what), maxlen=1)[0].rows()

    def at_end(self) -> bool:
        ahead = copy(self)
        while data := ahead._whole_lines(min(_ROW_BYTES, BLOCK_BYTES)):
            # Old Windows programs end a text with Ctrl-Z, and some writers pad it with zeros.
            text = np.frombuffer(data.translate(None, b"\0\x1a"), np.uint8)
            if count_rows(text, 1, self._marks[0])[0]:
                return False
            ahead.offset += len(data)
        return True

    def require_end(self, promised: str) -> None:
        if not self.at_end():
            expected = f"the end of the file, after the {promised} that its header promises"
            self.row("row").require(np.array([False]), expected)

    def _whole_lines(self, size: int) -> bytes:
        data = read_bytes(self.path, size, self.offset)
        is_last = len(data) < size
        if self._wavefront and b"\\" in data:
            data = _CONTINUED.sub(lambda lines: lines[0].translate(_BLANKED), data)
        if is_last:
            return data + b"\n" if data else data
        if end := data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1:
            return data[:end]
        if size < BLOCK_BYTES:
            return self._whole_lines(BLOCK_BYTES)
        raise InputError(self.path, f"has a line longer than {BLOCK_BYTES:,} bytes")
