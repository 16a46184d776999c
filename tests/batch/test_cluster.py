"""Real Dask workers on this machine, behind a stand-in for SLURM's commands."""

import logging
import os
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from streameval import InputError, __version__, run_batch
from streameval.batch.config import Config
from streameval.batch.jobs import Backlog, plan_jobs
from streameval.batch.schema import Cluster
from tests.support.commands import running, wait_until
from tests.support.sweeps import assert_same, single, write_sweep

pytest.importorskip("dask_jobqueue")
pytestmark = pytest.mark.skipif(os.name == "nt", reason="queues are POSIX's")

from streameval.batch import cluster, queues  # noqa: E402

SCENES = list("abcd")
# A job's number is that of its process group. With `held`, it stays pending.
SBATCH = """\
import pathlib, re, subprocess, sys
script = pathlib.Path(sys.argv[1]).read_text()
if "refused" in script:
    sys.exit("sbatch: error: invalid partition")
log = re.search("#SBATCH -e (.*)", script)[1].replace("%J", "$$")
body = "sleep 300" if "held" in script else f"exec 2>{log}\\n{script}"
quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
number = subprocess.Popen(["bash", "-c", body], start_new_session=True, **quiet).pid
print(number, file=open("submitted", "a"))
print("Submitted batch job", number)
"""
COMMANDS = {
    "sbatch": f'exec "{sys.executable}" sbatch.py "$@"',
    "scancel": 'echo "$1" >> cancelled; kill -KILL -- "-$1"',
    "squeue": "for n in $(cat submitted); do ps -o stat= -p $n | grep -qv Z && echo $n; done; :",
}
# Loaded into each worker: notes every job's start and end, and may cut it short.
PRELOAD = """\
import os, signal, time
from streameval.batch import cluster

def dask_setup(_):
    run_job, done = cluster.run_job, []

    def noted(job, *limits):
        print(job.scene, file=open("started", "a"), flush=True)
        {mishap}
        done.append(job)
        return run_job(job, *limits)

    cluster.run_job = noted
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "sbatch.py").write_text(SBATCH)
    np.save(tmp_path / "map.npy", np.ones((4, 5)))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    # A run that waits for ever must fail the test, not hang the suite.
    handler = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the run did not end"))
    signal.alarm(240)
    yield tmp_path
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)
    for number in set(lines(tmp_path / "submitted")) - set(lines(tmp_path / "cancelled")):
        with suppress(ProcessLookupError):
            os.killpg(int(number), signal.SIGKILL)


def lines(path):
    return path.read_text().split() if path.exists() else []


def write_config(folder, table):
    (folder / "c.toml").write_text(
        f'protocol = "twoview"\nscenes = {SCENES}\ntruth = "map.npy"\n'
        f'[methods]\nours = "map.npy"\n[cluster]\n{table}'
    )
    return folder / "c.toml"


def queue_config(folder, more="", mishap="pass"):
    (folder / "preload.py").write_text(PRELOAD.format(mishap=mishap))
    export = r"export DASK_DISTRIBUTED__WORKER__PRELOAD=[\"preload.py\"]"
    more = more or f"prologue = ['{export}']"
    return write_config(folder, f'kind = "slurm"\ninterface = "lo"\nworkers = 1\n{more}')


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_batch_outlasts_the_walltime(folder, monkeypatch, ending):
    monkeypatch.setattr(cluster, "_TRIES", 1)  # so that any blame would show
    monkeypatch.setattr(queues, "_RESTART_SECONDS", 0.5)
    walltime = f"if len(done) == 2: os.killpg(0, signal.{ending}); time.sleep(60)"
    batch = run_batch(queue_config(folder, mishap=walltime))
    assert [job.status for job in batch.jobs] == ["scored"] * 4
    assert lines(folder / "started") == list("abccd")
    assert lines(folder / "cancelled") == lines(folder / "submitted")
    assert not any((folder / "streameval").iterdir())


def test_a_job_that_kills_every_worker_fails_alone(folder, monkeypatch):
    monkeypatch.setattr(cluster, "_TRIES", 2)
    batch = run_batch(queue_config(folder, mishap="if job.scene == 'a': os._exit(1)"))
    assert [job.status for job in batch.jobs] == ["failed", "scored", "scored", "scored"]
    assert "2 workers ended" in batch.failed[0].error and lines(folder / "started") == list("aabcd")


@pytest.mark.parametrize("ending", ["exit 1", "kill -KILL $$"])
def test_a_worker_that_dies_before_connecting_ends_the_run(folder, monkeypatch, ending):
    if "KILL" in ending:
        monkeypatch.setattr(queues, "_LISTING_SECONDS", 1)
    config = queue_config(folder, f'prologue = ["echo no such module >&2", "{ending}"]')
    with pytest.raises(InputError, match=r"before its worker connected.*\n  no such module"):
        run_batch(config)


def test_a_refused_submission_says_why(folder):
    with pytest.raises(InputError, match="refused a worker: sbatch: error: invalid partition"):
        run_batch(queue_config(folder, 'queue = "refused"'))


def test_a_pending_worker_is_waited_for(folder, monkeypatch):
    monkeypatch.setattr(queues, "_LISTING_SECONDS", 1)
    listings, listing = [], queues.QueuedWorkers._listing

    def until_listed_twice(workers):
        if len(list(filter(None, listings))) == 2:
            raise KeyboardInterrupt
        listings.append(listing(workers))
        return listings[-1]

    monkeypatch.setattr(queues.QueuedWorkers, "_listing", until_listed_twice)
    with pytest.raises(KeyboardInterrupt):
        run_batch(queue_config(folder, 'queue = "held"'))
    assert lines(folder / "cancelled") == lines(folder / "submitted") == [*listings[-1]]


def test_ctrl_c_withdraws_the_workers(folder):
    with running(queue_config(folder, 'queue = "held"')) as process:
        wait_until(lambda: lines(folder / "submitted"))
        process.send_signal(signal.SIGINT)
        said = process.communicate(timeout=120)[1].splitlines()
    assert (process.returncode, said[1:]) == (130, ["error: interrupted"])
    assert lines(folder / "cancelled") == lines(folder / "submitted")


@contextmanager
def own_scheduler(folder, workers, mishap):
    """Yields a config for it, and its process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "preload.py").write_text(PRELOAD.format(mishap=mishap))
    address = f"tcp://127.0.0.1:{port}"
    local = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    worker = f"worker {address} --no-nanny --nthreads 2 --memory-limit 1GiB --preload preload.py"
    processes = [
        subprocess.Popen(f"dask {command} {local}".split(), stderr=subprocess.DEVNULL)
        for command in [f"scheduler --port {port}", *[worker] * workers]
    ]
    try:
        yield write_config(folder, f'address = "{address}"'), processes[0]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_job_moves_on_from_a_worker_that_is_killed(folder):
    once = "if job.scene == 'b' and not os.path.exists('x'): os.mkdir('x'); os._exit(1)"
    limits = "print(*limits[:2], file=open('limits', 'w'), flush=True)"
    with own_scheduler(folder, 2, f"{once}\n        {limits}") as (config, _):
        assert not run_batch(config).failed
    assert Counter(lines(folder / "started")) == Counter("abbcd")
    assert lines(folder / "limits") == [str(int(0.7 * 2**30)), "2"]


