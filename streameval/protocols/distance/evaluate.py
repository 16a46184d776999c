"""Nearest-neighbour distances between any two clouds, by the steps of a benchmark."""

import dataclasses
from contextlib import ExitStack
from typing import Any

import numpy as np
from msgspec.structs import replace

from streameval.aliases import Array, Data, FilePath
from streameval.compiled.ahead import compile_ahead
from streameval.engine.runtime import shares
from streameval.engine.runtime.budget import Memory
from streameval.engine.runtime.session import Session
from streameval.engine.surfaces.normals import NORMAL_WORK
from streameval.errors import UsageError
from streameval.formats.clouds.cloud import Georeference
from streameval.formats.files import suffix, unchanged
from streameval.formats.outputs import Outputs
from streameval.pictures.cloud_samples import CloudSampler
from streameval.pictures.error_clouds import FieldFile
from streameval.protocols.clouds import (
    described,
    files_of,
    open_truth,
    require_comparable,
)
from streameval.protocols.distance.benchmark import Benchmark
from streameval.protocols.distance.measure import Measure, Target
from streameval.protocols.distance.result import DistanceResult
from streameval.protocols.distance.settings import DistanceSettings
from streameval.protocols.prepared_truth import Preparation, PreparedTruth, borrowed, source_of
from streameval.protocols.registry import Protocol
from streameval.results import Progress, harmonic_mean, headline
from streameval.settings import takes
from streameval.sides.indexing import IndexedSide
from streameval.sides.measuring import SEARCH_WORK, Distances, normal_consistencies
from streameval.sides.opening import plan_reading
from streameval.sides.placing import surface_sample
from streameval.sides.side import Role, Side
from streameval.sides.summary import require_points

_GOOD_RECALL, _SAMPLE = 0.85, 50_000


class DistanceCall(DistanceSettings, frozen=True):
    reconstruction: Data
    truth: Data | PreparedTruth
    memory: Memory = None
    threads: int | None = None
    scratch: FilePath | None = None
    reconstruction_distances: FilePath | Array | None = None
    truth_distances: FilePath | Array | None = None
    fused_mesh: FilePath | None = None
    preview: bool = False
    progress: Progress | None = None


@takes(DistanceCall)
def evaluate_distance(call: DistanceCall, settings: DistanceSettings) -> DistanceResult:
    """Measure exact float64 distances between two clouds or meshes, in both directions.

    Each input is a file, (n, 3) points, or a list of `(points, world_from_scan)`.
    The truth can also be the value of `prepare_truth`.
    `*_distances` is a PLY, LAS or LAZ file that gets each point's distance, or an array that
    is filled with them in input order, with NaN for the points that are not scored.
    `fused_mesh` is a PLY file that gets the surface which a protocol fuses.
    `memory` limits what this call adds to the process.
    """
    settings = settings.for_scene(source_of(call.truth))
    benchmark, how = settings.benchmark(), preparation_for(settings)
    files = benchmark.truth_files(source_of(call.truth))
    read = files_of(call.reconstruction, files, benchmark)

    with Outputs(read) as outputs, unchanged(read), ExitStack() as stack:
        opened = benchmark.open_reconstruction(call.reconstruction, source_of(call.truth))
        kept, limits, arenas = stack.enter_context(borrowed(call, how, files, settings))
        opened_truth = kept or how.open(files, settings)
        plan = plan_reading([opened, opened_truth], *limits, how.opening_bytes)
        session = stack.enter_context(Session(plan, call.progress, arenas))
        targets = _targets(call, outputs, opened_truth.georeference)
        opened = _writing_mesh(opened, call.fused_mesh, benchmark, outputs)
        require_comparable(opened, opened_truth, settings)
        compile_ahead("distance", plan.helpers)

        def with_storage(side: Side) -> Side:
            storage = session.storage(shares.INDEXED_SIDE if kept else shares.EQUAL_SIDE)
            return side.kept_in(stack.enter_context(storage), keeps_order=side.role in targets)

        truth = kept or how.prepare(session, with_storage(opened_truth), settings)
        reconstruction = benchmark.prepare_reconstruction(session, with_storage(opened), truth)
        fields = _score(session, reconstruction, truth, settings, targets, call.preview)

    return DistanceResult(**fields, settings=settings, resources=session.resources()).announced()


def preparation_for(settings: DistanceSettings) -> Preparation[IndexedSide]:
    return Preparation(open_truth, _truth, shares.EQUAL_SIDE, settings.benchmark().opening_bytes())


