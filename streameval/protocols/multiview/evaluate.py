"""ETH3D's multi-view protocol: accuracy, completeness and F1 against laser scans."""

import math
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array, Data, FilePath
from streameval.calls import takes
from streameval.engine.beams.observation import BeamStates, Scan
from streameval.engine.runtime.budget import Memory
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.search.nearest import nearest_classes
from streameval.engine.search.tree import Tree
from streameval.engine.storage.placing import moved
from streameval.engine.storage.sources import Source
from streameval.engine.storage.tiles import PointValues, Tile, TileStore
from streameval.engine.voxels.accumulator import Tally, VoxelAccumulator
from streameval.engine.voxels.states import COUNTS, outcomes
from streameval.formats.clouds.cloud import Georeference
from streameval.formats.files import unchanged
from streameval.formats.outputs import Outputs
from streameval.inputs.clouds.alignment import files_read
from streameval.inputs.clouds.column_readings import check_columns
from streameval.inputs.clouds.pair import CloudPair
from streameval.inputs.clouds.placing import Input, plan_reading
from streameval.inputs.clouds.scans import as_scans, check_stations, scene_origin
from streameval.pictures.error_clouds import (
    ColourFiles,
    FieldFile,
    PointFile,
    class_table,
    write_points,
)
from streameval.pictures.top_view import top_view
from streameval.protocols.multiview.result import MultiviewResult
from streameval.protocols.multiview.settings import MultiviewSettings
from streameval.results import Progress, harmonic_mean, headline

__all__ = ["evaluate_multiview", "files_read"]
_CAPTION = "Accuracy (left) and completeness (right)"
_SEARCH_WORK = 4  # of one scan point, in units of sorting a point into its tile


class MultiviewCall(MultiviewSettings, frozen=True):
    reconstruction: Data
    truth: Data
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
    points in their scanner's frame.

    `*_cloud` is the prefix of the official colour clouds, and `*_classes` a PLY, LAS or LAZ file
    that gets each point's class. `memory` limits what this call adds to the process.
    """
    tolerances = tuple(settings.tolerances or ())
    read = files_read(call.reconstruction, call.truth, settings)

    with Outputs(read) as outputs, unchanged(read), ExitStack() as stack:
        true = Input.open(call.truth, "truth", settings)
        check_stations(true)
        given = Input.open(call.reconstruction, "reconstruction", settings)
        plan = plan_reading([given, true], call.memory, call.threads, call.scratch)
        session = stack.enter_context(Session(plan, call.progress))
        files = partial(_point_files, outputs, true.place, tolerances)
        our_files = files(call.accuracy_cloud, call.accuracy_classes)
        their_files = files(call.completeness_cloud, call.completeness_classes)
        pair = CloudPair.load(session, given, true, settings, scans=True)
        scorer = _Scorer(pair, settings, our_files, their_files, call.preview)
        completeness = scorer.completeness()
        pair.require_truth(completeness.counted[0])
        accuracy = scorer.accuracy()
        counts = scorer.forest.count, completeness.counted[0]
        scores = _scores(accuracy, completeness, counts[0])
        f1 = scores["f1"][headline(tolerances)]
        check_columns(pair, settings, f1)
        low = accuracy.counted[-1] < counts[0] / 100 or f1 < 0.1
        inputs = pair.described(counts, tolerances[0], low, scorer.warnings)

    return MultiviewResult(
        tolerances=tolerances,
        **scores,
        **inputs,
        preview=scorer.view.preview(_CAPTION) if scorer.view else None,
        scans=tuple(part.cloud.name for part in true.parts),
        origin=tuple(scorer.origin.tolist()),
        settings=settings,
        resources=session.resources(),
    ).announced()


class _Scorer:
    def __init__(
        self,
        pair: CloudPair,
        settings: MultiviewSettings,
        our_files: list[PointFile],
        their_files: list[PointFile],
        preview: bool,
    ) -> None:
        session = self.session = pair.session
        self.settings, self.our_files, self.their_files = settings, our_files, their_files
        self.tolerances, self.warnings = np.array(settings.tolerances, np.float32), list[str]()
        self.origin = scene_origin(pair.true, settings.voxel_size)
        self.scans = as_scans(pair.true, pair.theirs, self.origin, settings.voxel_size)
        self.scanned = pair.crop.applied([_in_world(scan) for scan in self.scans], self.origin)
        points = pair.points(pair.ours, np.float32, self.origin)

        ours, theirs = (sum(source.count for source in side) for side in (points, self.scanned))
        written = 3 * (ours * bool(our_files) + theirs * bool(their_files))
        session.expect(3 * ours + (3 + _SEARCH_WORK) * theirs + written)
        shown = self.scanned, (ours, theirs), settings.tolerances or ()
        self.view = top_view(session, *shown) if preview else None
        with session.phase("indexing"):
            self.forest = Forest(session, points, share=0.8, ordered=bool(our_files))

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

    def accuracy(self) -> Tally:
        """A point is accurate near the end of a beam that holds it, and inaccurate before it."""
        session, forest, settings = self.session, self.forest, self.settings
        half_angle = np.float32(math.pi / 180) * np.float32(settings.beam_divergence_halfangle_deg)
        radius, tangent = settings.beam_start_radius_meters, math.tan(half_angle)

        def count(number: int) -> None:
            tile, tree = forest.tiles[number], forest.tree(number)
            side.add(tile, tree, forest.order(number), states.of(number))

        with session.phase("accuracy"):
            states = BeamStates(session, forest, self.tolerances, radius, tangent)
            states.observe(self.scans)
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
    place: Georeference,
    tolerances: tuple[float, ...],
    prefix: FilePath | None,
    classes: FilePath | None,
) -> list[PointFile]:
    files: list[PointFile] = [ColourFiles(outputs, prefix, tolerances)] if prefix else []
    if classes:
        files.append(FieldFile(outputs, classes, place, "class", class_table(len(tolerances))))
    return files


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
