"""Why a cloud's scores are probably not what its author expects."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.datasets.eth3d import UNCUT_SCANS
from streameval.engine.session import Session
from streameval.engine.sources import are_finite, finite_sample
from streameval.formats.units import METRES_PER
from streameval.geometry.transforms import lengths
from streameval.protocols.cloud_inputs import CloudSummary, Input, Placed
from streameval.results import harmonic_mean

_SAMPLE_POINTS, _PROBES = 150_000, 1000
_NEAR = 0.015  # of the truth's size
_UNIT_NAMES = {"mm": "millimetres", "cm": "centimetres", "in": "inches", "ft": "feet"}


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


def low_score_warnings(
    session: Session, reconstruction: Placed, truth: Placed, has_stations: bool
) -> Iterator[str]:
    """Nothing if the clouds do lie on one another: then the reconstruction is merely poor."""
    samples = [
        finite_sample(session, p.in_world(float), _SAMPLE_POINTS) for p in (reconstruction, truth)
    ]
    if all(map(len, samples)):
        ours, theirs = map(_Sample, samples)
        if cause := _likely_cause(session, ours, theirs, truth, has_stations):
            extents = f"reconstruction {ours.extent()}, truth {theirs.extent()}"
            yield f"the scores are near zero, probably because {cause} (extents in m: {extents})"


def _likely_cause(
    session: Session, ours: "_Sample", theirs: "_Sample", truth: Placed, has_stations: bool
) -> str | None:
    shares = _overlap(ours, theirs)
    convincing = max(0.3, 2 * harmonic_mean(*shares))
    for unit, word in _UNIT_NAMES.items() if convincing < 1 else ():
        for role, scale in ("reconstruction", METRES_PER[unit]), ("truth", 1 / METRES_PER[unit]):
            if harmonic_mean(*_overlap(ours, theirs, scale)) > convincing:
                return f"the {role} is in {word}; try --{role}-units {unit}"
    if max(shares) > 0.6:
        return None
    unposed = [np.array_equal(pose, np.eye(4)) for pose in truth.world_from_sources]
    if not all(unposed):
        stored = _Sample(finite_sample(session, truth.sources, _SAMPLE_POINTS))
        if harmonic_mean(*_overlap(ours, stored)) > convincing:
            return (
                "the reconstruction matches the scans before their poses are applied; if the "
                "scans are in the world frame already, give their stations in a scan list"
            )
    cause = "the clouds are in different frames or scales; try --cameras or --transform"
    small, large = sorted([ours.size, theirs.size])
    if 300 * small < large < 3000 * small:
        role = "reconstruction" if ours.size == large else "truth"
        return f"{cause}, and --{role}-units mm if the {role} is in millimetres"
    if any(unposed):
        fix = "fill in its matrix in the .mlp" if has_stations else "name the .mlp as the truth"
        return f"{cause}. Or a scan was given without its pose: {fix}"
    return cause


class _Sample:
    def __init__(self, points: Array) -> None:
        from pykdtree.kdtree import KDTree

        self._tree, self.probes = KDTree(points), points[:: len(points) // _PROBES + 1]
        self._corners = np.quantile(self.probes, [0.005, 0.995], axis=0)  # without strays
        self.size = float(lengths(self._corners[1] - self._corners[0]))

    def share_near(self, points: Array, distance: float) -> float:
        found = self._tree.query(points, eps=0.2, distance_upper_bound=max(distance, 1e-12))
        return float(np.isfinite(found[0]).mean())

    def extent(self) -> str:
        low, high = (", ".join(f"{round(v, 3):.10g}" for v in corner) for corner in self._corners)
        return f"({low}) to ({high})"


def _overlap(ours: _Sample, theirs: _Sample, scale: float = 1.0) -> tuple[float, float]:
    """The share of each cloud that lies near the other, once ours is scaled."""
    near = _NEAR * theirs.size
    of_ours = theirs.share_near(ours.probes * scale, near)
    return of_ours, ours.share_near(theirs.probes / scale, near / scale)
