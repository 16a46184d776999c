"""How far the reconstruction lies in front of the truth or behind it, also at check points.

The sparser side asks, and the other's surface answers: its faces, or else its patches.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.spool import Storage
from streameval.engine.search.faces import Faces
from streameval.engine.search.forest import Forest
from streameval.engine.search.k_nearest import k_nearest
from streameval.engine.search.nearest import nearest_distances
from streameval.engine.search.neighbours import rows_at
from streameval.engine.search.tree import Tree
from streameval.engine.statistics.tiles import TileStatistics
from streameval.engine.storage.sources import are_finite, row_count
from streameval.engine.surfaces.m3c2 import CONFIDENCE, LEAST_AVERAGED, Comparison, Epoch, Offsets
from streameval.engine.surfaces.patches import is_drawn, scale_of
from streameval.geometry.planes import dots
from streameval.protocols.distance.measure import PerPoint, Target
from streameval.protocols.distance.positive_side import PositiveSide
from streameval.protocols.distance.result import CheckPoint, Signed
from streameval.sides.indexing import IndexedSide
from streameval.sides.side import Role

_MOST_UNNAMED, _MOST_NAMED = 1000, 20_000
_LEAST_UPWARD = 0.25  # of a unit normal. On a steeper surface a plumb line finds no height
_SPARSER = 1.5  # times the reconstruction's spacing, from which the truth asks
_AVERAGED, _TESTED = 16, 100_000  # against faces: points in one test, and about how many tests
_ROUNDING = 1e-9  # metres


class CheckPoints(NamedTuple):
    names: list[str]
    points: Array

    @classmethod
    def of(cls, truth: IndexedSide) -> "CheckPoints | None":
        """Those that are scored, in the order of their file; None if they are too many to list."""
        side, parts = truth, truth.parts
        count = row_count(side.stored)
        if count > _MOST_NAMED or any(part.cloud.faces for part in parts):
            return None
        given = [part.cloud.point_names() for part in parts]
        if count > _MOST_UNNAMED and not any(given):
            return None
        sources, names = side.in_world(np.float64), list[str]()
        for own, source in zip(given, sources, strict=True):
            names += own or [""] * source.count
        points = np.concatenate([source.read(0, source.count) for source in sources])
        rows = np.flatnonzero(are_finite(points))
        tree, order = Tree.build(points[rows])
        rows = np.sort(rows[order[nearest_distances(tree, truth.forest, 1e-6) < np.inf]])
        return (
            cls([names[row] or str(row + 1) for row in rows], points[rows]) if len(rows) else None
        )

    def residuals(self, measure: Callable[[Tree], Offsets]) -> tuple[CheckPoint, ...]:
        tree, order = Tree.build(self.points)
        found, back = measure(tree), np.argsort(order)
        offsets, upward = found.heights[back], found.normals[back, 2]
        verticals = offsets / np.where(np.abs(upward) >= _LEAST_UPWARD, upward, np.nan)
        rows = zip(
            self.names, self.points.tolist(), _known(offsets), _known(verticals), strict=True
        )
        return tuple(
            CheckPoint(name=name, position=(x, y, z), offset=offset, vertical=vertical)
            for name, (x, y, z), offset, vertical in rows
        )


def _known(values: Array) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def vertical_figures(points: Sequence[CheckPoint]) -> tuple[float | None, float | None]:
    """The mean and the RMSE, as ASPRS's accuracy standard asks for them."""
    errors = [point.vertical for point in points if point.vertical is not None]
    if not errors:
        return None, None
    squares = math.fsum(error * error for error in errors)
    return math.fsum(errors) / len(errors), math.sqrt(squares / len(errors))


class _Surface(Protocol):
    def offsets(self, queries: Tree) -> Offsets: ...


def signed_offsets(
    session: Session,
    reconstruction: IndexedSide,
    truth: IndexedSide,
    max_distance: float,
    targets: dict[Role, Target],
) -> tuple[Signed, list[str]]:
    """The figures, and warnings.

    The reconstruction's target gets offsets, and so does the truth's if that asks. Those that are
    served are taken out of `targets`.
    """
    if not reconstruction.forest.count:
        return Signed(points=0), []
    with session.storage(shares.SIGNED) as storage, session.phase("offsets"):
        pair = _Pair(session, storage, reconstruction, truth, max_distance)
        signed = pair.measured(pair.asker, targets.pop(pair.asker, None))
        if "reconstruction" in targets:
            pair.measured("reconstruction", targets.pop("reconstruction"))
    if not signed.points:
        pair.warnings.append(
            f"no point of the {pair.asker} lies over the other's surface, so there are no offsets"
        )
    return signed, list(dict.fromkeys(pair.warnings))


