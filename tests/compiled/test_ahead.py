"""Compiling in helper processes."""

import sys
from collections import deque

import psutil
import pytest
from numba import config

from streameval.compiled import ahead
from streameval.compiled.signatures import Signature
from streameval.engine.runtime.budget import WholeProcess, make_plan

pytestmark = pytest.mark.skipif(config.DISABLE_JIT, reason="nothing is compiled")
SMALL = Signature("streameval.engine.beams.index:_normalise", '["float32 1 C","float32 1 C"]')


def drained(waiting):
    before = psutil.Process().children()
    with ahead._helper(waiting) as thread:
        thread.join()
    assert psutil.Process().children() == before


def test_a_helper_fills_the_cache_and_imports_nothing_from_where_it_runs(tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    drained(deque([SMALL]))
    assert len(list(tmp_path.glob("cache/*/index._normalise-*.nbc"))) == 1


def test_a_helper_that_fails_leaves_the_rest_waiting():
    drained(waiting := deque([Signature("streameval:no_kernel", "[]"), SMALL]))
    assert list(waiting) == [SMALL]


def test_a_helper_that_cannot_start_stops_no_run(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    monkeypatch.setattr(Signature, "folder", lambda signature: asked.append(signature))
    ahead.compile_ahead.__wrapped__("multiview", 1)
    assert len(asked) > 20


def test_helpers_keep_to_the_threads_and_the_budget_of_a_command(monkeypatch):
    monkeypatch.setattr("streameval.engine.runtime.budget.resident_bytes", lambda: 0)
    monkeypatch.setattr("streameval.engine.runtime.budget.thread_count", lambda threads: threads)
    limits = [("400MiB", 8), ("512MiB", 8), ("4GiB", 1), ("4GiB", 2), ("4GiB", 64)]
    found = [make_plan(WholeProcess(size), threads, None).helpers for size, threads in limits]
    assert found == [0, 1, 0, 1, 3]
    assert make_plan("4GiB", 8, None).helpers == 0
