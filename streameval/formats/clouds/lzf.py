"""LZF, decompressed piece by piece."""

from copy import copy

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.errors import InputError
from streameval.formats.files import read_bytes

_WINDOW = 1 << 13  # how far back a match can point
_LONGEST_RUN = 264
_SKIP_BYTES = 1 << 20


class LzfStream:
    def __init__(self, path: str, offset: int, size: int) -> None:
        self._path, self._offset, self._end = path, offset, offset + size
        self._recent = np.empty(0, np.uint8)  # the window, then the bytes not yet handed out
        self._unread = self._position = 0

    def read(self, size: int) -> Array:
        start = len(self._recent) - self._unread
        out = np.empty(max(start + size + _LONGEST_RUN, len(self._recent)), np.uint8)
        filled = len(self._recent)
        out[:filled] = self._recent
        while filled < start + size:
            block = min(size + 64, self._end - self._offset)
            data = np.frombuffer(read_bytes(self._path, block, self._offset), np.uint8)
            used, filled = _expand(data, out, filled, start + size)
            if used <= 0:
                raise InputError(self._path, "is damaged: its LZF block cannot be decompressed")
            self._offset += used
        self._unread, self._position = filled - start - size, self._position + size
        self._recent = out[max(start + size - _WINDOW, 0) : filled].copy()
        return out[start : start + size]

    def copy_at(self, position: int) -> "LzfStream":
        """Advance to `position` in the output, and return an independent stream from there."""
        while self._position < position:
            self.read(min(position - self._position, _SKIP_BYTES))
        return copy(self)


@kernel
def _expand(data: Array, out: Array, filled: int, wanted: int) -> tuple[int, int]:
    """Decode whole runs up to `wanted`. Returns the bytes read (-1: damaged) and held."""
    at = 0
    while filled < wanted and at < len(data):
        control = int(data[at])
        if control < 32:
            length = control + 1
            if at + 1 + length > len(data):
                break
            for byte in range(length):
                out[np.uint64(filled + byte)] = data[np.uint64(at + 1 + byte)]
            at += 1 + length
        else:
            length, size = (control >> 5) + 2, 3 if control >> 5 == 7 else 2
            if at + size > len(data):
                break
            length += int(data[at + 1]) if size == 3 else 0
            source = filled - ((control & 31) << 8 | int(data[at + size - 1])) - 1
            if source < 0:
                return -1, filled
            for byte in range(length):
                out[np.uint64(filled + byte)] = out[np.uint64(source + byte)]
            at += size
        filled += length
    return at, filled