class _Pair:
    def __init__(
        self,
        session: Session,
        storage: Storage,
        reconstruction: IndexedSide,
        truth: IndexedSide,
        max_distance: float,
    ) -> None:
        self._session, self._storage, self._max_distance = session, storage, max_distance
        self._sides: dict[Role, IndexedSide] = {"reconstruction": reconstruction, "truth": truth}
        self._scales = {role: scale_of(session, side.forest) for role, side in self._sides.items()}
        self._positive = PositiveSide(session, storage, reconstruction, truth)
        self.warnings = self._positive.warnings
        is_sparser = self._scales["truth"].usual > _SPARSER * self._scales["reconstruction"].usual
        self.asker: Role = "truth" if is_sparser and not truth.faces else "reconstruction"

    def measured(self, role: Role, target: Target | None) -> Signed:
        session, asking = self._session, self._sides[role]
        listed = CheckPoints.of(asking) if role == "truth" else None
        surface = self._surface(role, averages=listed is None)

        def offsets(queries: Tree) -> Offsets:
            found = surface.offsets(queries)
            heights = found.heights if role == "reconstruction" else 0 - found.heights
            heights[np.abs(heights) > self._max_distance] = np.inf
            return found._replace(heights=heights)

        def measure(number: int) -> Array:
            heights, is_past, _ = offsets(asking.forest.tree(number))
            per_point.set(number, heights)
            significant.append(int(np.count_nonzero(is_past & np.isfinite(heights))))
            return heights

        with session.scope():
            per_point, significant = PerPoint(session, asking.forest, target), list[int]()
            spool = session.spool(share=shares.DISTANCES)
            heights = TileStatistics(session, spool, asking.forest, measure, has_gaps=True)
            signed = _summary(heights, sum(significant))
            if isinstance(surface, _Mesh) and signed.points:
                share = _significant_share(session, asking.forest, heights.of)
                signed = replace(signed, significant=share)
            self.warnings += per_point.deliver()
        signed = replace(signed, asked_by=role, unmatched=asking.forest.count - signed.points)
        if listed is None:
            return signed
        points = listed.residuals(offsets)
        mean, rmse = vertical_figures(points)
        return replace(signed, check_points=points, vertical_mean=mean, vertical_rmse=rmse)

    def _surface(self, role: Role, averages: bool) -> _Surface:
        other: Role = "reconstruction" if role == "truth" else "truth"
        asking, answering = self._sides[role], self._sides[other]
        if answering.faces and answering.faces is self._positive.winding:
            return _Mesh(answering.faces, None)
        comparison = Comparison(
            self._session,
            self._storage,
            Epoch(answering.answering, self._scales[other]),
            Epoch(asking.forest, self._scales[role]),
            partial(self._positive.orient, factor=-1 if role == "truth" else 1),
            averages,
        )
        return _Mesh(answering.faces, comparison) if answering.faces else comparison


class _Mesh:
    """Faces have no noise, so each point gets its exact distance, signed by their winding or else
    as their `samples` are.
    """

    def __init__(self, faces: Faces, samples: Comparison | None) -> None:
        self._faces, self._samples = faces, samples

    def offsets(self, queries: Tree) -> Offsets:
        distances, gaps, normals = self._faces.nearest(queries)
        if self._samples:
            is_turned = dots(normals, self._samples.offsets(queries).normals) < 0
            normals = np.where(is_turned[:, None], -normals, normals)
        along = dots(gaps, normals)
        heights = np.where(along < 0, -distances, distances)
        heights[distances > 2 * np.abs(along) + _ROUNDING] = np.nan  # beside the mesh's border
        return Offsets(heights, np.zeros(queries.size, bool), normals)


def _significant_share(session: Session, forest: Forest, heights: Callable[[int], Array]) -> float:
    """M3C2's test for a surface without noise, of the mean height of each point's neighbours."""

    def tested(number: int) -> tuple[int, int]:
        points = forest.tree(number).rows()
        points = points[is_drawn(points, _TESTED / forest.count) & np.isfinite(heights(number))]
        if not len(points):
            return 0, 0
        tree = Tree.build(points)[0]
        batches = k_nearest(tree, forest, min(_AVERAGED, forest.count))
        places = np.concatenate([found.places() for found in batches])
        near = rows_at(places, lambda tile: heights(tile).reshape(-1, 1), 1)[..., 0]
        known = np.isfinite(near)
        counts = np.maximum(known.sum(axis=1), 2)
        means = sum(np.where(known, near, 0).T) / counts
        errors = sum(np.square(np.where(known, near - means[:, None], 0)).T) / (
            counts * (counts - 1)
        )
        is_past = np.abs(means) > CONFIDENCE * np.sqrt(errors) + _ROUNDING
        return int(np.count_nonzero(is_past & (counts >= LEAST_AVERAGED))), len(points)

    past, count = map(sum, zip(*session.each(tested, range(len(forest))), strict=True))
    return past / max(count, 1)


def _summary(heights: TileStatistics, significant: int) -> Signed:
    if not heights.count:
        return Signed(points=0)
    return Signed(
        points=heights.count,
        mean=heights.mean(),
        median=heights.quantiles(0.5)[0],
        std=heights.std(),
        rmse=heights.rms(),
        significant=significant / heights.count,
    )