def test_a_worker_keeps_a_truth_for_its_scene_and_no_longer(folder):
    note = "print(id(cluster.kept_truth._truth), file=open('kept', 'a'), flush=True)"
    with own_scheduler(folder, 1, note) as (config, _):
        table = config.read_text().partition("[cluster]")[2]
        batch = run_batch(write_sweep(folder, more=f"[cluster]{table}"))
    assert not batch.failed
    kept = lines(folder / "kept")
    assert kept[0] == kept[4] != kept[1] == kept[2] == kept[3]
    assert_same(batch.result("c", "y"), single(folder, "c", "y"))


def test_a_worker_frees_a_truth_whose_next_job_never_comes(folder, monkeypatch):
    worker = SimpleNamespace(memory_manager=SimpleNamespace(memory_limit=1 << 33))
    monkeypatch.setattr(cluster.distributed, "get_worker", lambda: worker)
    monkeypatch.setattr(cluster, "_KEEPING_SECONDS", 0.5)
    monkeypatch.setattr(logging.getLogger("streameval"), "disabled", False)  # jobs turn it off
    job = Backlog(plan_jobs(Config.read(write_sweep(folder)))).take("worker")
    assert cluster._run(job, __version__, None, 1, None).error is None
    assert cluster.kept_truth._truth
    wait_until(lambda: not cluster.kept_truth._truth, 20)


def test_an_adaptive_scheduler_asks_for_workers_while_jobs_wait(folder):
    jobs = 10 * plan_jobs(Config.read(write_config(folder, 'address = "tcp://127.0.0.1:1"')))
    local = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with cluster.distributed.LocalCluster(**local) as own, own.get_client() as client:
        dispatch = cluster._Dispatch(client, jobs, ())
        dispatch.hand_out([])
        wait_until(lambda: len(own.scheduler.unrunnable) == 40, 20)
        assert own.scheduler.adaptive_target() > 1
        while dispatch.waiting:
            dispatch.waiting.take("worker")
        dispatch.hand_out([])
        wait_until(lambda: not own.scheduler.tasks, 20)


def test_a_lost_scheduler_is_one_message(folder, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "8s")
    stall = "if done: time.sleep(300)"
    with own_scheduler(folder, 1, stall) as (config, scheduler):
        wait_until(
            lambda: any(
                c.status == "ESTABLISHED" for c in psutil.Process(scheduler.pid).net_connections()
            )
        )
        with running(config) as process:
            wait_until(lambda: len(lines(folder / "started")) == 2)
            scheduler.kill()
            message = process.communicate(timeout=120)[1]
    assert process.returncode == 1 and "the scheduler was lost" in message, message
    assert message.count("\n") == 1, message
    assert (folder / "results/ours/a.json").exists()


@pytest.mark.parametrize(
    ("kind", "memory"), [("slurm", "--mem=2048M"), ("pbs", "mem=2"), ("sge", "l mem_free=1024M")]
)
def test_job_scripts_use_tls_and_expose_nothing(tmp_path, kind, memory):
    settings = Cluster(kind=kind, threads=2, memory="2GiB", interface="lo")
    with queues.queue_cluster(settings, tmp_path) as scheduler:
        script = scheduler.job_script()
        listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    parts = memory, "tls://127.0.0.1", "--tls-key", "--nthreads 1", sys.executable
    assert all(part in script for part in parts)
    assert set(listening) == {"127.0.0.1"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, ["-S /bin/bash", "-l mem_free=2048M"]),
        ({"threads": 4}, ["-S /bin/bash", "-l mem_free=512M", "-pe smp 4"]),
        (
            {"threads": 4, "directives": ["-pe omp 4", "-l h_vmem=2G", "-S /opt/bash"]},
            ["-pe omp 4", "-l h_vmem=2G", "-S /opt/bash"],
        ),
    ],
)
def test_grid_engine_is_asked_for_a_shell_memory_and_slots(tmp_path, given, expected):
    with queues.queue_cluster(Cluster(kind="sge", interface="lo", **given), tmp_path) as scheduler:
        lines = [line[3:] for line in scheduler.job_script().splitlines() if line.startswith("#$")]
    assert lines[lines.index("-j y") + 1 :] == expected
