from types import SimpleNamespace

import numpy as np
import pytest

from streameval import UsageError, evaluate_multiview
from streameval.engine.runtime import budget, limits
from streameval.engine.runtime.limits import MIB


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    def forget():
        limits._machine_memory.cache_clear(), limits._cpu_quotas.cache_clear()

    def write(own, files):
        forget()
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    monkeypatch.setattr(limits, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(limits, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(limits.os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(total=1 << 36))
    yield write
    forget()


@pytest.mark.parametrize(
    ("text", "size"),
    [("512MiB", 512 * MIB), ("2 GB", 2 * 10**9), ("1.5g", 1536 * MIB), ("700M", 700 * MIB), (9, 9)],
)
def test_sizes(text, size):
    assert limits.parse_size(text) == size


def test_without_limits(cgroup):
    cgroup("0::/a\n", {"a/memory.max": "max\n", "a/cpu.max": "max 100000\n"})
    assert (limits.memory_budget(None), limits.thread_count(None)) == (2048 * MIB, 16)


def test_an_ancestors_cgroup_counts(cgroup):
    cgroup("0::/a/b\n", {"a/memory.max": f"{1024 * MIB}\n", "a/b/cpu.max": "250000 100000\n"})
    assert (limits.memory_budget(None), limits.thread_count(None)) == (768 * MIB, 3)


def test_the_throttling_limit_counts(cgroup):
    cgroup("0::/a\n", {"a/memory.max": "max\n", "a/memory.high": f"{800 * MIB}\n"})
    assert limits.memory_budget(None) == 600 * MIB


def test_little_address_space_means_fewer_threads_or_a_refusal(monkeypatch):
    monkeypatch.setattr(budget, "free_address_space", lambda: 1024 * MIB)
    plan = budget.make_plan("8GiB", 64, None)
    assert plan.threads == 2 and plan.arena_bytes < 400 * MIB
    monkeypatch.setattr(budget, "free_address_space", lambda: 100 * MIB)
    with pytest.raises(UsageError, match="ulimit -v"):
        budget.make_plan("8GiB", 64, None)


def test_the_older_cgroup_hierarchy(cgroup):
    files = {
        "cpu,cpuacct/a/cpu.cfs_quota_us": "200000",
        "cpu,cpuacct/a/cpu.cfs_period_us": "100000",
    }
    cgroup(
        "3:memory:/a\n2:cpu,cpuacct:/a\n",
        files | {"memory/a/memory.limit_in_bytes": f"{800 * MIB}"},
    )
    assert (limits.memory_budget(None), limits.thread_count(None)) == (600 * MIB, 2)


def test_slurm(cgroup, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "500")
    assert (limits.memory_budget(None), limits.thread_count(None)) == (1500 * MIB, 4)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    assert limits.memory_budget(None) == 750 * MIB


def test_scratch_is_not_in_ram(tmp_path, monkeypatch):
    mounts = [SimpleNamespace(mountpoint="/", fstype="ext4")]
    monkeypatch.setattr(limits.psutil, "disk_partitions", lambda all: mounts)
    monkeypatch.setattr(limits.tempfile, "tempdir", str(tmp_path))
    assert limits.default_scratch() == str(tmp_path.resolve())
    mounts.append(SimpleNamespace(mountpoint=str(tmp_path.resolve()), fstype="tmpfs"))
    assert limits.default_scratch().endswith("/var/tmp")


@pytest.mark.parametrize("memory, threads", [(320, 1), (391, 1), (392, 2), (512, 5), (2048, 16)])
def test_threads_and_arena_share_the_budget(memory, threads):
    plan = budget.make_plan(memory * MIB, 16, None)
    heaps = threads + (threads > 1)
    used = budget.RUNTIME_BYTES + heaps * budget.THREAD_BYTES + plan.arena_bytes
    assert plan.threads == threads and 0.95 * memory * MIB < used <= memory * MIB


def test_more_points_than_a_budget_can_sample_are_refused_unread():
    scan = [(np.ones((20, 3)), np.eye(4))]
    endless = np.broadcast_to(np.float32(1), (3 * 600 * MIB - 20, 3))
    with pytest.raises(UsageError, match="for 1,887,436,800 points; the minimum is 600 MiB"):
        evaluate_multiview(endless, scan, memory="512MiB")


def test_the_sample_of_a_billion_points_comes_out_of_the_arena():
    small, large = (budget.make_plan("1GiB", 2, None, points=count) for count in (10**8, 10**9))
    assert small == budget.make_plan("1GiB", 2, None)
    assert small.arena_bytes - large.arena_bytes == 45 * MIB
