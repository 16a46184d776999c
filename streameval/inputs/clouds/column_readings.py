"""Whether a cloud without a header scored badly because it was read by the wrong columns."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.storage.placing import moved
from streameval.engine.storage.sources import are_finite, finite_sample, row_count
from streameval.errors import InputError
from streameval.formats.clouds.columns import Columns
from streameval.geometry.transforms import lengths
from streameval.inputs.clouds.kd_threads import kd_threads
from streameval.inputs.clouds.layouts import Layout
from streameval.inputs.clouds.opening import OpenedSide, open_side
from streameval.inputs.clouds.placing import Side
from streameval.inputs.clouds.settings import CloudSettings
from streameval.inputs.rivals import Reading, refuse_rivals

_GOOD_SCORE = 0.5
_BAD_ERROR = 0.03  # of the other cloud's size
_FACTOR = 5
_FEWEST_POINTS, _SAMPLE_POINTS, _PROBES = 100, 20_000, 400
_CHUNK_POINTS = 1 << 16


def check_columns(
    session: Session, reconstruction: Side, truth: Side, settings: CloudSettings, score: float
) -> None:
    """`score` is the run's F-score: a good run is not looked at again."""
    if score >= _GOOD_SCORE:
        return
    for side, other in (reconstruction, truth), (truth, reconstruction):
        parts = side.opened.parts
        readings = parts[0].cloud.column_readings if parts else ()
        if len(readings) > 1:
            with kd_threads(1):
                _Comparison(session, side, other).run(readings, settings)


class _Comparison:
    """Readings of one side against a sample of the other."""

    def __init__(self, session: Session, side: Side, other: Side) -> None:
        self._name, self._role = side.opened.name, side.opened.role
        self._matrix = np.array(side.alignment.matrix) if side.alignment else np.eye(4)
        self._own = finite_sample(session, side.in_world(float), _SAMPLE_POINTS)
        self._other = finite_sample(session, other.in_world(float), _SAMPLE_POINTS)
        self._step = row_count(side.stored) // _SAMPLE_POINTS + 1

    def run(self, readings: tuple[Columns, ...], settings: CloudSettings) -> None:
        if min(len(self._own), len(self._other)) < _FEWEST_POINTS:
            return
        low, high = np.quantile(self._other, [0.01, 0.99], axis=0)
        bad = _BAD_ERROR * float(lengths(high - low))
        default = self._reading(readings[0], max(self._gaps(self._own)))

        def rivals() -> Iterator[Reading]:
            for columns in readings[1:]:
                with suppress(InputError):  # such as words in that column
                    changed = settings.changed(**{f"{self._role}_columns": columns})
                    rival = open_side(self._role, Layout(self._name), changed)
                    # Its first chunk rules out most rivals without reading the whole file.
                    if _gap(self._sample(rival, 1), self._other) * _FACTOR < default.error:
                        gaps = self._gaps(self._sample(rival))
                        if min(gaps) < bad:
                            yield self._reading(columns, max(gaps))

        refuse_rivals(self._name, default, rivals(), bad=bad, factor=_FACTOR, unit=" m")

    def _reading(self, columns: Columns, error: float) -> Reading:
        names = ",".join(columns)
        return Reading(f"as the columns {names}", f"--{self._role}-columns {names}", error)

    def _gaps(self, points: Array) -> tuple[float, float]:
        """Both ways, since columns of normals or colours make a clump that may lie on a surface."""
        return _gap(points, self._other), _gap(self._other, points)

    def _sample(self, opened: OpenedSide, most_chunks: int | None = None) -> Array:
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
