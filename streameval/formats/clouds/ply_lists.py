"""Binary PLY rows whose length varies, because they hold lists."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel
from streameval.errors import InputError
from streameval.formats.clouds.ply_header import Element
from streameval.formats.files import read_bytes

BLOCK_BYTES = 1 << 20
LONGEST_ROW = 1 << 23


class _RowLayout(NamedTuple):
    """Each array has a value for each property."""

    length_bytes: Array  # 0 unless it is a list
    item_bytes: Array
    is_kept: Array


class BinaryCursor:
    def __init__(self, path: str, offset: int, big_endian: bool) -> None:
        self.path, self.offset, self._big_endian = path, offset, big_endian

    def rows(self, element: Element, kept: list[int], size: int) -> Iterator[tuple[Array, Array]]:
        """The bytes of the `kept` properties, packed, and the length of each row's kept list."""
        properties = element.properties
        layout = _RowLayout(
            np.array([item.length_kind.itemsize if item.length_kind else 0 for item in properties]),
            np.array([item.kind.itemsize for item in properties]),
            np.array([position in kept for position in range(len(properties))]),
        )
        done, block = 0, BLOCK_BYTES
        while done < element.count:
            data = np.frombuffer(read_bytes(self.path, block, self.offset), np.uint8)
            packed = np.empty_like(data)
            lengths = np.empty(min(size, element.count - done), np.int64)
            count, used, written = _unpack(data, layout, self._big_endian, packed, lengths)
            self.offset, done = self.offset + used, done + count
            if count:
                yield packed[:written], lengths[:count]
            elif len(data) == block < LONGEST_ROW:
                block = LONGEST_ROW
            else:
                short = len(data) < block
                cause = "runs past the end of the file" if short else "is longer than 8 MiB"
                row = f"{element.name} {done + 1:,} of {element.count:,}"
                raise InputError(self.path, f"is truncated or damaged: {row} {cause}")


@kernel
def _unpack(
    data: Array, layout: _RowLayout, big_endian: bool, packed: Array, lengths: Array
) -> tuple[int, int, int]:
    """Walk whole rows. Returns their number, and the bytes read and written for them."""
    at = written = 0
    for row in range(len(lengths)):
        before = row, at, written
        for item in range(len(layout.is_kept)):
            length_bytes = layout.length_bytes[item]
            if at + length_bytes > len(data):
                return before
            length = 0 if length_bytes else 1
            for byte in range(length_bytes):
                digit = data[at + (byte if big_endian else length_bytes - 1 - byte)]
                length = min(length << 8 | int(digit), 1 << 40)
            at += length_bytes
            size = length * layout.item_bytes[item]
            if at + size > len(data):
                return before
            if layout.is_kept[item]:
                for byte in range(size):
                    packed[np.uint64(written + byte)] = data[np.uint64(at + byte)]
                lengths[row] = length
                written += size
            at += size
    return len(lengths), at, written
