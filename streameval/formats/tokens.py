"""Rows of numbers from large text files, at compiled speed."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError
from streameval.formats.files import read_bytes
from streameval.formats.table import Dialect, line_number, refuse_error_cells
from streameval.jit import inlined, kernel

BLOCK_BYTES = 1 << 19
NUMBER, EMPTY, WORD = 0, 1, 2  # kinds of token; a word of one letter has that letter's code
_LF, _CR, _TAB, _SPACE, _QUOTE, _HASH, _SLASH, _PLUS, _MINUS, _ZERO, _E = b'\n\r\t "#/+-0e'
_NAN, _INF = (int.from_bytes(word) for word in (b"nan", b"inf"))
_LOWER_CASE = 0x20
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(309)])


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
    def widths(self) -> Array:
        return np.diff(self.starts)

    def require(self, holds: Array, expected: str, rows: Array | None = None) -> None:
        """Name the first row (among `rows`) for which a condition fails."""
        if holds.all():
            return
        row = np.argwhere(~holds)[0, 0]
        offset = int(self.offsets[row if rows is None else rows[row]])
        line = read_bytes(self.path, 80, offset).splitlines()[0].decode(errors="replace")
        where = f"line {line_number(self.path, offset)}"
        raise InputError(self.path, f"{where}: expected {expected}, found {line!r}")

    def columns(self, columns: Array | list[int], rows: Array | None = None) -> Array:
        """Numbers from the same `columns` of each row, or from (rows, n) different ones."""
        picked = slice(None) if rows is None else rows
        tokens = self.starts[:-1][picked, None] + np.asarray(columns)
        self.require(tokens < self.starts[1:][picked, None], "more values", rows)
        self.require(self.kinds[tokens] == NUMBER, "numbers", rows)
        return self.values[tokens]


class TextCursor:
    """A position in a text file. Blank lines and `#` comments are skipped."""

    def __init__(
        self, path: FilePath, offset: int, dialect: Dialect | None = None, slashes: bool = False
    ) -> None:
        """With `slashes`, a token such as OBJ's `7/2/5` is its first number."""
        self.path, self.offset, dialect = path, offset, dialect or Dialect()
        self._marks = ord(dialect.separator or "\n"), ord(dialect.decimal), slashes

    def rows(self, count: int | None = None, what: str = "rows") -> Iterator[Rows]:
        """Exactly `count` rows, or all that are left, in blocks."""
        found = 0
        while count is None or found < count:
            block = self.next_rows(BLOCK_BYTES if count is None else count - found)
            if block is None:
                break
            found += len(block)
            yield block
        self._require(count or 0, found, what)

    def skip(self, count: int, what: str) -> None:
        """Move past `count` rows without reading their numbers."""
        found = 0
        while found < count and (data := self._whole_lines()):
            most = min(count - found, len(data))
            rows, used = _count_rows(np.frombuffer(data, np.uint8), most, self._marks[0])
            found, self.offset = found + rows, self.offset + used
        self._require(count, found, what)

    def copy(self) -> "TextCursor":
        return copy(self)

    def _require(self, count: int, found: int, what: str) -> None:
        if found < count:
            cause = f"is truncated: the header promises {count:,} {what}, found {found:,}"
            raise InputError(self.path, cause)

    def next_rows(self, most: int) -> Rows | None:
        while data := self._whole_lines():
            refuse_error_cells(self.path, data, self.offset)
            room = len(data) + 1
            values, kinds = np.empty(room), np.empty(room, np.uint8)
            starts, offsets = np.empty((2, room // 2 + 2), np.int64)
            text = np.frombuffer(data, np.uint8)
            count, used = _split(
                text, min(most, room), *self._marks, values, kinds, starts, offsets
            )
            offsets = offsets[:count] + self.offset
            self.offset += used
            if count:
                return Rows(self.path, values, kinds, starts[: count + 1], offsets)
        return None

    def _whole_lines(self) -> bytes:
        data = read_bytes(self.path, BLOCK_BYTES, self.offset)
        if len(data) < BLOCK_BYTES:
            return data + b"\n" if data else data
        end = max(data.rfind(b"\n"), data.rfind(b"\r"))
        if end < 0:
            raise InputError(self.path, f"has a line longer than {BLOCK_BYTES:,} bytes")
        return data[: end + 1]


@kernel
def _split(
    text: Array,
    most: int,
    separator: int,
    decimal: int,
    slashes: bool,
    values: Array,
    kinds: Array,
    starts: Array,
    offsets: Array,
) -> tuple[int, int]:
    """Tokenise up to `most` rows; return their number and the bytes used.

    `text` ends with a line end, which stops every inner loop.
    """
    at = rows = tokens = 0
    while at < len(text) and rows < most:
        starts[rows], offsets[rows] = tokens, at
        filled = False
        at = _after_blanks(text, at, separator)
        while not _ends_line(text[at]) and text[at] != _HASH:
            at, values[tokens], kinds[tokens] = _token(text, at, separator, decimal, slashes)
            filled |= kinds[tokens] != EMPTY
            tokens += 1
            if text[at] == separator and separator != _LF:
                at = _after_blanks(text, at + 1, separator)
        while not _ends_line(text[at]):
            at += 1
        at += 1
        if filled:
            rows += 1
        else:
            tokens = starts[rows]
    starts[rows] = tokens
    return rows, at


@kernel
def _count_rows(text: Array, most: int, separator: int) -> tuple[int, int]:
    at = rows = 0
    while at < len(text) and rows < most:
        at = _after_blanks(text, at, _LF)
        while text[at] == separator and separator != _LF:
            at = _after_blanks(text, at + 1, _LF)
        rows += not _ends_line(text[at]) and text[at] != _HASH
        while not _ends_line(text[np.uint64(at)]):
            at += 1
        at += 1
    return rows, at


@inlined
def _token(
    text: Array, start: int, separator: int, decimal: int, slashes: bool
) -> tuple[int, float, int]:
    """Read one cell and the blanks after it: the next position, the value and the kind."""
    quoted = text[start] == _QUOTE
    first = start + 1 if quoted else start
    at, value = _number(text, first, decimal)
    kind = NUMBER if at > first else EMPTY
    rest = at
    while quoted and text[at] != _QUOTE and not _ends_line(text[at]):
        at += 1
    if quoted and text[at] == _QUOTE:
        at, rest = at + 1, rest + 1
    if separator != _LF and at == rest:
        at = rest = _after_blanks(text, at, separator)
    while not _ends_cell(text[at], separator):
        at += 1
    if at > rest and not (slashes and kind == NUMBER and text[rest] == _SLASH):
        kind = max(int(text[start]), WORD) if at == start + 1 else WORD
    return _after_blanks(text, at, separator), value, kind


@inlined
def _number(text: Array, start: int, decimal: int) -> tuple[int, float]:
    """Where the number at `start` ends (at `start` if there is none), and its value.

    Correctly rounded up to 15 digits, and within two units in the last place beyond.
    """
    sign = -1.0 if text[start] == _MINUS else 1.0
    first = start + 1 if text[start] == _MINUS or text[start] == _PLUS else start
    at, mantissa, exponent, fraction = first, 0, 0, 0
    while True:
        digit = int(text[np.uint64(at)]) - _ZERO
        if 0 <= digit <= 9:
            if mantissa < 10**17:
                mantissa, exponent = 10 * mantissa + digit, exponent - fraction
            else:
                exponent += 1 - fraction
        elif digit == decimal - _ZERO and not fraction:
            fraction = 1
        else:
            break
        at += 1
    if at == first + fraction:
        return _special(text, start, first, sign)
    if text[at] | _LOWER_CASE == _E:
        at, power = _power(text, at)
        exponent += power
    if exponent < 0:
        return at, sign * mantissa / _POWERS_OF_TEN[min(-exponent, 308)]
    return at, sign * mantissa * _POWERS_OF_TEN[min(exponent, 308)]


@inlined
def _power(text: Array, start: int) -> tuple[int, int]:
    negative = text[start + 1] == _MINUS
    at = first = start + 2 if negative or text[start + 1] == _PLUS else start + 1
    power = 0
    while _ZERO <= text[at] <= _ZERO + 9:
        power = min(10 * power + int(text[at]) - _ZERO, 9999)
        at += 1
    return (at if at > first else start), (-power if negative else power)


@inlined
def _special(text: Array, start: int, first: int, sign: float) -> tuple[int, float]:
    word = 0
    for at in range(first, min(first + 3, len(text))):
        word = word << 8 | int(text[at]) | _LOWER_CASE
    if word == _NAN or word == _INF:
        return first + 3, np.nan if word == _NAN else sign * np.inf
    return start, np.nan


@inlined
def _after_blanks(text: Array, at: int, separator: int) -> int:
    while (text[at] == _SPACE or text[at] == _TAB) and text[at] != separator:
        at += 1
    return at


@inlined
def _ends_line(byte: int) -> bool:
    return byte == _LF or byte == _CR


@inlined
def _ends_cell(byte: int, separator: int) -> bool:
    if byte == separator or byte == _HASH or _ends_line(byte):
        return True
    return separator == _LF and (byte == _SPACE or byte == _TAB)
