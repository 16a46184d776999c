"""ETH3D's multi-view protocol: accuracy, completeness and F1 against laser scans."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.engine.beams import BeamStates, Scan
from streameval.engine.budget import Memory, make_plan
from streameval.engine.forest import Forest
from streameval.engine.nearest import nearest_classes
from streameval.engine.placing import moved
from streameval.engine.session import Resources, Session
from streameval.engine.sources import Source, finite_sample
from streameval.engine.states import COUNTS, outcomes
from streameval.engine.tiles import PointValues, Tile, TileStore
from streameval.engine.tree import Tree
from streameval.engine.voxels import Tally, VoxelAccumulator
from streameval.errors import InputError
from streameval.formats.outputs import Outputs
from streameval.protocols.alignment import Alignment, files_read, load_aligned
from streameval.protocols.cloud_inputs import CloudSummary, Crop, Input, load
from streameval.protocols.diagnosis import cloud_warnings
from streameval.protocols.point_files import (
    ColourFiles,
    FieldFile,
    PointFile,
    class_table,
    write_points,
)
from streameval.protocols.previews import TopView
from streameval.protocols.scans import as_scans, check_stations, scene_origin
from streameval.protocols.settings import MultiviewSettings
from streameval.results import Metric, Progress, Result, harmonic_mean, headline

__all__ = ["MultiviewResult", "evaluate_multiview", "files_read"]
_CAPTION = "Accuracy (left) and completeness (right)"
_SEARCH_WORK = 4  # of one scan point, in units of sorting a point into its tile


class MultiviewResult(Result, frozen=True, kw_only=True, tag="multiview"):
    """Tuples have one entry per tolerance. The `point_*` scores are not averaged over voxels."""

    METRICS = (
        Metric("f1", "F1", True, True),
        Metric("accuracy", "Accuracy", True, True),
        Metric("completeness", "Completeness", True, True),
    )

    tolerances: tuple[float, ...]
    accuracy: tuple[float, ...]
    completeness: tuple[float, ...]
    f1: tuple[float, ...]
    accurate_points: tuple[int, ...]
    inaccurate_points: tuple[int, ...]
    unobserved_points: tuple[int, ...]
    complete_points: tuple[int, ...]
    point_accuracy: tuple[float, ...]
    point_completeness: tuple[float, ...]
    point_f1: tuple[float, ...]
    reconstruction: CloudSummary
    truth: CloudSummary
    scans: tuple[str, ...]
    origin: tuple[float, ...]  # subtracted from a georeferenced scene
    alignment: Alignment | None
    settings: MultiviewSettings
    resources: Resources


def evaluate_multiview(
    reconstruction: Any,
    truth: Any,
    *,
    memory: Memory = None,
    threads: int | None = None,
    scratch: FilePath | None = None,
    accuracy_cloud: FilePath | None = None,
    completeness_cloud: FilePath | None = None,
    accuracy_classes: FilePath | None = None,
    completeness_classes: FilePath | None = None,
    preview: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> MultiviewResult:
    """Score a reconstruction against laser scans.

    `reconstruction` is a file, or (n, 3) points in the world frame. `truth` is a `.mlp`, a scan
    list, an E57 or PTX file, a scene folder, or a list of `(points, world_from_scan)` with the
    points in their scanner's frame. `options` are the fields of `MultiviewSettings`.

    `*_cloud` is the prefix of the official colour clouds, and `*_classes` a PLY, LAS or LAZ file
    that gets each point's class. `memory` limits what this call adds to the process.
    """
    settings = MultiviewSettings.resolve(options)
    tolerances, plan = settings.tolerances or (), make_plan(memory, threads, scratch)
    true = Input.open(truth, "truth", settings)
    check_stations(true)
    given, crop = Input.open(reconstruction, "reconstruction", settings), Crop(settings)
    origin = scene_origin(true, settings.voxel_size)
    read = files_read(reconstruction, truth, settings) + [part.cloud.name for part in true.parts]

    with Outputs(read) as outputs, Session(plan, progress) as session:
        our_files = _point_files(outputs, accuracy_cloud, accuracy_classes, tolerances)
        their_files = _point_files(outputs, completeness_cloud, completeness_classes, tolerances)
        with session.phase("reading"):
            theirs = load(session, true)
            ours, alignment = load_aligned(session, given, true, theirs, settings)
            scans = as_scans(true, theirs, origin, settings.voxel_size)
        points = crop.applied(ours.in_world(np.float32, origin), origin)
        scanned = crop.applied([_in_world(scan) for scan in scans], origin)
        scorer = _Scorer(
            session, settings, origin, points, scanned, our_files, their_files, preview
        )
        completeness = scorer.completeness()
        if not completeness.counted[0]:
            raise InputError(true.name, f"has no finite scan points{' in the crop' * bool(crop)}")
        accuracy = scorer.accuracy(scans)
        scores = _scores(accuracy, completeness, scorer.forest.count)
        summaries = {
            "reconstruction": crop.summary(session, ours, scorer.forest.count),
            "truth": crop.summary(session, theirs, completeness.counted[0]),
        }
        observed = accuracy.counted[-1] / max(scorer.forest.count, 1)
        low = observed < 0.01 or scores["f1"][headline(tolerances)] < 0.1
        warnings = cloud_warnings(
            session, (given, true), (ours, theirs), summaries, tolerances, low
        )

    return MultiviewResult(
        inputs={"reconstruction": given.name, "truth": true.name},
        warnings=(*warnings, *scorer.warnings),
        preview=scorer.view.preview(_CAPTION) if scorer.view else None,
        tolerances=tolerances,
        **scores,
        reconstruction=summaries["reconstruction"],
        truth=summaries["truth"],
        scans=tuple(part.cloud.name for part in true.parts),
        origin=tuple(origin.tolist()),
        alignment=alignment,
        settings=settings,
        resources=session.resources(),
    ).announced()


@dataclass
class _Scorer:
    session: Session
    settings: MultiviewSettings
    origin: Array
    points: list[Source]
    scanned: list[Source]
    our_files: list[PointFile]
    their_files: list[PointFile]
    preview: bool

    def __post_init__(self) -> None:
        session, self.warnings = self.session, list[str]()
        self.tolerances = np.array(self.settings.tolerances, np.float32)
        ours, theirs = (sum(s.count for s in side) for side in (self.points, self.scanned))
        written = 3 * (ours * bool(self.our_files) + theirs * bool(self.their_files))
        session.expect(3 * ours + (3 + _SEARCH_WORK) * theirs + written)
        self.view = None
        if self.preview and len(sample := finite_sample(session, self.scanned, 20_000)):
            self.view = TopView(sample, (ours, theirs), self.settings.tolerances or ())
        with session.phase("indexing"):
            self.forest = Forest(session, self.points, share=0.8, ordered=bool(self.our_files))

    def completeness(self) -> Tally:
        """A scan point is complete where any reconstructed point lies within the tolerance."""
        session = self.session

        def score(tile: Tile) -> None:
            tree, order = Tree.build(store.rows(tile))
            classes = nearest_classes(tree, self.forest, self.tolerances * self.tolerances)
            side.add(tile, tree, order, 2 * classes + COUNTS)

        with session.scope():
            with session.phase("completeness"):
                store = TileStore(session, self.scanned, share=0.8)
                side = _Side(self, store, self.their_files, panel=1)
                session.each(score, store.tiles, _SEARCH_WORK * store.count)
                tally = side.voxels.tally()
            side.write()
        return tally

    def accuracy(self, scans: list[Scan]) -> Tally:
        """A point is accurate near the end of a beam that holds it, and inaccurate before it."""
        session, forest = self.session, self.forest
        half_angle = np.float32(math.pi / 180) * np.float32(
            self.settings.beam_divergence_halfangle_deg
        )
        radius, tangent = self.settings.beam_start_radius_meters, math.tan(half_angle)

        def count(number: int) -> None:
            side.add(
                forest.tiles[number], forest.tree(number), forest.order(number), states.of(number)
            )

        with session.phase("accuracy"):
            states = BeamStates(session, forest, self.tolerances, radius, tangent)
            states.observe(scans)
            side = _Side(self, forest.store, self.our_files, panel=0)
            session.each(count, range(len(forest)), forest.count)
            tally = side.voxels.tally()
        side.write()
        return tally


class _Side:
    """Where one cloud's states go: to the voxels, the error clouds and the preview."""

    def __init__(self, scorer: _Scorer, store: TileStore, files: list[PointFile], panel: int):
        self._scorer, self._files, self._panel = scorer, files, panel
        session, count = scorer.session, len(scorer.tolerances)
        self._states = PointValues(session, store, np.uint8) if files else None
        self.voxels = VoxelAccumulator(session, store, scorer.settings.voxel_size, count)
        self._verdicts = np.sum(outcomes(count), axis=0)

    def add(self, tile: Tile, tree: Tree, order: Array, states: Array) -> None:
        self.voxels.add(tile, tree, states)
        if self._states:
            self._states.set(tile, order, states)
        if view := self._scorer.view:
            view.add(self._panel, tree.rows(), self._verdicts[:, view.tolerance].take(states))

    def write(self) -> None:
        scorer = self._scorer
        if self._states:
            with scorer.session.phase("writing"):
                scorer.warnings += write_points(
                    scorer.session, self._states, scorer.origin, self._files
                )


