"""Jobs on this machine, in long-lived worker processes that share one budget."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from streameval.batch.backlog import Backlog
from streameval.batch.jobs import Job
from streameval.batch.worker import Worker
from streameval.engine.runtime.budget import LEAST_MEMORY, Memory, budget_and_taken, require_memory
from streameval.engine.runtime.limits import MIB, thread_count
from streameval.protocols.registry import protocol_named
from streameval.report.result_files import JobFile

_DRIVER_BYTES = 48 * MIB  # what this process may still gain
_WAKING_SECONDS = 0.2  # on Windows, Ctrl-C does not end a wait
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
        workers = [stack.enter_context(closing(Worker())) for _ in range(count)]
        yield from _share(workers, small, room // count, threads // count, scratch)
        for spare in workers[1:]:
            spare.close()
        yield from _share(workers[:1], large, room, threads, scratch)


def _least_memory(job: Job) -> int:
    if protocol_named(job.protocol).streams:
        return LEAST_MEMORY
    return _PLAIN_WORKER_BYTES + _BYTES_PER_INPUT_BYTE * job.input_bytes


def _share(workers: list[Worker], jobs: list[Job], *limits: Any) -> Iterator[JobFile]:
    """A thread waits on each worker, which so goes on while its last result is saved."""
    waiting, finished = Backlog(jobs), SimpleQueue[JobFile | Exception]()

    def serve(worker: Worker) -> None:
        try:
            while job := waiting.take(worker):
                finished.put(worker.run(job, *limits))
        except Exception as error:
            finished.put(error)

    try:
        for worker in workers:
            Thread(target=serve, args=[worker], daemon=True).start()
        for _ in jobs:
            yield _awaited(finished)
    finally:
        waiting.clear()


def _awaited(finished: SimpleQueue[JobFile | Exception]) -> JobFile:
    while True:
        with suppress(Empty):
            outcome = finished.get(timeout=_WAKING_SECONDS)
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
