"""The distances from each point of one cloud to the nearest of another, and their statistics."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.search.forest import Forest
from streameval.engine.search.nearest import nearest_distances
from streameval.engine.statistics.selection import quantiles
from streameval.engine.statistics.sums import exact_sum, rounded_mean
from streameval.engine.storage.spool import Block, Spool
from streameval.engine.storage.tiles import PointValues
from streameval.inputs.clouds.placing import ZERO
from streameval.pictures.error_clouds import FieldFile, write_points
from streameval.pictures.top_view import TopView
from streameval.results import Record

SEARCH_WORK = 6  # of one point, in units of sorting a point into its tile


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


class Measure:
    def __init__(
        self, session: Session, tolerances: tuple[float, ...], strict: bool, view: TopView | None
    ):
        """With `strict`, a distance equal to a tolerance is not within it."""
        self._session, self._view, self.warnings = session, view, list[str]()
        self._limits = np.nextafter(tolerances, -1) if strict else np.array(tolerances)

    def __call__(
        self, panel: int, queries: Forest, others: Forest, file: FieldFile | None
    ) -> Distances:
        session, view = self._session, self._view

        def measure(number: int) -> _TileDistances:
            tree = queries.tree(number)
            distances = nearest_distances(tree, others)
            if values:
                values.set(queries.tiles[number], queries.order(number), distances)
            if view:
                view.add(panel, tree.rows(), 1 + (distances <= self._limits[view.tolerance]))
            sums = exact_sum(distances), exact_sum(np.square(distances)), distances.max()
            within = [int(np.count_nonzero(distances <= limit)) for limit in self._limits]
            return _TileDistances(spool.append(distances), *sums, within)

        with session.scope():
            with session.phase("distances"):
                values = PointValues(session, queries.store, np.float32) if file else None
                spool = session.spool()
                tiles = session.each(measure, range(len(queries)), SEARCH_WORK * queries.count)
            if file and values:
                with session.phase("writing"):
                    self.warnings += write_points(session, values, ZERO, [file])
            if not queries.count or not others.count:
                return Distances(points=queries.count, within=(0,) * len(self._limits))
            with session.phase("percentiles"):
                return _summary(session, spool, tiles, queries.count)


class _TileDistances(NamedTuple):
    block: Block
    total: int  # exact, as is the next
    squares: int
    largest: float
    within: list[int]


def _summary(session: Session, spool: Spool, tiles: list[_TileDistances], count: int) -> Distances:
    def sweep(visit: Callable[[Array], None]) -> None:
        session.each(lambda tile: visit(spool.view(tile.block)), tiles)

    median, p90, p95, p99 = quantiles(sweep, np.float64, count, [0.5, 0.9, 0.95, 0.99])
    return Distances(
        points=count,
        within=tuple(np.sum([tile.within for tile in tiles], axis=0).tolist()),
        mean=rounded_mean(sum(tile.total for tile in tiles), count),
        median=median,
        rmse=math.sqrt(rounded_mean(sum(tile.squares for tile in tiles), count)),
        p90=p90,
        p95=p95,
        p99=p99,
        max=float(max(tile.largest for tile in tiles)),
    )