def _truth(session: Session, opened: Side, settings: DistanceSettings) -> IndexedSide:
    truth = settings.benchmark().prepare_truth(session, opened)
    require_points(truth, truth.forest.count)
    return truth


def files_read(reconstruction: Any, truth: Any, settings: DistanceSettings) -> list[str]:
    benchmark = settings.benchmark().for_scene(truth)
    return files_of(reconstruction, benchmark.truth_files(truth), benchmark)


def _targets(
    call: DistanceCall, outputs: Outputs, georeference: Georeference
) -> dict[Role, Target]:
    given: dict[Role, FilePath | Array | None] = {
        "reconstruction": call.reconstruction_distances,
        "truth": call.truth_distances,
    }
    targets: dict[Role, Target] = {}
    for role, target in given.items():
        if isinstance(target, np.ndarray):
            targets[role] = target
        elif target:
            targets[role] = FieldFile(outputs, target, georeference, "distance")
    return targets


def _writing_mesh(
    side: Side, path: FilePath | None, benchmark: Benchmark, outputs: Outputs
) -> Side:
    if path is None:
        return side
    if not benchmark.FUSES:
        raise UsageError(f"the protocol {benchmark.NAME} fuses nothing; leave out fused_mesh")
    if suffix(path) != ".ply":
        raise UsageError(f"{path}: the fused mesh is written as .ply")
    return dataclasses.replace(side, fused_mesh=(path, outputs.draft(path)))


def _score(
    session: Session,
    reconstruction: IndexedSide,
    truth: IndexedSide,
    settings: DistanceSettings,
    targets: dict[Role, Target],
    preview: bool,
) -> dict[str, Any]:
    """The fields of the result that come from the points."""
    benchmark = settings.benchmark()
    tolerances = benchmark.thresholds()
    searched = reconstruction.forest.count + truth.forest.count
    session.expect((SEARCH_WORK + NORMAL_WORK * settings.normals) * searched)
    counts = reconstruction.forest.count, truth.forest.count
    view = CloudSampler(counts, tolerances) if preview else None

    signed, warnings = None, list[str]()
    if settings.signed:
        from streameval.protocols.distance.signed import signed_offsets

        reach = settings.max_distance or np.inf
        signed, warnings = signed_offsets(session, reconstruction, truth, reach, targets)
    measure = Measure(session, tolerances, targets, view, settings.max_distance, warnings)
    distances = benchmark.measure(measure, reconstruction, truth)
    if settings.normals and reconstruction.forest.count:
        to_truth, from_truth = normal_consistencies(session, reconstruction, truth)
        distances = (
            replace(distances[0], normal_consistency=to_truth),
            replace(distances[1], normal_consistency=from_truth),
        )
    scores = _scores(*distances)
    scores |= benchmark.figures(measure, reconstruction, truth)

    fscore, recall = (scores[name][headline(tolerances)] for name in ("fscore", "recall"))
    if truth.viewpoints and recall < _GOOD_RECALL:
        from streameval.checks.viewpoints import check_against

        samples = (surface_sample(session, it, _SAMPLE) for it in (reconstruction, truth))
        warnings += check_against(truth.viewpoints, *samples)
    is_low = fscore < 0.1 and "transform" not in benchmark.REFUSED  # else its advice is of no use
    counted = [(side, side.count) for side in (reconstruction, truth)]
    inputs = described(session, counted, benchmark, tolerances[0], fscore, is_low, warnings)
    picture = view.preview() if view else None
    return {"tolerances": tolerances, **scores, "signed": signed, **inputs, "preview": picture}


def _scores(to_truth: Distances, from_truth: Distances) -> dict[str, Any]:
    def shares_within(distances: Distances) -> tuple[float, ...]:
        return tuple(count / max(distances.points, 1) for count in distances.within)

    def both(combine: Any, a: float | None, b: float | None) -> float | None:
        return None if a is None or b is None else float(combine([a, b]))

    precision, recall = shares_within(to_truth), shares_within(from_truth)
    consistencies = to_truth.normal_consistency, from_truth.normal_consistency
    return {
        "precision": precision,
        "recall": recall,
        "fscore": tuple(map(harmonic_mean, precision, recall)),
        "reconstruction_to_truth": to_truth,
        "truth_to_reconstruction": from_truth,
        "chamfer": both(np.mean, to_truth.mean, from_truth.mean),
        "hausdorff": both(np.max, to_truth.max, from_truth.max),
        "normal_consistency": both(np.mean, *consistencies),
    }


DISTANCE = Protocol(
    evaluate=evaluate_distance,
    files_read=files_read,
    settings=DistanceSettings,
    result=DistanceResult,
    streams=True,
    prepares_truth=True,
)
