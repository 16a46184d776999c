"""Jobs on Dask: a running scheduler, or workers started through a queue.

Each job is handed to one worker by name, and forgotten by Dask once its result is here. Left to
itself, Dask computes again what a lost worker held, and blames the loss on all that it had queued.
"""

import logging
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from streameval.batch.jobs import Backlog, Job, kept_truth, run_job
from streameval.batch.queues import SAFE_SHARE, queued_workers
from streameval.batch.schema import Cluster
from streameval.engine.runtime.limits import memory_budget, parse_size
from streameval.errors import InputError, blaming, needing
from streameval.report.result_files import JobFile
from streameval.version import __version__

with needing("cluster"):
    import distributed

_TRIES = 3  # on workers that had done nothing else
_WAKING_SECONDS = 0.5
_FETCHING_SECONDS = 15
_KEEPING_SECONDS = 5  # for a prepared truth whose next job does not come
_MOST_STAND_INS = 1000
_NOWHERE = {"streameval-backlog": 1}  # a resource that no worker has
_CHATTY_LOGGERS = "distributed", "distributed.client", "tornado", "asyncio"
_one_at_a_time = threading.Lock()
_countdowns: list[threading.Timer] = []


def run_on_cluster(jobs: list[Job], cluster: Cluster, scratch: str | None) -> Iterator[JobFile]:
    memory = None if cluster.memory is None else parse_size(cluster.memory)
    place = cluster.address or cluster.kind
    with _quietly(), ExitStack() as stack:
        queue = None if cluster.address else stack.enter_context(queued_workers(cluster))
        with blaming(place, "cannot start", RuntimeError, ValueError):
            target = queue.scheduler if queue else cluster.address
            client: Any = stack.enter_context(distributed.Client(target, set_as_default=False))
        dispatch = _Dispatch(client, jobs, (__version__, memory, cluster.threads, scratch))
        while dispatch.waiting or dispatch.running:
            with _needing_scheduler(client, place):
                workers = client.sync(client.scheduler.identity)["workers"]
                finished = list(dispatch.collect(workers))
                dispatch.hand_out([a for a in workers if workers[a]["status"] == "running"])
            yield from finished
            if queue:
                names = {address: worker["name"] for address, worker in workers.items()}
                busy = [names[address] for address in dispatch.running]
                queue.tend(names.values(), busy, len(dispatch.waiting))
            dispatch.wait()
        if not queue:  # then the workers outlive the run
            dispatch.release_truths(workers)


class _Dispatch:
    """Which job is on which worker. Workers are known by address, which a restart changes."""

    def __init__(self, client: Any, jobs: list[Job], arguments: tuple[Any, ...]) -> None:
        self.waiting = Backlog(sorted(jobs, key=lambda job: -job.input_bytes))
        self.running: dict[str, tuple[Job, Any]] = {}
        self._client, self._arguments = client, arguments
        self._veterans = set[str]()  # workers that have finished a job
        self._deaths = Counter[tuple[str, str, str]]()
        self._news = threading.Event()
        self._stand_ins: list[Any] = []

    def hand_out(self, workers: Collection[str]) -> None:
        for address in workers:
            if address not in self.running and (job := self.waiting.take(address)):
                future = self._client.submit(
                    _run, job, *self._arguments, workers=[address], pure=False
                )
                future.add_done_callback(lambda _: self._news.set())
                self.running[address] = job, future
        self._show_backlog()

    def _show_backlog(self) -> None:
        """An adaptive scheduler counts its tasks, so each waiting job has one that cannot run.

        They bear the real tasks' name, by which Dask estimates how long they would take.
        """
        wanted = min(len(self.waiting), _MOST_STAND_INS)
        del self._stand_ins[wanted:]
        while len(self._stand_ins) < wanted:
            self._stand_ins.append(self._client.submit(_run, resources=_NOWHERE, pure=False))

    def wait(self) -> None:
        if self.waiting or self.running:
            self._news.wait(_WAKING_SECONDS)
            self._news.clear()

    def collect(self, workers: Collection[str]) -> Iterator[JobFile]:
        for address, (job, future) in list(self.running.items()):
            if address in workers and not future.done():
                continue
            file = self._fetched(job, future) if address in workers else None
            del self.running[address]
            future.release()
            if file:
                self._veterans.add(address)
                yield file
            elif self._may_try_again(job, address):
                self.waiting.put_back(job)
            else:
                cause = "it may need more memory or a longer walltime"
                yield job.failed(f"{_TRIES} workers ended while it was their only job; {cause}")

    def release_truths(self, workers: Collection[str]) -> None:
        releases = [
            self._client.submit(_release_if_idle, workers=[address], pure=False)
            for address in self._veterans.intersection(workers)
        ]
        with suppress(OSError, distributed.CancelledError):  # a busy worker does it later
            for release in releases:
                release.exception(_KEEPING_SECONDS)

    def _may_try_again(self, job: Job, lost_worker: str) -> bool:
        """A worker that had done other jobs may just have reached its walltime."""
        self._deaths[job.key] += lost_worker not in self._veterans
        return self._deaths[job.key] < _TRIES

    def _fetched(self, job: Job, future: Any) -> JobFile | None:
        """None if its worker is lost. Without a time limit, Dask would wait for it to return."""
        try:
            return self._client.sync(
                lambda: self._client.gather(future, asynchronous=True),
                callback_timeout=_FETCHING_SECONDS,
            )
        except (distributed.KilledWorker, distributed.CancelledError, OSError):
            return None
        except Exception as error:
            return job.failed(f"on the cluster: {type(error).__name__}: {error}")


@contextmanager
def _needing_scheduler(client: Any, place: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError):
            raise
        cause = "the scheduler was lost; finished jobs are saved, so run again to go on"
        raise InputError(place, cause) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Dask logs a traceback for each lost connection. What matters of those is raised here."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _CHATTY_LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


def _run(
    job: Job, version: str, memory: int | None, threads: int | None, scratch: str | None
) -> JobFile:
    if version != __version__:
        return job.failed(f"the worker has streameval {__version__}, not {version}")
    worker = distributed.get_worker()
    limit = min(filter(None, [worker.memory_manager.memory_limit, memory]), default=None)
    budget = memory_budget(None) if limit is None else int(SAFE_SHARE * limit)
    with _one_at_a_time:
        while _countdowns:
            _countdowns.pop().cancel()
        file = run_job(job, budget, threads or worker.state.nthreads, scratch)
        # The run may be killed, and then no word comes from it.
        _countdowns.append(countdown := threading.Timer(_KEEPING_SECONDS, _release_if_idle))
        countdown.daemon = True
        countdown.start()
    return file


def _release_if_idle() -> None:
    if _one_at_a_time.acquire(blocking=False):
        try:
            kept_truth.release()
        finally:
            _one_at_a_time.release()
