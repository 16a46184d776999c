"""Nearest-neighbour distances between any two clouds, and Tanks and Temples' F-score."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from streameval.aliases import Data, FilePath
from streameval.calls import takes
from streameval.datasets.tanks_and_temples import TAU
from streameval.engine.runtime.budget import Memory
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.search.normals import NORMAL_WORK, Normals
from streameval.engine.storage.sources import count_finite
from streameval.engine.voxels.thinning import voxel_means
from streameval.errors import UsageError
from streameval.formats.files import unchanged
from streameval.formats.outputs import Outputs
from streameval.inputs.clouds import alignment as aligning
from streameval.inputs.clouds.column_readings import check_columns
from streameval.inputs.clouds.pair import CloudPair
from streameval.inputs.clouds.placing import Input, plan_reading
from streameval.pictures.error_clouds import FieldFile
from streameval.pictures.top_view import top_view
from streameval.protocols.distance.measure import SEARCH_WORK, Distances, Measure
from streameval.protocols.distance.result import DistanceResult
from streameval.protocols.distance.settings import DistanceSettings
from streameval.results import Progress, harmonic_mean, headline, name_of


class DistanceCall(DistanceSettings, frozen=True):
    reconstruction: Data
    truth: Data
    memory: Memory = None
    threads: int | None = None
    scratch: FilePath | None = None
    reconstruction_distances: FilePath | None = None
    truth_distances: FilePath | None = None
    preview: bool = False
    progress: Progress | None = None


@takes(DistanceCall)
def evaluate_distance(call: DistanceCall, settings: DistanceSettings) -> DistanceResult:
    """Measure exact float64 distances between two clouds or meshes, in both directions.

    Each input is a file, (n, 3) points, or a list of `(points, world_from_scan)`.
    `*_distances` is a PLY, LAS or LAZ file that gets each point's distance.
    `memory` limits what this call adds to the process.
    """
    settings = _for_scene(settings, call.truth)
    tolerances = (settings.tau,) if settings.tau else tuple(settings.tolerances or ())
    read = files_read(call.reconstruction, call.truth, settings)

    with Outputs(read) as outputs, unchanged(read), ExitStack() as stack:
        given = Input.open(call.reconstruction, "reconstruction", settings)
        true = Input.open(call.truth, "truth", settings)
        plan = plan_reading([given, true], call.memory, call.threads, call.scratch)
        session = stack.enter_context(Session(plan, call.progress))
        exports = call.reconstruction_distances, call.truth_distances
        files = [FieldFile(outputs, to, true.place, "distance") if to else None for to in exports]
        pair = CloudPair.load(session, given, true, settings, scans=False)
        ours, theirs, counts = _forests(pair, settings, files)
        view = top_view(session, theirs.store.sources, counts, tolerances) if call.preview else None
        measure = Measure(session, tolerances, bool(settings.tau), view)
        there, back = measure(0, ours, theirs, files[0]), measure(1, theirs, ours, files[1])
        if settings.normals and ours.count:
            there, back = _with_normals(session, ours, theirs, there, back)
        scores = _scores(there, back)
        fscore = scores["fscore"][headline(tolerances)]
        check_columns(pair, settings, fscore)
        inputs = pair.described(counts, tolerances[0], fscore < 0.1, measure.warnings)

    return DistanceResult(
        tolerances=tolerances,
        **scores,
        **inputs,
        preview=view.preview("Precision (left) and recall (right)") if view else None,
        settings=settings,
        resources=session.resources(),
    ).announced()


def files_read(reconstruction: Any, truth: Any, settings: DistanceSettings) -> list[str]:
    return aligning.files_read(reconstruction, truth, _for_scene(settings, truth))


def _for_scene(settings: DistanceSettings, truth: Any) -> DistanceSettings:
    """Tanks and Temples takes its threshold from the scene's name, and its crop from beside it."""
    if settings.protocol == "plain":
        return settings
    path = Path(name_of(truth, "truth"))
    if settings.tau is None and path.stem.lower() not in TAU:
        raise UsageError(f"{path} is none of {', '.join(TAU)}; give its threshold with --tau")
    crop = path.parent / f"{path.stem}.json"
    found = str(crop) if crop.is_file() and not settings.crop_box else None
    return settings.with_defaults(tau=TAU.get(path.stem.lower()), crop=found)


def _forests(
    pair: CloudPair, settings: DistanceSettings, files: list[FieldFile | None]
) -> tuple[Forest, Forest, list[int]]:
    """Both clouds, and their numbers of points before any thinning."""
    session, counts = pair.session, None
    sides = [pair.points(side, np.float64) for side in (pair.ours, pair.theirs)]
    if settings.tau:
        with session.phase("thinning"):
            counts = [count_finite(session, side) for side in sides]
            sides = [[voxel_means(session, side, settings.tau / 2)] for side in sides]
    rows = [sum(source.count for source in side) for side in sides]
    session.expect((2 + SEARCH_WORK + NORMAL_WORK * settings.normals) * sum(rows))
    with session.phase("indexing"):
        ours = Forest(session, sides[0], 0.8 * rows[0] / max(sum(rows), 1), bool(files[0]))
        theirs = Forest(session, sides[1], 0.75, bool(files[1]))
    pair.require_truth(theirs.count)
    return ours, theirs, counts or [ours.count, theirs.count]


def _with_normals(
    session: Session, ours: Forest, theirs: Forest, there: Distances, back: Distances
) -> tuple[Distances, Distances]:
    with session.phase("normals"):
        a, b = Normals(session, ours), Normals(session, theirs)
        there = replace(there, normal_consistency=a.agreement_with(b))
        return there, replace(back, normal_consistency=b.agreement_with(a))


def _scores(there: Distances, back: Distances) -> dict[str, Any]:
    def both(combine: Any, a: float | None, b: float | None) -> float | None:
        return None if a is None or b is None else float(combine([a, b]))

    precision, recall = (tuple(n / max(d.points, 1) for n in d.within) for d in (there, back))
    return {
        "precision": precision,
        "recall": recall,
        "fscore": tuple(map(harmonic_mean, precision, recall)),
        "reconstruction_to_truth": there,
        "truth_to_reconstruction": back,
        "chamfer": both(np.mean, there.mean, back.mean),
        "hausdorff": both(np.max, there.max, back.max),
        "normal_consistency": both(np.mean, there.normal_consistency, back.normal_consistency),
    }
