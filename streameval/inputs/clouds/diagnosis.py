"""What is doubtful about a cloud, whatever it scores."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streameval.datasets.eth3d import UNCUT_SCANS
from streameval.engine.storage.sources import are_finite
from streameval.inputs.clouds.placing import CloudSummary, Input, Placed


def input_warnings(
    given: Input, placed: Placed, summary: CloudSummary, finest: float
) -> Iterator[str]:
    """What can be said about one input, whatever the scores."""
    if not summary.points:
        where = " inside the crop" if summary.cropped else ""
        yield f"{given.name} has no points{where}, so every score is 0"
    folder = Path(given.name).parent.name
    if folder in UNCUT_SCANS:
        yield (
            f"{given.name} is from {folder}, which is not cut to what the images see; "
            "the benchmark scores against dslr_scan_eval or rig_scan_eval"
        )
    for source in placed.sources:
        points = source.read(0, min(source.count, 1000))
        sizes = np.abs(points[are_finite(points)]).max(axis=1)
        if points.dtype.kind == "f" and points.itemsize <= 4 and len(sizes):
            size = np.sort(sizes)[len(sizes) // 2]
            step = float(np.spacing(size)) * given.parts[0].metres[0]
            if step > finest / 4 > 0:
                yield (
                    f"{given.name} stores float{8 * points.itemsize} coordinates near {size:,.0f}, "
                    f"where they move in steps of {step:.2g} m: too coarse for a tolerance of "
                    f"{finest:g} m; export it with double coordinates or a local origin"
                )
                return
