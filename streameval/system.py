"""All that differs between Windows and the other systems."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

# Those that end a process unless it listens: from a keyboard, a closed terminal or a queue.
_STOPS = "SIGINT", "SIGBREAK", "SIGTERM", "SIGHUP", "SIGXCPU", "SIGALRM", "SIGUSR1", "SIGUSR2"
STOP_SIGNALS = [getattr(signal, name) for name in _STOPS if hasattr(signal, name)]
REQUEST_WORDS = 5  # of 64 bits: Windows' OVERLAPPED structure, and the bytes transferred
_LARGEST_WRITE = 1 << 30


def write_at(handle: int, data: memoryview, offset: int) -> None:
    """Write all of `data` at `offset`. Threads may share the file."""
    data = data.cast("B") if data.nbytes else memoryview(b"")
    while data:
        written = _write_some(handle, data[:_LARGEST_WRITE], offset)
        data, offset = data[written:], offset + written


if sys.platform == "win32":
    import ctypes
    import msvcrt

    _write_file = ctypes.WinDLL("kernel32", use_last_error=True).WriteFile
    _write_file.argtypes = [ctypes.c_void_p] * 2 + [ctypes.c_uint32] + [ctypes.c_void_p] * 2

    def handle_of(descriptor: int) -> int:
        return msvcrt.get_osfhandle(descriptor)

    def _write_some(handle: int, data: memoryview, offset: int) -> int:
        import numpy as np  # ctypes cannot take the address of read-only data

        request = np.array([0, 0, offset, 0, 0], np.int64)
        start, overlapped = np.frombuffer(data, np.uint8).ctypes.data, request.ctypes.data
        if not _write_file(handle, start, len(data), overlapped + 32, overlapped):
            raise ctypes.WinError(ctypes.get_last_error())
        return int(request[4])

    def kernel_file_access() -> Callable[..., Any]:
        from numba import types

        pointer = types.voidptr
        signature = types.intc(types.intp, pointer, types.uint32, pointer, pointer)
        read_file = types.ExternalFunction("ReadFile", signature)
        write_file = types.ExternalFunction("WriteFile", signature)

        def access(handle: int, data: Any, offset: int, write: bool, request: Any) -> bool:
            request[:] = 0
            request[2] = offset
            call = handle, data.ctypes.data, len(data), request[4:].ctypes.data, request.ctypes.data
            succeeded = write_file(*call) if write else read_file(*call)
            return succeeded != 0 and request[4] == len(data)

        return access

    def peak_resident_bytes() -> int:
        import psutil

        return psutil.Process().memory_info().peak_wset

    def free_address_space() -> int | None:
        return None

    def file_systems() -> dict[str, str]:
        return {}  # none is in RAM, and asking would wake every network drive

else:
    import resource

    _write_some = os.pwrite

    def handle_of(descriptor: int) -> int:
        """What the system's own calls know an open file by."""
        return descriptor

    def kernel_file_access() -> Callable[..., Any]:
        """A part of a kernel, which reads or writes `data` at `offset`, and says if all went."""
        from numba import types

        signature = types.intp(types.intc, types.voidptr, types.intp, types.int64)
        pread, pwrite = (types.ExternalFunction(name, signature) for name in ("pread", "pwrite"))

        def access(handle: int, data: Any, offset: int, write: bool, request: Any) -> bool:
            call = handle, data.ctypes.data, len(data), offset
            return (pwrite(*call) if write else pread(*call)) == len(data)

        return access

    def peak_resident_bytes() -> int:
        # On Linux, getrusage also counts what the parent held when it started this process.
        with suppress(OSError, IndexError):
            return 1024 * int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0])
        unit = 1 if sys.platform == "darwin" else 1024
        return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def free_address_space() -> int | None:
        """What `ulimit -v` and `ulimit -d` leave, if set. They count untouched pages too."""
        spaces, data = (
            resource.getrlimit(it)[0] for it in (resource.RLIMIT_AS, resource.RLIMIT_DATA)
        )
        if spaces == data == resource.RLIM_INFINITY:
            return None
        import psutil

        used = psutil.Process().memory_info()
        taken = (spaces, used.vms), (data, getattr(used, "data", 0))
        return min(limit - size for limit, size in taken if limit != resource.RLIM_INFINITY)

    def file_systems() -> dict[str, str]:
        """The kind of each, by where it is mounted."""
        import psutil

        return {part.mountpoint: part.fstype for part in psutil.disk_partitions(all=True)}
