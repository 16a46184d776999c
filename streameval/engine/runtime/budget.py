"""The one place that turns a memory budget into sizes."""

import os
import sys
from dataclasses import dataclass, replace

from streameval.aliases import FilePath
from streameval.engine.runtime.limits import (
    MIB,
    format_size,
    memory_budget,
    resident_bytes,
    thread_count,
)
from streameval.errors import InputError, UsageError, blaming
from streameval.system import free_address_space

# Python, the libraries, and numba while it compiles, which can happen at any point of a first run.
RUNTIME_BYTES = 276 * MIB
# Measured under Wine, the compiler adds 135 MiB, with SciPy's BLAS, which it loads if it can.
_LATE_IMPORT_BYTES = (144 if sys.platform == "win32" else 48) * MIB
_HELPER_BYTES = _LATE_IMPORT_BYTES + 176 * MIB  # a process that takes over some of the compiling
_MOST_HELPERS = 3
WORKING_BYTES = 28 * MIB  # a thread's run, tile or slice of a scan, and its index
WINDOW_BYTES = 4 * MIB  # of a scratch file; a thread maps one for trees and one for their states
THREAD_BYTES = WORKING_BYTES + 2 * WINDOW_BYTES
OCCLUSION_BYTES = 16 * MIB  # more, to draw a mesh: a band's rays, and an image's silhouettes
LEAST_ARENA = 8 * MIB
# The sample that tiles are drawn from cannot spill. It is allowed for in coarse steps, so that like
# inputs get one size of arena, and may take up to a sixth of the budget.
_SAMPLE_POINTS, _SAMPLE_BYTES, _MOST_POINTS_PER_BYTE = 150_000_000, 8 * MIB, 3
_FOR_THREADS = 216 * MIB  # of a budget so small that a large input spills anyway
LEAST_MEMORY = RUNTIME_BYTES + THREAD_BYTES + LEAST_ARENA
# Reserved and never touched, which only `ulimit -v` minds: by libraries that load late, and for
# each thread's stack, heap and BLAS buffer.
_LATE_ADDRESSES, _THREAD_ADDRESSES = 384 * MIB, 108 * MIB
_LEAST_ADDRESSES = 192 * MIB  # for one thread that spills everything


@dataclass(frozen=True)
class WholeProcess:
    """A budget that also covers what the process holds already, as a command's does."""

    memory: int | str | None


@dataclass(frozen=True)
class Remainder:
    """A budget in bytes, of which the process had `taken` some, and a truth has `kept` some."""

    memory: int
    taken: int
    kept: int = 0


Memory = int | str | WholeProcess | Remainder | None


@dataclass(frozen=True)
class Plan:
    memory: int
    threads: int
    arena_bytes: int  # for points and other data that can spill
    scratch: str | None = None
    chunk_points: int = 1 << 16  # decoded at a time
    tile_points: int = 1 << 17  # searched at a time
    helpers: int = 0  # processes that may compile before the work begins

    @property
    def run_points(self) -> int:
        """Read and sorted at a time. Fewer would make threads queue for the interpreter."""
        return 4 * self.chunk_points

    @property
    def sample_step(self) -> int:
        """Tile borders are drawn from one point in this many."""
        return max(1, self.tile_points // 128)

    def require_room_for(self, points: int) -> None:
        require_memory(self.memory, points // _MOST_POINTS_PER_BYTE, f" for {points:,} points")

    def less(self, kept: int) -> "Plan":
        """For the work beside something that keeps part of the arena."""
        return replace(self, arena_bytes=max(self.arena_bytes - kept, 0))


def make_plan(
    memory: Memory,
    threads: int | None,
    scratch: FilePath | None,
    opening_bytes: int = 0,
    points: int = 0,
) -> Plan:
    """`opening_bytes` is what each thread needs for inputs that cannot be read in pieces.

    `points` is how many the inputs are known to have.
    """
    budget, taken = budget_and_taken(memory)
    runtime = max(RUNTIME_BYTES, taken + _LATE_IMPORT_BYTES)
    kept = memory.kept if isinstance(memory, Remainder) else 0
    free = budget - runtime - points // _SAMPLE_POINTS * _SAMPLE_BYTES
    per_thread = THREAD_BYTES + opening_bytes
    require_memory(budget, runtime + per_thread + max(kept, LEAST_ARENA))
    workers, arena = _divide(free, thread_count(threads), per_thread, kept)
    if (addresses := free_address_space()) is not None:
        _require_addresses(addresses, _LEAST_ADDRESSES + opening_bytes)
        per_thread += _THREAD_ADDRESSES
        free = max(addresses - _LATE_ADDRESSES, per_thread + LEAST_ARENA)
        workers, reservable = _divide(free, workers, per_thread)
        arena = min(arena, reservable)
    folder = None if scratch is None else _scratch_folder(scratch)
    plan = Plan(budget, workers, arena, folder, helpers=_helpers(memory, budget - runtime, workers))
    plan.require_room_for(points)
    return plan


def _helpers(memory: Memory, free: int, threads: int) -> int:
    """Only a command has any: in another program, `sys.executable` may be that program."""
    most = min(threads - 1, _MOST_HELPERS) if isinstance(memory, WholeProcess) else 0
    return min(free // _HELPER_BYTES, most)


def _divide(free: int, threads: int, per_thread: int, kept: int = 0) -> tuple[int, int]:
    """How many of the threads fit, and the bytes that they leave for the arena."""
    room = min(max(free * 2 // 3, _FOR_THREADS), free - max(kept, LEAST_ARENA))
    # Beside a pool, the calling thread keeps a heap of its own.
    workers = max(1, min(threads, (room - THREAD_BYTES) // per_thread))
    free -= THREAD_BYTES * (workers > 1)
    # A sixteenth is left for what grows slowly with the input: lists of tiles, and the sample
    # of a small input or of one whose size is not known yet.
    return workers, max((free - workers * per_thread) * 15 // 16 - kept, 0)


def budget_and_taken(memory: Memory) -> tuple[int, int]:
    """In bytes: the budget, and how much of it the process has used already."""
    if isinstance(memory, Remainder):
        return memory.memory, memory.taken
    if isinstance(memory, WholeProcess):
        return memory_budget(memory.memory), resident_bytes()
    return memory_budget(memory), 0


def require_memory(budget: int, least: int, purpose: str = "") -> None:
    if budget < least:
        raise UsageError(
            f"a memory budget of {format_size(budget)} is too small{purpose}; "
            f"the minimum is {-(-least // MIB)} MiB"
        )


def _require_addresses(free: int, least: int) -> None:
    if free < least:
        lacking = -((free - least) // MIB)
        raise UsageError(f"the limit set by `ulimit -v` or `ulimit -d` is {lacking} MiB too low")


def _scratch_folder(scratch: FilePath) -> str:
    with blaming(scratch):
        os.makedirs(scratch, exist_ok=True)
    if not os.access(scratch, os.W_OK):
        raise InputError(scratch, "the scratch folder is not writable")
    return os.fspath(scratch)