def _in_world(scan: Scan) -> Source:
    return scan.source.mapped(partial(moved, b_from_a=scan.world_from_scan, dtype=np.float32))


def _point_files(
    outputs: Outputs,
    prefix: FilePath | None,
    classes: FilePath | None,
    tolerances: tuple[float, ...],
) -> list[PointFile]:
    files: list[PointFile] = [ColourFiles(outputs, prefix, tolerances)] if prefix else []
    if classes:
        files.append(FieldFile(outputs, classes, "class", class_table(len(tolerances))))
    return files


def _scores(accuracy: Tally, completeness: Tally, points: int) -> dict[str, Any]:
    """The voxel means are rounded to float32, as the official program's are."""
    accurate, observed = np.array(accuracy.passed), np.array(accuracy.counted)
    means = np.array([accuracy.mean_share, completeness.mean_share], np.float32)
    shares = (
        accurate / np.maximum(observed, 1),
        np.divide(completeness.passed, completeness.counted),
    )
    columns = {
        "accuracy": means[0],
        "completeness": means[1],
        "f1": np.array(list(map(harmonic_mean, *means))),
        "accurate_points": accurate,
        "inaccurate_points": observed - accurate,
        "unobserved_points": points - observed,
        "complete_points": np.array(completeness.passed),
        "point_accuracy": shares[0],
        "point_completeness": shares[1],
        "point_f1": np.array(list(map(harmonic_mean, *shares))),
    }
    return {name: tuple(column.tolist()) for name, column in columns.items()}
