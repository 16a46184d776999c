"""Storage that is memory up to a size, and a scratch file beyond it."""

import math
import mmap
import tempfile
import threading
from bisect import bisect_right
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numba import types

from streameval.aliases import Array
from streameval.engine.limits import default_scratch
from streameval.errors import InputError
from streameval.formats.outputs import write_at
from streameval.jit import kernel

ALIGNMENT = 64
_POSITIONED = types.intp(types.intc, types.voidptr, types.intp, types.int64)
_pread, _pwrite = (types.ExternalFunction(name, _POSITIONED) for name in ("pread", "pwrite"))


@dataclass(frozen=True)
class Block:
    """An array in a spool. It lies wholly in memory or wholly in the file."""

    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Spool:
    """Safe for threads. The file has no name, so it vanishes however the process ends."""

    def __init__(self, memory: Array, scratch: str | None) -> None:
        self._memory, self._scratch = memory, scratch
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._in_memory = self._in_file = self.spilled = 0

    def append(self, array: Array) -> Block:
        block, blank = self.reserve(array.shape, array.dtype)
        if blank is None:
            self.commit(block, np.ascontiguousarray(array))
        else:
            blank[...] = array
        return block

    def reserve(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[Block, Array | None]:
        """A new block and, if it is in memory, the array to fill; otherwise `commit` one."""
        size = -(-math.prod(shape) * dtype.itemsize // ALIGNMENT) * ALIGNMENT
        with self._lock:
            if self._in_memory + size <= len(self._memory):
                block = Block(self._in_memory, shape, dtype)
                self._in_memory += size
                return block, self.view(block)
            block = Block(len(self._memory) + self._in_file, shape, dtype)
            self._in_file, self.spilled = self._in_file + size, self.spilled + size
        return block, None

    def view(self, block: Block) -> Array:
        """The block, writable. Drop it soon: a spilled one holds memory for as long as it lives."""
        if block.address + block.size <= len(self._memory):
            return np.ndarray(block.shape, block.dtype, self._memory, block.address)
        page, start = divmod(block.address - len(self._memory), mmap.ALLOCATIONGRANULARITY)
        offset = page * mmap.ALLOCATIONGRANULARITY
        mapped = mmap.mmap(self._descriptor(), start + block.size, offset=offset)
        return np.ndarray(block.shape, block.dtype, mapped, start)

    def transfer(self, addresses: Array, sizes: Array, array: Array, write: bool = False) -> None:
        """Fill `array` from pieces of the spool, end to end; or with `write`, the reverse."""
        data = array.reshape(-1).view(np.uint8)
        descriptor = -1 if self._file is None else self._file.fileno()
        if not _transfer(self._memory, descriptor, addresses, sizes, data, write):
            raise self._failure("an input or output error")

    def clear(self) -> None:
        self._in_memory = self._in_file = 0

    def close(self) -> None:
        self._memory = np.empty(0, np.uint8)
        if self._file is not None:
            self._file.close()

    def commit(self, block: Block, array: Array) -> None:
        try:
            write_at(self._descriptor(), array.data, block.address - len(self._memory))
        except OSError as error:
            raise self._failure(error.strerror) from error

    def _descriptor(self) -> int:
        with self._lock:
            if self._file is None:
                self._scratch = self._scratch or default_scratch()
                self._file = tempfile.TemporaryFile(dir=self._scratch, buffering=0)  # noqa: SIM115
            return self._file.fileno()

    def _failure(self, cause: str | None) -> InputError:
        advice = "choose another folder with --scratch, or raise --memory"
        return InputError(self._scratch, f"cannot use the scratch folder ({cause}); {advice}")


@kernel
def _transfer(
    memory: Array, descriptor: int, addresses: Array, sizes: Array, data: Array, write: bool
) -> bool:
    """A kernel, because a shuffled cloud makes very many small pieces."""
    at = 0
    for piece in range(len(sizes)):
        address, size = addresses[piece], sizes[piece]
        part = data[at : at + size]
        at += size
        if address + size <= len(memory):
            held = memory[address : address + size]
            source, target = (part, held) if write else (held, part)
            for byte in range(size):
                target[byte] = source[byte]
        elif size:
            call = descriptor, part.ctypes.data, size, address - len(memory)
            if (_pwrite(*call) if write else _pread(*call)) != size:
                return False
    return True


class SpooledRows:
    """An array that grows at its end, in a spool that it may share."""

    def __init__(self, spool: Spool, width: int, dtype: Any = np.float32) -> None:
        self._spool, self._lock = spool, threading.Lock()
        self._blocks: list[Block] = []
        self._firsts = [0]
        self._no_rows = np.empty((0, width), dtype)

    def __len__(self) -> int:
        return self._firsts[-1]

    def append(self, rows: Array) -> None:
        if len(rows):
            block = self._spool.append(rows)
            with self._lock:
                self._blocks.append(block)
                self._firsts.append(len(self) + len(rows))

    def read(self, start: int, stop: int) -> Array:
        parts = []
        while start < stop:
            number = bisect_right(self._firsts, start) - 1
            first = self._firsts[number]
            parts.append(self._spool.view(self._blocks[number])[start - first : stop - first])
            start += len(parts[-1])
        return np.concatenate(parts or [self._no_rows])

    def take(self, rows: Array) -> Array:
        """Rows in any order, as float64, mapping one block at a time."""
        taken = np.empty((len(rows), self._no_rows.shape[1]))
        # One integer sort groups the requests by block.
        requests = np.sort(rows * len(rows) + np.arange(len(rows)))
        wanted, slots = np.divmod(requests, len(rows))
        cuts = np.searchsorted(wanted, self._firsts)
        for number in np.flatnonzero(np.diff(cuts)):
            part = slice(cuts[number], cuts[number + 1])
            block = self._spool.view(self._blocks[number])
            taken[slots[part]] = block.take(wanted[part] - self._firsts[number], axis=0)
        return taken
