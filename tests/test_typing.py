import inspect
import re
from pathlib import Path

import pytest

import streameval

EXAMPLE = """
from pathlib import Path

import numpy as np

from streameval import evaluate_depth, evaluate_multiview, evaluate_pose

points = np.zeros((9, 3))
result = evaluate_multiview("a.ply", Path("b"), tolerances=[0.01], memory="1GiB", icp="rigid")
evaluate_multiview(points, [(points, np.eye(4))], transform=np.eye(4), crop=Path("crop.json"))
evaluate_depth(prediction=[points, points], truth="depth", frames="::3", threads=2)
f1: float = result.f1[0]
evaluate_multiview("a.ply", "b", tolerance=[0.01])  # wrong
evaluate_multiview("a.ply", "b", voxel_size="fine")  # wrong
evaluate_multiview("a.ply", "b", icp="affine")  # wrong
evaluate_pose(3, "b")  # wrong
name: str = result.f1[0]  # wrong
"""


def test_mypy_flags_just_the_wrong_calls(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    (example := tmp_path / "example.py").write_text(EXAMPLE)
    monkeypatch.chdir(Path(streameval.__file__).parents[1])
    report, _, _ = api.run([str(example), "--follow-imports=silent"])
    flagged = {int(line) for line in re.findall(r"example\.py:(\d+): error", report)}
    wrong = {n for n, line in enumerate(EXAMPLE.splitlines(), 1) if line.endswith("# wrong")}
    assert flagged == wrong, report
    assert 'did you mean "tolerances"' in report


def test_the_signature_has_inputs_then_every_option():
    names = list(inspect.signature(streameval.evaluate_multiview).parameters)
    assert names[:2] == ["reconstruction", "truth"]
    assert {"tolerances", "voxel_size", "memory", "accuracy_cloud"} < set(names)
