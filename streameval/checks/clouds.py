"""Clouds that cannot be compared as they were read: by their columns, poses or systems."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from streameval.aliases import Array
from streameval.checks.readings import Margin, Reading, refuse_rivals
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.workers import kd_threads
from streameval.engine.storage.sources import are_finite, finite_sample, row_count
from streameval.errors import InputError
from streameval.geometry.moving import moved
from streameval.geometry.transforms import lengths
from streameval.inputs.options import CameraSettings
from streameval.sides.side import Side

if TYPE_CHECKING:
    from streameval.formats.clouds.crs import Crs

Reopen = Callable[[Side, dict[str, Any]], Side]  # under other values of some options
_Options = Reading[dict[str, Any]]
_BAD_ERROR, _CLOSE = 0.01, 0.03  # of the other cloud's size
_FACTOR = 5
_FEWEST_POINTS, _SAMPLE_POINTS, _PROBES = 100, 20_000, 400
_CHUNK_POINTS = 1 << 16
_REPROJECT = "reproject one of them"


def check_clouds(
    session: Session, reconstruction: Side, truth: Side, cameras: CameraSettings, reopen: Reopen
) -> None:
    """For a run with a low score: stop if a side fits far better when it is read another way."""
    for side, other in (reconstruction, truth), (truth, reconstruction):
        choices = _columns(side) or _conventions(side, cameras)
        reread = reopen
        if not choices and not reconstruction.alignment:
            choices, reread = _viewpoints(side), _at_viewpoints
        if len(choices) > 1:
            with kd_threads(1):
                _Comparison(session, side, other).run(choices, reread)


def _columns(side: Side) -> list[_Options]:
    """The default first."""
    role, parts = side.role, side.parts
    return [
        Reading(f"as the columns {names}", f"--{role}-columns {names}", {f"{role}_columns": it})
        for it in (parts[0].cloud.column_readings if parts else ())
        for names in [",".join(it)]
    ]


def _viewpoints(side: Side) -> list[_Options]:
    """Of PCD files that no project has placed."""
    clouds = [part.cloud for part in side.parts]
    if not any(it.viewpoint is not None and it.world_from_cloud is None for it in clouds):
        return []
    is_movable = side.role == "reconstruction" and len(clouds) == 1
    option = "that pose as --transform" if is_movable else "the poses in a MeshLab project"
    return [
        Reading("as stored", "the identity as --transform", {}),
        Reading("as moved by its VIEWPOINT", option, {}),
    ]


def _at_viewpoints(side: Side, _: dict[str, Any]) -> Side:
    parts = [replace(part, cloud=copy(part.cloud)) for part in side.parts]
    for part in parts:
        part.cloud.world_from_cloud = part.cloud.viewpoint
    return replace(side, parts=parts)


def _conventions(side: Side, settings: CameraSettings) -> list[_Options]:
    """Of the cameras that place a model's maps, unless the true ones have vouched for them."""
    steps = side.alignment.steps if side.alignment else ()
    cameras = side.files.cameras if side.role == "reconstruction" else None
    if not cameras or any(step.method == "cameras" for step in steps):
        return []
    from streameval.checks.poses import other_conventions
    from streameval.inputs.cameras import read_poses

    choices: list[_Options] = [Reading("with its cameras as they stand", "", {})]
    for it in other_conventions(read_poses(cameras, "estimate", settings), None, settings):
        stated = {
            f"estimate_{name}": v for name, v in it.value.estimate.convention._asdict().items()
        }
        choices.append(Reading(it.description, it.option, stated, it.default_option))
    return choices


class _Comparison:
    """Readings of one side against a sample of the other."""

    def __init__(self, session: Session, side: Side, other: Side) -> None:
        self._side = side
        self._matrix = np.array(side.alignment.matrix) if side.alignment else np.eye(4)
        self._own = finite_sample(session, side.in_world(float), _SAMPLE_POINTS)
        self._other = finite_sample(session, other.in_world(float), _SAMPLE_POINTS)
        self._step = row_count(side.stored) // _SAMPLE_POINTS + 1

    def run(self, choices: list[_Options], reopen: Reopen) -> None:
        if min(len(self._own), len(self._other)) < _FEWEST_POINTS:
            return
        low, high = np.quantile(self._other, [0.01, 0.99], axis=0)
        size = float(lengths(high - low))
        error = max(self._gaps(self._own))

        def measure(options: dict[str, Any]) -> float:
            if options is choices[0].value:
                return error
            with suppress(InputError):  # such as words in that column
                rival = reopen(self._side, options)
                # Its first chunk rules out most rivals without reading the whole file.
                if _gap(self._sample(rival, 1), self._other) * _FACTOR < error:
                    gaps = self._gaps(self._sample(rival))
                    return max(gaps) if min(gaps) < _CLOSE * size else np.nan
            return np.nan

        margin = Margin(_BAD_ERROR * size, _FACTOR, " m")
        refuse_rivals(self._side.name, choices[0], choices[1:], measure, margin)

    def _gaps(self, points: Array) -> tuple[float, float]:
        """Both ways, since columns of normals or colours make a clump that may lie on a surface."""
        return _gap(points, self._other), _gap(self._other, points)

    def _sample(self, opened: Side, most_chunks: int | None = None) -> Array:
        chunks = ((part, c) for part in opened.parts for c in part.cloud.chunks(_CHUNK_POINTS))
        pieces = [
            moved(chunk()[:: self._step], self._matrix @ part.world_from_stored, np.float64)
            for part, chunk in islice(chunks, most_chunks)
        ]
        points = np.concatenate([np.empty((0, 3)), *pieces])
        return points[are_finite(points)]


def _gap(points: Array, targets: Array) -> float:
    """The distance to `targets` that three quarters of the points are within."""
    from pykdtree.kdtree import KDTree

    if not len(points) or not len(targets):
        return np.inf
    distances = KDTree(targets).query(points[:: len(points) // _PROBES + 1], eps=0.1)[0]
    return float(np.sort(distances)[len(distances) * 3 // 4])


def check_systems(reconstruction: Side, truth: Side, *, has_matrix: bool, is_aligned: bool) -> None:
    """Refuse stated reference systems that make distances between the clouds meaningless."""
    of_reconstruction, of_truth = _systems(reconstruction), _systems(truth)
    # Only a matrix can undo a stretch of x and y, and nothing corrects the truth.
    stretched = of_truth if has_matrix else of_reconstruction + of_truth
    for name, system in stretched:
        if system.is_mercator:
            cause = "is in Web or World Mercator, whose metres shrink with latitude"
            raise InputError(name, f"{cause}; reproject it to a local system such as UTM")
    for systems in of_reconstruction, of_truth:
        _require_same(systems, systems, _REPROJECT)
    if not is_aligned:
        fix = f"{_REPROJECT}, or align with --transform, --cameras or --icp"
        _require_same(of_reconstruction, of_truth, fix)


def _systems(side: Side) -> list[tuple[str, "Crs"]]:
    """Each system that some part states, once, with that part's name."""
    stated = [(part.cloud.name, part.georeference.crs) for part in reversed(side.parts)]
    return list({id(crs): (name, crs) for name, crs in stated if crs}.values())


def _require_same(some: list[tuple[str, "Crs"]], others: list[tuple[str, "Crs"]], fix: str) -> None:
    for name, system in some:
        for other_name, other in others:
            if labels := system.difference(other):
                cause = f"is in {labels[0]}, but {other_name} is in {labels[1]}"
                raise InputError(name, f"{cause}; {fix}")
