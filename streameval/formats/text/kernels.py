"""Splitting text into rows and numbers. The text ends with a line end, which stops every loop."""

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import LANES, bits, first_lane, load

NUMBER, EMPTY, WORD = 0, 1, 2  # kinds of token; a word of one letter has that letter's code
_LF, _CR, _TAB, _SPACE, _QUOTE, _HASH, _SLASH, _PLUS, _MINUS, _ZERO, _E = b'\n\r\t "#/+-0e'
_NAN, _INF = (int.from_bytes(word) for word in (b"nan", b"inf"))
_LOWER_CASE = 0x20
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(309)])


@kernel
def split(
    text: Array,
    separator: int,
    decimal: int,
    slashes: bool,
    values: Array,
    kinds: Array,
    starts: Array,
    offsets: Array,
) -> int:
    """Returns the number of rows."""
    at = rows = tokens = 0
    while at < len(text):
        starts[rows], offsets[rows] = tokens, at
        filled = False
        at = _after_blanks(text, at, separator)
        while not _ends_line(text[at]) and text[at] != _HASH:
            at, values[tokens], kinds[tokens] = _token(text, at, separator, decimal, slashes)
            filled |= kinds[tokens] != EMPTY
            tokens += 1
            if text[at] == separator and separator != _LF:
                at = _after_blanks(text, at + 1, separator)
                if _ends_line(text[at]) or text[at] == _HASH:
                    kinds[tokens] = EMPTY
                    tokens += 1
        at = _line_end(text, at) + 1
        if filled:
            rows += 1
        else:
            tokens = starts[rows]
    starts[rows] = tokens
    return rows


@kernel
def count_rows(text: Array, most: int, separator: int) -> tuple[int, int]:
    """Up to `most` rows, without reading their numbers: how many, and their bytes."""
    at = rows = 0
    while at < len(text) and rows < most:
        at = _after_blanks(text, at, _LF)
        while text[at] == _QUOTE or (text[at] == separator and separator != _LF):
            at = _after_blanks(text, at + 1, _LF)
        rows += not _ends_line(text[at]) and text[at] != _HASH
        at = _line_end(text, at) + 1
    return rows, at


@kernel
def pick(
    values: Array, kinds: Array, starts: Array, rows: Array, columns: Array, numbers: Array
) -> int:
    """Fill `numbers` until a row lacks one. `columns` has one row for all, or one for each."""
    for position in range(len(rows)):
        wanted = columns[position if len(columns) > 1 else 0]
        for column in range(len(wanted)):
            token = starts[rows[position]] + wanted[column]
            if token >= starts[rows[position] + 1] or kinds[token] != NUMBER:
                return position
            numbers[position, column] = values[token]
    return len(rows)


@inlined
def _line_end(text: Array, at: int) -> int:
    while at + LANES <= len(text):
        ends = bits((load(text, at) == _LF) | (load(text, at) == _CR))
        if ends:
            return at + first_lane(ends)
        at += LANES
    while not _ends_line(text[at]):
        at += 1
    return at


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
