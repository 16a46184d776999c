"""Nearest-neighbour distances between any two clouds, and Tanks and Temples' F-score."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from streameval.aliases import FilePath
from streameval.datasets.tanks_and_temples import TAU
from streameval.engine.budget import Memory, make_plan
from streameval.engine.forest import Forest
from streameval.engine.nearest import nearest_distances
from streameval.engine.selection import quantiles
from streameval.engine.session import Resources, Session
from streameval.engine.sources import count_finite, finite_sample
from streameval.engine.spool import Block
from streameval.engine.thinning import voxel_means
from streameval.engine.tiles import PointValues
from streameval.errors import InputError, UsageError
from streameval.formats.outputs import Outputs
from streameval.protocols import alignment as aligning
from streameval.protocols.alignment import Alignment, load_aligned
from streameval.protocols.cloud_inputs import ZERO, CloudSummary, Crop, Input, load
from streameval.protocols.diagnosis import cloud_warnings
from streameval.protocols.point_files import FieldFile, write_points
from streameval.protocols.previews import TopView
from streameval.protocols.settings import DistanceSettings
from streameval.results import Metric, Progress, Record, Result, harmonic_mean, headline, name_of

_SEARCH_WORK = 6


class Distances(Record, frozen=True, kw_only=True):
    """From each point of one cloud to the nearest of the other, in metres."""

    points: int
    within: tuple[int, ...]  # per tolerance
    mean: float | None = None
    median: float | None = None
    rmse: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None
    max: float | None = None
    normal_consistency: float | None = None


class DistanceResult(Result, frozen=True, kw_only=True, tag="distance"):
    METRICS = (
        Metric("fscore", "F-score", True, True),
        Metric("precision", "Precision", True, True),
        Metric("recall", "Recall", True, True),
        Metric("chamfer", "Chamfer (m)"),
        Metric("hausdorff", "Hausdorff (m)"),
        Metric("normal_consistency", "Normal consistency", False, True),
    )

    tolerances: tuple[float, ...]
    precision: tuple[float, ...]
    recall: tuple[float, ...]
    fscore: tuple[float, ...]
    reconstruction_to_truth: Distances
    truth_to_reconstruction: Distances
    chamfer: float | None  # the mean of the two means
    hausdorff: float | None
    normal_consistency: float | None
    reconstruction: CloudSummary
    truth: CloudSummary
    alignment: Alignment | None
    settings: DistanceSettings
    resources: Resources


def evaluate_distance(
    reconstruction: Any,
    truth: Any,
    *,
    memory: Memory = None,
    threads: int | None = None,
    scratch: FilePath | None = None,
    reconstruction_distances: FilePath | None = None,
    truth_distances: FilePath | None = None,
    preview: bool = False,
    progress: Progress | None = None,
    **options: Any,
) -> DistanceResult:
    """Measure exact float64 distances between two clouds or meshes, in both directions.

    Each input is a file, (n, 3) points, or a list of `(points, world_from_scan)`. `options` are
    the fields of `DistanceSettings`. `*_distances` is a PLY, LAS or LAZ file that gets each
    point's distance. `memory` limits what this call adds to the process.
    """
    settings = _for_scene(DistanceSettings.resolve(options), truth)
    tolerances = (settings.tau,) if settings.tau else settings.tolerances or ()
    plan, crop = make_plan(memory, threads, scratch), Crop(settings)
    given, true = (
        Input.open(reconstruction, "reconstruction", settings),
        Input.open(truth, "truth", settings),
    )
    exports = reconstruction_distances, truth_distances

    with (
        Outputs(files_read(reconstruction, truth, settings)) as outputs,
        Session(plan, progress) as session,
    ):
        files = [FieldFile(outputs, path, "distance") if path else None for path in exports]
        with session.phase("reading"):
            theirs = load(session, true, settings)
            ours, alignment = load_aligned(session, given, true, theirs, settings)
        sides = [crop.applied(placed.in_world(np.float64)) for placed in (ours, theirs)]
        kept = [count_finite(session, side) for side in sides] if settings.tau else None
        if settings.tau:
            with session.phase("thinning"):
                sides = [[voxel_means(session, side, settings.tau / 2)] for side in sides]
        counts = [sum(source.count for source in side) for side in sides]
        session.expect((2 + _SEARCH_WORK + 2 * settings.normals) * sum(counts))
        with session.phase("indexing"):
            a = Forest(session, sides[0], 0.8 * counts[0] / max(sum(counts), 1), bool(files[0]))
            b = Forest(session, sides[1], 0.75, bool(files[1]))
        if not b.count:
            raise InputError(true.name, f"has no finite points{' in the crop' * bool(crop)}")
        view = (
            TopView(finite_sample(session, sides[1], 20_000), (a.count, b.count), tolerances)
            if preview
            else None
        )
        measure = _Measure(session, tolerances, bool(settings.tau), view)
        there, back = measure(0, a, b, files[0]), measure(1, b, a, files[1])
        if settings.normals and a.count:
            there, back = _with_normals(session, a, b, there, back)
        precision, recall = ([n / max(d.points, 1) for n in d.within] for d in (there, back))
        fscore = tuple(map(harmonic_mean, precision, recall))
        summaries = {
            "reconstruction": crop.summary(session, ours, kept[0] if kept else a.count),
            "truth": crop.summary(session, theirs, kept[1] if kept else b.count),
        }
        low = fscore[headline(tolerances)] < 0.1
        warnings = cloud_warnings(
            session, (given, true), (ours, theirs), summaries, tolerances, low
        )

    return DistanceResult(
        inputs={"reconstruction": given.name, "truth": true.name},
        warnings=(*warnings, *measure.warnings),
        preview=view.preview("Precision (left) and recall (right)") if view else None,
        tolerances=tolerances,
        precision=tuple(precision),
        recall=tuple(recall),
        fscore=fscore,
        reconstruction_to_truth=there,
        truth_to_reconstruction=back,
        chamfer=_both(np.mean, there.mean, back.mean),
        hausdorff=_both(np.max, there.max, back.max),
        normal_consistency=_both(np.mean, there.normal_consistency, back.normal_consistency),
        reconstruction=summaries["reconstruction"],
        truth=summaries["truth"],
        alignment=alignment,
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


class _Measure:
    """Distances in one direction."""

    def __init__(
        self, session: Session, tolerances: tuple[float, ...], strict: bool, view: TopView | None
    ):
        self._session, self._view, self.warnings = session, view, list[str]()
        self._limits = np.nextafter(tolerances, -1) if strict else np.array(tolerances)

    def __call__(
        self, panel: int, queries: Forest, others: Forest, file: FieldFile | None
    ) -> Distances:
        session, view = self._session, self._view

        def measure(number: int) -> tuple[Block, list[float], list[int]]:
            tree = queries.tree(number)
            distances = nearest_distances(tree, others)
            if values:
                values.set(queries.tiles[number], queries.order(number), distances)
            if view:
                view.add(panel, tree.rows(), 1 + (distances <= self._limits[view.tolerance]))
            sums = [distances.sum(), np.square(distances).sum(), distances.max()]
            within = [int(np.count_nonzero(distances <= limit)) for limit in self._limits]
            return spool.append(distances), sums, within

        with session.scope():
            with session.phase("distances"):
                values = PointValues(session, queries.store, np.float32) if file else None
                spool = session.spool()
                tiles = session.each(measure, range(len(queries)), _SEARCH_WORK * queries.count)
            if file and values:
                with session.phase("writing"):
                    self.warnings += write_points(session, values, ZERO, [file])
            if not queries.count or not others.count:
                return Distances(points=queries.count, within=(0,) * len(self._limits))
            blocks, sums, within = zip(*tiles, strict=True)
            totals, squares, maxima = zip(*sums, strict=True)
            with session.phase("percentiles"):
                median, p90, p95, p99 = quantiles(
                    lambda visit: session.each(lambda block: visit(spool.view(block)), blocks),
                    np.float64,
                    queries.count,
                    [0.5, 0.9, 0.95, 0.99],
                )
        return Distances(
            points=queries.count,
            within=tuple(np.sum(within, axis=0).tolist()),
            mean=math.fsum(totals) / queries.count,
            median=median,
            rmse=math.sqrt(math.fsum(squares) / queries.count),
            p90=p90,
            p95=p95,
            p99=p99,
            max=float(max(maxima)),
        )


def _with_normals(
    session: Session, a: Forest, b: Forest, there: Distances, back: Distances
) -> tuple[Distances, Distances]:
    from streameval.engine.normals import Normals

    with session.phase("normals"):
        ours, theirs = Normals(session, a), Normals(session, b)
        return (
            replace(there, normal_consistency=ours.agreement_with(theirs)),
            replace(back, normal_consistency=theirs.agreement_with(ours)),
        )


def _both(combine: Any, there: float | None, back: float | None) -> float | None:
    return None if there is None or back is None else float(combine([there, back]))
