"""What this machine, its cgroup and SLURM allow: memory, threads and a disk for scratch files."""

import math
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from streameval.errors import UsageError
from streameval.system import file_systems, free_address_space

MIB = 1 << 20
DEFAULT_MEMORY = 2048 * MIB
CGROUP_ROOT, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_MEMORY_FILES = "max", "high", "limit_in_bytes"  # past `high`, a process is slowed to a crawl


def parse_size(size: int | str) -> int:
    """Bytes from a number or from text. `MB` is decimal; `MiB` and SLURM's `M` are binary."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?b|i)?|b?)", str(size).strip().lower())
    if match is None:
        raise UsageError(f"memory = {size!r}: expected a size such as 512MiB or 4GB")
    base = 1000 if match[3] == "b" else 1024
    return int(float(match[1]) * base ** " kmgt".index(match[2] or " "))


def format_size(size: float) -> str:
    return f"{size / MIB:,.0f} MiB"


def memory_budget(memory: int | str | None) -> int:
    if memory is not None:
        return parse_size(memory)
    limits = [_machine_memory()]
    if (addresses := free_address_space()) is not None:
        limits.append(resident_bytes() + addresses)
    if per_node := _slurm("MEM_PER_NODE"):
        limits.append(per_node * MIB)
    elif per_cpu := _slurm("MEM_PER_CPU"):
        limits.append(per_cpu * (_slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE") or 1) * MIB)
    return min(DEFAULT_MEMORY, min(limits) * 3 // 4)


def thread_count(threads: int | None) -> int:
    if threads is not None:
        if not isinstance(threads, int) or threads < 1:
            raise UsageError(f"threads = {threads!r}: expected a whole number, at least 1")
        return threads
    affinity = getattr(os, "sched_getaffinity", None)
    limits = [len(affinity(0)) if affinity else os.cpu_count(), _slurm("CPUS_PER_TASK")]
    limits += _cpu_quotas()
    return min((limit for limit in limits if limit), default=1)


@cache  # reading the files takes a small call a fifth of its time
def _machine_memory() -> int:
    limits = [int(words[0]) for words in _cgroup_values("memory", *_MEMORY_FILES)]
    return min([psutil.virtual_memory().total, *limits])


@cache
def _cpu_quotas() -> tuple[int, ...]:
    quotas = list(_cgroup_values("cpu", "max"))
    for folder in _cgroup_folders("cpu"):
        quota, period = (_words(folder / f"cpu.cfs_{name}_us") for name in ("quota", "period"))
        if quota and period:
            quotas.append([quota[0], period[0]])
    return tuple(math.ceil(int(quota) / int(period)) for quota, period in quotas)


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def default_scratch() -> str:
    """The first usual place for temporary files that is a disk: /tmp is often in RAM."""
    mounts = file_systems()
    for place in (tempfile.gettempdir(), "/var/tmp", "~/.cache", "~", "."):
        folder = Path(os.path.expanduser(place)).resolve()
        kinds = (mounts[str(up)] for up in (folder, *folder.parents) if str(up) in mounts)
        if next(kinds, "") not in ("tmpfs", "ramfs") and os.access(folder, os.W_OK):
            return str(folder)
    raise UsageError("found no writable disk for scratch files; name a folder with --scratch")


def _slurm(name: str) -> int | None:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else None


def _cgroup_values(controller: str, *names: str) -> Iterator[list[str]]:
    for folder in _cgroup_folders(controller):
        yield from filter(None, (_words(folder / f"{controller}.{name}") for name in names))


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroup and its ancestors, whose limits apply too, in either hierarchy."""
    with suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own = Path(path.lstrip("/"))
                yield from (CGROUP_ROOT / controllers / part for part in (own, *own.parents))


def _words(path: Path) -> list[str]:
    """What a cgroup file says, or nothing if it is absent or sets no limit."""
    with suppress(OSError):
        words = path.read_text().split()
        return words if words and words[0].isdecimal() else []
    return []
