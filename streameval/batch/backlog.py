"""Which job runs where, so that a truth is prepared as seldom as can be."""

import re
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace

from streameval.batch.jobs import Job
from streameval.errors import UsageError


class Backlog:
    """The jobs that wait, in groups that can share a prepared truth. Any thread may take one.

    A worker stays with its group, then begins the next that none has begun, and in the end
    helps with the longest.
    """

    def __init__(self, jobs: list[Job]) -> None:
        groups = _grouped(jobs, lambda job: job.truth_form or job.key)
        self._unbegun = deque(map(deque, groups))
        self._begun: dict[Hashable, deque[Job]] = {}  # by worker
        self._count, self._lock = len(jobs), threading.Lock()

    def __len__(self) -> int:
        return self._count

    def take(self, worker: Hashable) -> Job | None:
        with self._lock:
            if not self._count:
                return None
            group = self._begun[worker] = self._begun.get(worker) or self._another_group()
            self._count -= 1
            return replace(group.popleft(), has_followers=bool(group))

    def put_back(self, job: Job) -> None:
        with self._lock:
            self._unbegun.appendleft(deque([job]))
            self._count += 1

    def clear(self) -> None:
        with self._lock:
            self._count = 0

    def _another_group(self) -> deque[Job]:
        return self._unbegun.popleft() if self._unbegun else max(self._begun.values(), key=len)


def shard_of(jobs: list[Job], shard: str) -> list[Job]:
    """Whole scenes, dealt in the config's order, so that every machine cuts the same parts.

    With more shards than scenes, several share one scene, so that none need be idle.
    """
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard).strip())
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"shard = {shard!r}: expected I/N, with I from 1 to N")
    scenes, shards = _grouped(jobs, lambda job: (job.benchmark, job.scene)), int(match[2])
    if not scenes:
        return []
    turn, first = divmod(int(match[1]) - 1, len(scenes))
    sharing = len(range(first, shards, len(scenes)))
    return [job for scene in scenes[first::shards] for job in scene[turn::sharing]]


def _grouped(jobs: Iterable[Job], key: Callable[[Job], Hashable]) -> list[list[Job]]:
    groups: dict[Hashable, list[Job]] = {}
    for job in jobs:
        groups.setdefault(key(job), []).append(job)
    return list(groups.values())
