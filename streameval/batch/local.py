"""Jobs on this machine, in long-lived worker processes that share one budget."""

import os
import re
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from typing import Any

from loky import BrokenProcessPool, ProcessPoolExecutor

from streameval.batch.jobs import Job, run_job
from streameval.engine.budget import LEAST_MEMORY, Memory, budget_and_taken, require_memory
from streameval.engine.limits import MIB, thread_count
from streameval.protocols.registry import PROTOCOLS
from streameval.report.result_files import JobFile

_DRIVER_BYTES = 48 * MIB  # what this process may still gain, and loky's helper processes
_LARGE_INPUT = 64 * MIB  # from here on, one job can keep all threads busy
# For the protocols that hold their inputs whole.
_PLAIN_WORKER_BYTES, _BYTES_PER_INPUT_BYTE = 96 * MIB, 10


def run_locally(
    jobs: list[Job], memory: Memory, threads: int | None, scratch: str | None
) -> Iterator[JobFile]:
    """Small jobs side by side, then each large one with all the memory and threads."""
    budget, taken = budget_and_taken(memory)
    overhead = _DRIVER_BYTES + taken
    require_memory(budget, overhead + max(map(_least_memory, jobs)), " for this batch")
    room, threads = budget - overhead, thread_count(threads)
    small = [job for job in jobs if job.input_bytes < _LARGE_INPUT]
    large = [job for job in jobs if job.input_bytes >= _LARGE_INPUT]
    count = max(1, min(threads, len(small), room // max(map(_least_memory, small), default=1)))
    with ExitStack() as stack:
        workers = [stack.enter_context(_Worker()) for _ in range(count)]
        yield from _share(workers, small, room // count, threads // count, scratch)
        for spare in workers[1:]:
            spare.stop()
        yield from _share(workers[:1], large, room, threads, scratch)


def _least_memory(job: Job) -> int:
    if PROTOCOLS[job.protocol].streams:
        return LEAST_MEMORY
    return _PLAIN_WORKER_BYTES + _BYTES_PER_INPUT_BYTE * job.input_bytes


def _share(workers: list["_Worker"], jobs: list[Job], *limits: Any) -> Iterator[JobFile]:
    waiting, idle = deque(jobs), list(workers)
    running: dict[Future[JobFile], tuple[_Worker, Job]] = {}
    finished: list[JobFile] = []
    while waiting or running:
        while waiting and idle:
            worker, job = idle.pop(), waiting.popleft()
            running[worker.submit(job, *limits)] = worker, job
        yield from finished  # only now, so that workers do not wait while results are saved
        finished = []
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            worker, job = running.pop(future)
            idle.append(worker)
            try:
                finished.append(future.result())
            except BrokenProcessPool as error:
                worker.stop()
                how = re.search(r"SIG\w+", str(error).rpartition("exit codes")[2])
                by = f" by {how[0]}" if how else ""
                finished.append(job.failed(f"its process was killed{by}"))
    yield from finished


class _Worker:
    """One process, started on demand. A pool of its own, so that its death fails one job only."""

    _pool: Any = None

    def submit(self, *arguments: Any) -> "Future[JobFile]":
        try:
            self._pool = self._pool or ProcessPoolExecutor(
                1, initializer=_serve, initargs=(os.getpid(),), env={"OPENBLAS_NUM_THREADS": "1"}
            )
            return self._pool.submit(run_job, *arguments)
        except BrokenProcessPool:  # it died while idle
            self.stop()
            return self.submit(*arguments)

    def stop(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def __enter__(self) -> "_Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _serve(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end with it, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
