"""1,000 small jobs as a Python loop, as a batch, and as a batch that is done already."""

import shutil
import sys
from pathlib import Path

import streameval

mode, protocol = sys.argv[1:]
ending, truth = (
    (".ply", "scan_alignment.mlp") if protocol == "multiview" else (".txt", "groundtruth.txt")
)
paths = sorted(Path("estimates").glob(f"*{ending}"))
if mode == "loop":
    results = [getattr(streameval, f"evaluate_{protocol}")(path, truth) for path in paths]
    last = results[-1]
else:
    if mode == "run":
        shutil.rmtree("results", ignore_errors=True)
    batch = streameval.run_batch("batch.toml")
    assert len(batch.jobs) == len(paths) and not batch.failed
    last = batch.result("method", paths[-1].stem)
print("scores:", last.f1[1] if protocol == "multiview" else last.ate_rmse)
