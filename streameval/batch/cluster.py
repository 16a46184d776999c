"""Jobs on Dask: a running scheduler, or workers started through SLURM, PBS or SGE."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from streameval.batch.config import Cluster
from streameval.batch.jobs import Job, run_job
from streameval.engine.budget import LEAST_MEMORY, require_memory
from streameval.engine.limits import DEFAULT_MEMORY, MIB, memory_budget, parse_size
from streameval.errors import InputError, blaming, needing
from streameval.report.result_files import JobFile
from streameval.version import __version__

with needing("cluster"):
    import dask_jobqueue
    import distributed

_SAFE_SHARE = 0.7  # of a worker's limit: Dask pauses a worker at 80 % and kills it at 95 %
_UNEXPOSED = "127.0.0.1:0"  # for Dask's status pages, which have no TLS
_one_at_a_time = threading.Lock()


def run_on_cluster(jobs: list[Job], cluster: Cluster, scratch: str | None) -> Iterator[JobFile]:
    memory = None if cluster.memory is None else parse_size(cluster.memory)
    with ExitStack() as stack:
        with blaming(cluster.address or cluster.kind, "cannot start", RuntimeError, ValueError):
            target = cluster.address or stack.enter_context(_queued_workers(cluster, len(jobs)))
            client: Any = stack.enter_context(distributed.Client(target, set_as_default=False))
        arguments = __version__, memory, cluster.threads, scratch
        largest_first = sorted(jobs, key=lambda job: -job.input_bytes)
        futures = {client.submit(_run, job, *arguments, pure=False): job for job in largest_first}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                yield future.result()
            except distributed.KilledWorker:
                yield futures[future].failed("every worker that tried it died")
            except Exception as error:
                yield futures[future].failed(f"on the cluster: {type(error).__name__}: {error}")


def _run(
    job: Job, version: str, memory: int | None, threads: int | None, scratch: str | None
) -> JobFile:
    if version != __version__:
        return job.failed(f"the worker has streameval {__version__}, not {version}")
    worker = distributed.get_worker()
    limit = min(filter(None, [worker.memory_manager.memory_limit, memory]), default=None)
    budget = memory_budget(None) if limit is None else int(_SAFE_SHARE * limit)
    with _one_at_a_time:
        return run_job(job, budget, threads or worker.state.nthreads, scratch)


def queue_cluster(cluster: Cluster, folder: Path) -> Any:
    """A scheduler that speaks TLS on the chosen interface, with no workers yet.

    `folder` holds the keys and the workers' logs, and every node must see it.
    """
    if shlex.quote(str(folder)) != str(folder):  # dask-jobqueue does not quote it
        raise InputError(
            folder, "cannot be named in a job script; set XDG_CACHE_HOME to a plain path"
        )
    memory, cores = parse_size(cluster.memory or DEFAULT_MEMORY), cluster.threads or 1
    require_memory(memory, int(LEAST_MEMORY / _SAFE_SHARE), " for a worker")
    specific: dict[str, dict[str, Any]] = {
        "slurm": {"account": cluster.account, "job_mem": f"{memory // MIB}M"},
        "pbs": {"account": cluster.account},
        "sge": {
            "project": cluster.account,
            "resource_spec": f"m_mem_free={memory // MIB // cores}M",
        },
    }
    assert cluster.kind is not None
    return getattr(dask_jobqueue, f"{cluster.kind.upper()}Cluster")(
        cores=cores,
        processes=1,
        memory=f"{memory}B",
        queue=cluster.queue,
        walltime=cluster.walltime,
        job_name="streameval",
        job_extra_directives=cluster.directives,
        job_script_prologue=cluster.prologue,
        python=shlex.quote(sys.executable),
        interface=cluster.interface,
        security=True,
        shared_temp_directory=str(folder),
        log_directory=str(folder),
        scheduler_options={"dashboard": False, "dashboard_address": _UNEXPOSED},
        worker_extra_args=["--nthreads", "1", "--no-dashboard", "--dashboard-address", _UNEXPOSED],
        **specific[cluster.kind],
    )


@contextmanager
def _queued_workers(cluster: Cluster, jobs: int) -> Iterator[Any]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "streameval")
    cache.mkdir(parents=True, exist_ok=True)
    folder, workers = Path(tempfile.mkdtemp(dir=cache)), min(cluster.workers, jobs)
    with queue_cluster(cluster, folder) as started:
        if shutil.which(command := shlex.split(started.job_cls.submit_command)[0]) is None:
            raise InputError(cluster.kind, f"cannot start: {command} is not on PATH")
        logging.getLogger("streameval").info(
            f"waiting for {workers} workers; their logs go to {folder}"
        )
        started.scale(workers)
        started.sync(lambda: started)  # so that a refused submission is raised here
        started.adapt(minimum=1, maximum=workers, target_duration="1ms")  # replaces lost workers
        yield started
    shutil.rmtree(folder, ignore_errors=True)
