import json
import os
import subprocess
import sysconfig
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from streameval.datasets.synthetic import FUSED_VERTEX, LAYOUTS, Site, write_cloud, write_scans
from streameval.engine.runtime import budget
from tests import writers

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("STREAMEVAL_EXAMPLES", 40)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def run(*words, **details):
    """One of the installed programs; `streameval` unless the first word names another."""
    words = list(map(str, words))
    program = [] if words[0].startswith("ETH3D") else ["streameval"]
    return subprocess.run(program + words, capture_output=True, encoding="utf-8", **details)


def run_json(*words, **details):
    done = run(*words, "--json", **details)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


def assert_refused(done, code, *words):
    """One clear line, and no score."""
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith("note:")]
    assert (done.returncode, done.stdout) == (code, ""), line
    assert line.startswith("error: ") and all(word in line for word in words), line


class Scene:
    """A generated office, as arrays and in ETH3D's layout."""

    def __init__(self, folder, density, seed=0):
        site = Site(LAYOUTS["office"], density, seed)
        self.scans = [(np.vstack(list(part), dtype="f4"), pose) for part, pose in site.scans()]
        self.points = np.vstack(list(site.reconstruction()), dtype="f4")
        self.folder, self.cloud = folder, folder / "fused.ply"
        self.project = write_scans(folder / "dslr_scan_eval", [([p], m) for p, m in self.scans])
        write_cloud(self.cloud, [self.points], FUSED_VERTEX)


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    """A million points."""
    return Scene(tmp_path_factory.mktemp("office"), 0.03)


@pytest.fixture(scope="session")
def room(tmp_path_factory):
    """The same place in 75,000 points."""
    return Scene(tmp_path_factory.mktemp("room"), 0.002)


@pytest.fixture(scope="session")
def large(tmp_path_factory, office):
    """Twelve million points, which the smallest budget cannot hold."""
    path = tmp_path_factory.mktemp("large") / "cloud.binary.ply"
    writers.write_any(path, office.points, repeats=43)
    return path


@pytest.fixture
def resize(monkeypatch):
    """Overrides parts of every plan, so that small inputs are cut up and spill."""
    plan = budget.Plan

    def apply(**sizes):
        monkeypatch.setattr(budget, "Plan", lambda *given: replace(plan(*given), **sizes))

    return apply
