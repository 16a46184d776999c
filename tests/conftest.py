import os
import sysconfig
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from streameval.datasets.synthetic import FUSED_VERTEX, LAYOUTS, Site, write_cloud, write_scans
from streameval.engine.runtime import budget
from tests.support import writers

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
        monkeypatch.setattr(budget, "Plan", lambda *a, **k: replace(plan(*a, **k), **sizes))

    return apply
