"""Why a cloud's scores are probably not what its author expects."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.datasets.eth3d import UNCUT_SCANS
from streameval.engine.session import Session
from streameval.engine.sources import finite_sample
from streameval.formats.units import METRES_PER
from streameval.geometry.transforms import lengths
from streameval.protocols.cloud_inputs import CloudSummary, Input, Placed
from streameval.results import harmonic_mean

_SAMPLE_POINTS = 20_000
_NEAR = 0.01  # of the truth's size
_UNIT_NAMES = {"mm": "millimetres", "cm": "centimetres", "in": "inches", "ft": "feet"}


def cloud_warnings(
    session: Session,
    inputs: tuple[Input, Input],
    placed: tuple[Placed, Placed],
    summaries: dict[str, CloudSummary],
    tolerances: Sequence[float],
    scores_are_low: bool,
) -> list[str]:
    """Each pair is the reconstruction and the truth."""
    warnings: list[str] = []
    for given, points, summary in zip(inputs, placed, summaries.values(), strict=True):
        warnings += _input_warnings(given, points, tolerances[0])
        if not summary.points:
            where = " inside the crop" if summary.cropped else ""
            warnings.append(f"{given.name} has no points{where}, so every score is 0")
    if scores_are_low:
        has_stations = any(part.station is not None for part in inputs[1].parts)
        warnings += _explain_low_scores(session, *placed, has_stations)
    return warnings


def _input_warnings(given: Input, placed: Placed, finest: float) -> Iterator[str]:
    """What can be said about one input, whatever the scores."""
    folder = Path(given.name).parent.name
    if folder in UNCUT_SCANS:
        yield (
            f"{given.name} is from {folder}, which is not cut to what the images see; "
            "the benchmark scores against dslr_scan_eval or rig_scan_eval"
        )
    for source in placed.sources:
        points = source.read(0, min(source.count, 1000))
        sizes = np.abs(points[np.isfinite(points).all(axis=1)]).max(axis=1)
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


def _explain_low_scores(
    session: Session, reconstruction: Placed, truth: Placed, has_stations: bool
) -> Iterator[str]:
    """Nothing if the clouds do lie on one another: then the reconstruction is merely poor."""
    ours = finite_sample(session, reconstruction.in_world(float), _SAMPLE_POINTS)
    theirs = finite_sample(session, truth.in_world(float), _SAMPLE_POINTS)
    if not len(ours) or not len(theirs):
        return
    cause = _likely_cause(session, ours, theirs, truth, has_stations)
    if cause:
        extents = f"reconstruction {_extent(ours)}, truth {_extent(theirs)}"
        yield f"the scores are near zero, probably because {cause} (extents in metres: {extents})"


def _likely_cause(
    session: Session, ours: Array, theirs: Array, truth: Placed, has_stations: bool
) -> str | None:
    shares = _overlap(ours, theirs)
    convincing = max(0.3, 2 * harmonic_mean(*shares))
    for unit, word in _UNIT_NAMES.items():
        factor = METRES_PER[unit]
        for role, scaled in ("reconstruction", ours * factor), ("truth", ours / factor):
            if harmonic_mean(*_overlap(scaled, theirs)) > convincing:
                return f"the {role} is in {word}; try --{role}-units {unit}"
    if max(shares) > 0.6:
        return None
    unposed = [np.array_equal(pose, np.eye(4)) for pose in truth.world_from_sources]
    if not all(unposed):
        stored = finite_sample(session, truth.sources, _SAMPLE_POINTS)
        if harmonic_mean(*_overlap(ours, stored)) > convincing:
            return (
                "the reconstruction matches the scans before their poses are applied; if the "
                "scans are in the world frame already, give their stations in a scan list"
            )
    cause = "the clouds are in different frames or scales; try --cameras or --transform"
    ratio = _size(ours) / max(_size(theirs), 1e-30)
    if 300 < max(ratio, 1 / max(ratio, 1e-30)) < 3000 and min(_size(ours), _size(theirs)) > 0:
        role = "reconstruction" if ratio > 1 else "truth"
        return f"{cause}, and --{role}-units mm if the {role} is in millimetres"
    if any(unposed):
        fix = "fill in its matrix in the .mlp" if has_stations else "name the .mlp as the truth"
        return f"{cause}. Or a scan was given without its pose: {fix}"
    return cause


def _overlap(ours: Array, theirs: Array) -> tuple[float, float]:
    """The share of each sample that lies near the other."""
    from pykdtree.kdtree import KDTree

    ours, theirs = np.unique(ours, axis=0), np.unique(theirs, axis=0)
    # A sparse sample is further from everything, itself included.
    spacing = np.median(KDTree(theirs).query(theirs, 2)[0][:, 1]) if len(theirs) > 1 else 0
    near = max(_NEAR * _size(theirs), min(2 * spacing, 5 * _NEAR * _size(theirs)), 1e-12)

    def share(points: Array, others: Array) -> float:
        found = KDTree(others).query(points[:: len(points) // 2000 + 1], distance_upper_bound=near)
        return float(np.isfinite(found[0]).mean())

    return share(ours, theirs), share(theirs, ours)


def _corners(points: Array) -> Array:
    return np.quantile(points, [0.005, 0.995], axis=0)  # without strays


def _size(points: Array) -> float:
    low, high = _corners(points)
    return float(lengths(high - low))


def _extent(points: Array) -> str:
    low, high = (", ".join(f"{round(value, 3):.10g}" for value in c) for c in _corners(points))
    return f"({low}) to ({high})"
