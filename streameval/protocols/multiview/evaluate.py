"""ETH3D's multi-view protocol: accuracy, completeness and F1 against laser scans."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from streameval.aliases import Data, FilePath
from streameval.compiled.ahead import compile_ahead
from streameval.engine.runtime import shares
from streameval.engine.runtime.budget import Memory
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.storage.sources import row_count
from streameval.engine.voxels.accumulator import Tally
from streameval.formats.clouds.cloud import Georeference
from streameval.formats.files import unchanged
from streameval.formats.outputs import Outputs
from streameval.inputs.clouds import eth3d_files
from streameval.pictures.cloud_samples import CloudSampler
from streameval.pictures.error_clouds import ColourFiles, FieldFile, PointFile, class_table
from streameval.protocols.clouds import described, files_of, open_reconstruction, require_comparable
from streameval.protocols.multiview.measure import (
    SEARCH_WORK,
    Pictures,
    measure_accuracy,
    measure_completeness,
)
from streameval.protocols.multiview.packing import PACKER
from streameval.protocols.multiview.result import MultiviewResult
from streameval.protocols.multiview.settings import MultiviewSettings
from streameval.protocols.multiview.sides import (
    KEEPING_SCANS,
    Truth,
    open_scans,
    place_reconstruction,
    prepare_scans,
    scored_points,
)
from streameval.protocols.prepared_truth import PreparedTruth, borrowed, source_of
from streameval.protocols.registry import AS_SUBMITTED, Protocol
from streameval.results import Progress, harmonic_mean, headline
from streameval.settings import takes
from streameval.sides.opening import plan_reading
from streameval.sides.side import Role, Side
from streameval.sides.summary import require_points


class MultiviewCall(MultiviewSettings, frozen=True):
    reconstruction: Data
    truth: Data | PreparedTruth
    memory: Memory = None
    threads: int | None = None
    scratch: FilePath | None = None
    accuracy_cloud: FilePath | None = None
    completeness_cloud: FilePath | None = None
    accuracy_classes: FilePath | None = None
    completeness_classes: FilePath | None = None
    preview: bool = False
    progress: Progress | None = None


@takes(MultiviewCall)
def evaluate_multiview(call: MultiviewCall, settings: MultiviewSettings) -> MultiviewResult:
    """Score a reconstruction against laser scans.

    `reconstruction` is a file, or (n, 3) points in the world frame. `truth` is a `.mlp`, a scan
    list, an E57 or PTX file, a scene folder, or a list of `(points, world_from_scan)` with the
    points in their scanner's frame; or the value of `prepare_truth`.

    `*_cloud` is the prefix of the official colour clouds, and `*_classes` a PLY, LAS or LAZ file
    that gets each point's class. `memory` limits what this call adds to the process.
    """
    tolerances = tuple(settings.tolerances or ())
    scan_files = eth3d_files(source_of(call.truth))
    read = files_of(call.reconstruction, scan_files, settings)

    with Outputs(read) as outputs, unchanged(read), ExitStack() as stack:
        kept, limits, arenas = stack.enter_context(
            borrowed(call, KEEPING_SCANS, scan_files, settings)
        )
        scans = kept.side if kept else open_scans(scan_files, settings)
        opened = open_reconstruction(call.reconstruction, settings)
        plan = plan_reading([opened, scans], *limits)
        session = stack.enter_context(Session(plan, call.progress, arenas))
        files = _point_files(call, outputs, scans.georeference)
        require_comparable(opened, scans, settings)
        compile_ahead("multiview", plan.helpers)

        storage = stack.enter_context(session.storage(shares.STREAMED_SIDE))
        truth = kept or prepare_scans(session, scans.kept_in(storage), settings)
        storage = stack.enter_context(session.storage(shares.INDEXED_SIDE))
        reconstruction = place_reconstruction(
            session, opened.kept_in(storage), truth.side, settings
        )
        fields = _score(session, reconstruction, truth, settings, files, call.preview)

    return MultiviewResult(
        tolerances=tolerances,
        **fields,
        scans=tuple(part.cloud.name for part in scans.parts),
        origin=tuple(truth.origin.tolist()),
        settings=settings,
        resources=session.resources(),
    ).announced()


def files_read(reconstruction: Any, truth: Any, settings: MultiviewSettings) -> list[str]:
    return files_of(reconstruction, eth3d_files(truth), settings)


def _score(
    session: Session,
    reconstruction: Side,
    truth: Truth,
    settings: MultiviewSettings,
    files: dict[Role, list[PointFile]],
    preview: bool,
) -> dict[str, Any]:
    """The fields of the result that come from the points."""
    tolerances = tuple(settings.tolerances or ())
    points = scored_points(reconstruction, truth.origin)
    rows = row_count(points), row_count(truth.points)
    session.expect(_work(*rows, files))
    view = CloudSampler(rows, tolerances) if preview else None
    pictures = Pictures(files, view)

    with session.phase("indexing"):
        forest = Forest(session, reconstruction.storage, points, bool(files["reconstruction"]))
    completeness = measure_completeness(session, forest, truth, settings, pictures)
    require_points(truth.side, completeness.counted[0])
    accuracy = measure_accuracy(session, forest, truth, settings, pictures)
    scores = _scores(accuracy, completeness, forest.count)

    f1 = scores["f1"][headline(tolerances)]
    is_low = f1 < 0.1 or accuracy.counted[-1] < forest.count / 100
    sides = (reconstruction, forest.count), (truth.side, completeness.counted[0])
    counted = [(replace(side, is_cut=bool(side.crop)), count) for side, count in sides]
    inputs = described(session, counted, settings, tolerances[0], f1, is_low, pictures.warnings)
    return {**scores, **inputs, "preview": view.preview() if view else None}


def _work(reconstruction_rows: int, truth_rows: int, files: dict[Role, list[PointFile]]) -> int:
    """Three passes over each side, three more to write it, and the search."""
    reconstruction_passes = 6 if files["reconstruction"] else 3
    truth_passes = (6 if files["truth"] else 3) + SEARCH_WORK
    return reconstruction_passes * reconstruction_rows + truth_passes * truth_rows


def _point_files(
    call: MultiviewCall, outputs: Outputs, georeference: Georeference
) -> dict[Role, list[PointFile]]:
    tolerances = call.tolerances or ()

    def of_side(prefix: FilePath | None, classes: FilePath | None) -> list[PointFile]:
        files: list[PointFile] = [ColourFiles(outputs, prefix, tolerances)] if prefix else []
        if classes:
            table = class_table(len(tolerances))
            files.append(FieldFile(outputs, classes, georeference, "class", table))
        return files

    return {
        "reconstruction": of_side(call.accuracy_cloud, call.accuracy_classes),
        "truth": of_side(call.completeness_cloud, call.completeness_classes),
    }


def _scores(accuracy: Tally, completeness: Tally, points: int) -> dict[str, Any]:
    """The voxel means are rounded to float32, as the official program's are."""
    accurate, observed = np.array(accuracy.passed), np.array(accuracy.counted)
    means = np.array([accuracy.mean_share, completeness.mean_share], np.float32)
    complete = np.array(completeness.passed)
    shares = accurate / np.maximum(observed, 1), complete / completeness.counted
    columns = {
        "accuracy": means[0],
        "completeness": means[1],
        "f1": np.array(list(map(harmonic_mean, *means))),
        "accurate_points": accurate,
        "inaccurate_points": observed - accurate,
        "unobserved_points": points - observed,
        "complete_points": complete,
        "point_accuracy": shares[0],
        "point_completeness": shares[1],
        "point_f1": np.array(list(map(harmonic_mean, *shares))),
    }
    return {name: tuple(column.tolist()) for name, column in columns.items()}


MULTIVIEW = Protocol(
    evaluate=evaluate_multiview,
    files_read=files_read,
    settings=MultiviewSettings,
    result=MultiviewResult,
    streams=True,
    prepares_truth=True,
    runtime_files=AS_SUBMITTED,
    packer=PACKER,
)
