"""Reading a deflated stretch of a file from any position, without unpacking it whole."""

import threading
import zlib
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

from streameval.aliases import FilePath
from streameval.errors import InputError, blaming
from streameval.formats.files import read_bytes

_PACKED_STEP, _UNPACKED_STEP = 1 << 15, 1 << 20
_MARKS, _MARK_BYTES = 16, 72 << 10
_SMALL = 1 << 22  # such a stream keeps no marks, since a folder may hold thousands of them


@dataclass
class _Mark:
    """A place from which unpacking can go on."""

    inflater: Any
    packed: int  # in the file
    position: int = 0  # in the unpacked bytes
    checksum: int = 0

    def copy(self) -> "_Mark":
        return replace(self, inflater=self.inflater.copy())


class Deflated:
    """Deflate reads only forwards, so this marks where recent reads began and ended, which serves
    threads that are a little out of step, and evenly spaced places, which bound any jump back.
    """

    def __init__(self, path: FilePath, start: int, size: int, checksum: int) -> None:
        self.size, self._path, self._start, self._checksum = size, path, start, checksum
        self._recent = deque[_Mark](maxlen=0 if size < _SMALL else 2 * _MARKS)
        self._spaced = dict[int, _Mark]()
        self._lock = threading.Lock()

    @property
    def held_bytes(self) -> int:
        return 0 if self.size < _SMALL else 3 * _MARKS * _MARK_BYTES

    def afresh(self) -> "Deflated":
        return Deflated(self._path, self._start, self.size, self._checksum)

    def read_into(self, data: memoryview, position: int) -> None:
        with self._lock, blaming(self._path, "is damaged", zlib.error):
            mark = self._mark_before(position)
            while mark.position < position:
                self._unpack(mark, position - mark.position)
            self._recent.append(mark.copy())
            done = 0
            while done < len(data):
                piece = self._unpack(mark, len(data) - done)
                data[done : done + len(piece)] = piece
                done += len(piece)
            self._recent.append(mark)

    def _mark_before(self, position: int) -> _Mark:
        marks = [_Mark(zlib.decompressobj(-zlib.MAX_WBITS), self._start)]
        marks += [m for m in (*self._recent, *self._spaced.values()) if m.position <= position]
        return max(marks, key=lambda mark: mark.position).copy()

    def _unpack(self, mark: _Mark, most: int) -> bytes:
        packed = mark.inflater.unconsumed_tail
        if not packed:
            packed = read_bytes(self._path, _PACKED_STEP, mark.packed)
            mark.packed += len(packed)
        piece = mark.inflater.decompress(packed, min(most, _UNPACKED_STEP))
        if not piece and (mark.inflater.eof or not packed):
            raise InputError(self._path, "is truncated: its compressed data end early")
        mark.position += len(piece)
        mark.checksum = zlib.crc32(piece, mark.checksum)
        if mark.position == self.size and mark.checksum != self._checksum:
            raise InputError(self._path, "is damaged: its checksum is wrong")
        stretch = mark.position // max(_SMALL, self.size // _MARKS)
        if stretch and stretch not in self._spaced:
            self._spaced[stretch] = mark.copy()
        return piece
