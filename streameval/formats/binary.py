"""Fixed-size binary rows, read from any position, and numpy's own files."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, blaming
from streameval.formats.files import file_size

_MOST_HELD = 8 << 20  # bytes


@dataclass(frozen=True)
class RowFile:
    """An array stored row after row. Slicing reads only the rows asked for, from any thread."""

    path: FilePath
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        found = max(file_size(self.path) - self.offset, 0)
        if min(self.shape) < 0 or found < len(self) * self.row_bytes:
            raise InputError(
                self.path,
                f"is truncated: the header promises {len(self):,} rows of {self.row_bytes:,} "
                f"bytes, but {found:,} bytes follow",
            )

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def __len__(self) -> int:
        return min(max(self.shape[0], 0), 2**62)

    def plane(self, number: int) -> "RowFile | Array":
        """Row `number`, as an array of its own that is still on disk."""
        offset = self.offset + number * self.row_bytes
        return RowFile(self.path, offset, self.shape[1:], self.dtype)

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        data = np.empty((stop - start) * self.row_bytes, np.uint8)
        with blaming(self.path), open(self.path, "rb") as file:
            file.seek(self.offset + start * self.row_bytes)
            if file.readinto(data.data) < len(data):
                raise InputError(self.path, "was shortened while being read")
        return np.ndarray((stop - start, *self.shape[1:]), self.dtype, data.data)

    def narrowed(self, start: int, stop: int, pick: Callable[[Array], Array]) -> Array:
        """What `pick` keeps of some rows, without holding them all if they are wide."""
        step = max(1, _MOST_HELD // self.row_bytes)
        if stop - start <= step:
            return pick(self[start:stop])
        firsts = range(start, stop, step)
        return np.concatenate([pick(self[at : min(at + step, stop)]).copy() for at in firsts])


def open_npy(path: FilePath) -> RowFile:
    file_size(path)
    with blaming(path, "not a readable .npy file", Exception):
        mapped = np.lib.format.open_memmap(path, mode="r")
    if mapped.ndim and mapped.flags.c_contiguous:
        return RowFile(path, mapped.offset, mapped.shape, mapped.dtype)
    return _ColumnFile(path, mapped.offset, mapped.shape or (1,), mapped.dtype)


class _ColumnFile(RowFile):
    """Fortran order, which `np.save` writes for a transposed array."""

    def plane(self, number: int) -> Array:
        return self[number : number + 1][0]

    def __getitem__(self, rows: slice) -> Array:
        # A fresh map per slice, because touched pages count towards the budget until it closes.
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, order="F")
        return np.array(mapped[rows], order="C")


def npz_member(path: FilePath, names: tuple[str, ...]) -> tuple[str, int]:
    """The only array in an archive, or else the first of `names` that it has; and its bytes."""
    import zipfile

    file_size(path)
    with blaming(path, "not a readable .npz file", Exception), zipfile.ZipFile(path) as archive:
        held = {item.filename.removesuffix(".npy"): item.file_size for item in archive.infolist()}
    for name in held if len(held) == 1 else [name for name in names if name in held]:
        return name, held[name]
    raise InputError(path, f"holds {', '.join(held) or 'nothing'}; expected {' or '.join(names)}")


def read_npz(path: FilePath, member: str) -> Array:
    with blaming(path, "not a readable .npz file", Exception), np.load(path) as archive:
        return archive[member]


def numeric(values: Any, name: object) -> Any:
    """`values` as an array of real numbers, not copied if it is one already."""
    with blaming(name, "not an array of numbers", ValueError, TypeError, RuntimeError):
        array = values if isinstance(values, RowFile) else np.asarray(values)
    if array.dtype.kind not in "fiub":
        raise InputError(name, f"holds {array.dtype}; expected real numbers")
    return array
