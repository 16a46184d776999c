"""Point-to-point ICP over all points, by the rules of Open3D's `registration_icp`.

Benchmarks define their alignment by it. `geometry.icp` is the more careful one that `--icp` uses.
Sums are taken tile by tile and merged in order, so threads and budget change no bit.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import (
    LANES,
    Lanes,
    convert,
    load,
    minimum,
    repeat,
    sqrt,
    store,
    where,
)
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.spool import aligned
from streameval.engine.search.forest import Forest
from streameval.engine.search.k_nearest import nearest_within
from streameval.engine.search.leaves import Packet, leaf_points, padded
from streameval.engine.search.neighbours import neighbour
from streameval.engine.search.walk import (
    squared_distances,
)
from streameval.engine.storage.sources import are_finite
from streameval.geometry.transforms import fit_to_moments, transformed, translation

# Where each sum over the pairs starts. Points and partners are taken from a pivot among them.
_COUNT, _SQUARES, _SPREAD, _POINTS, _PARTNERS, _PRODUCTS, _SUMS = 0, 1, 2, 3, 6, 9, 18
_ROUNDING = 1 + 1e-6  # covers that of distances that are kept as float32
_LEAST_BOUND = 1e-60  # bounds are exclusive, and float32 rounds smaller distances to nothing
_LOOK_AHEAD = 30  # iterations, as many as the benchmarks allow
_FAR = 0.5, 0.05  # of the distance limit, or of the paired points' radius, whichever is less


@dataclass(frozen=True)
class Registration:
    fixed_from_moving: Array
    matched: int  # moving points that end with a partner
    fitness: float  # their share
    rmse: float  # over them
    iterations: int
    converged: bool  # false if more iterations would carry it far, or if nothing has a partner


def point_to_point(
    session: Session,
    moving: Forest,
    fixed: Forest,
    max_distance: float,
    *,
    with_scale: bool = False,
    most_iterations: int = 30,
    fitness_change: float = 1e-6,
    rmse_change: float = 1e-6,
) -> Registration:
    """Align float64 forests, pairing each moving point with its nearest below `max_distance`.

    It ends once an update changes both fitness and RMSE by less than the given amounts. That
    can happen while it still moves, and fail to while it only trembles, so `converged` is judged
    by the motion itself.
    """
    if not moving.count or not fixed.count:
        return Registration(np.eye(4), 0, 0.0, 0.0, 0, converged=False)
    with session.scope():
        matcher = _Matcher(session, moving, fixed, max_distance)
        matrix = np.eye(4)
        pairs, iterations = matcher.pairs(matrix), 0
        while pairs.matched and iterations < most_iterations:
            matrix = pairs.best_step(with_scale) @ matrix
            before, pairs, iterations = pairs, matcher.pairs(matrix), iterations + 1
            share_is_steady = abs(pairs.matched - before.matched) / moving.count < fitness_change
            if share_is_steady and abs(pairs.rmse - before.rmse) < rmse_change:
                break
    converged = pairs.matched > 0 and pairs.have_settled(with_scale, max_distance)
    fitness = pairs.matched / moving.count
    return Registration(matrix, pairs.matched, fitness, pairs.rmse, iterations, converged)


class _Pairs(NamedTuple):
    sums: Array
    pivot: Array

    @property
    def matched(self) -> int:
        return int(self.sums[_COUNT])

    @property
    def rmse(self) -> float:
        return float(np.sqrt(self.sums[_SQUARES] / max(self.matched, 1)))

    def best_step(self, with_scale: bool) -> Array:
        means = self.sums / self.matched
        point, partner = means[_POINTS:_PARTNERS], means[_PARTNERS:_PRODUCTS]
        spread = float(means[_SPREAD] - point @ point)
        if spread <= 1e-14 * means[_SPREAD]:  # one point shows neither a turn nor a scale
            return translation(partner - point)
        products = means[_PRODUCTS:].reshape(3, 3) - np.outer(partner, point)
        means_in_world = point + self.pivot, partner + self.pivot
        return fit_to_moments(*means_in_world, products, spread if with_scale else None)

    def have_settled(self, with_scale: bool, limit: float) -> bool:
        """Whether the points would stay near if they went on at the pace of the next step."""
        means, step = self.sums / self.matched, self.best_step(with_scale)
        point = means[_POINTS:_PARTNERS]
        radius = np.sqrt(max(means[_SPREAD] - point @ point, 0))
        shift = transformed(step, point + self.pivot) - (point + self.pivot)
        turn = np.linalg.norm(step[:3, :3] - np.eye(3)) * radius / np.sqrt(3)
        pace = np.hypot(np.linalg.norm(shift), turn)
        far = min(_FAR[0] * limit, _FAR[1] * radius)
        # A step takes its own square off the mean square distance, so only so many can follow.
        return bool(_LOOK_AHEAD * pace <= far or means[_SQUARES] <= far * pace)


class _Matcher:
    """Keeps each point's last distance: with how far the point has moved, that bounds the next."""

    def __init__(self, session: Session, moving: Forest, fixed: Forest, limit: float) -> None:
        self._session, self._moving, self._fixed = session, moving, fixed
        self._squared_limit, self._last = float(limit) ** 2, np.eye(4)
        sizes = [padded(tile.count) for tile in moving.tiles]
        self._spool = session.spool(4 * sum(sizes))
        self._distances = [self._spool.append(np.full(n, np.inf, np.float32)) for n in sizes]
        sample = np.vstack([source.sample for source in fixed.tiling.sources])
        sample = np.vstack([sample[are_finite(sample)], fixed.boxes[:, :3]])
        self._pivot = np.sort(sample, axis=0)[len(sample) // 2].copy()

    def pairs(self, matrix: Array) -> _Pairs:
        def sums_of(number: int) -> Array:
            tree, distances = self._moving.tree(number), self._spool.view(self._distances[number])
            points, bounds = aligned(tree.points.shape, float), aligned(distances.shape, float)
            _move(tree.points, self._last, matrix, distances, self._squared_limit, points, bounds)
            partners = nearest_within(tree.refitted(points), self._fixed, bounds).ranks
            bounds[tree.size :] = np.inf  # the lanes that fill the last leaf
            sums = np.zeros(_SUMS * LANES)
            _add_pairs(points, partners, bounds, self._squared_limit, self._pivot, distances, sums)
            return sums.reshape(_SUMS, LANES).sum(axis=1)

        sums = self._session.each(sums_of, range(len(self._moving)))
        self._last = matrix
        return _Pairs(np.sum(sums, axis=0), self._pivot)


@kernel
def _move(
    stored: Array,
    last: Array,
    matrix: Array,
    distances: Array,
    squared_limit: float,
    points: Array,
    bounds: Array,
) -> None:
    for leaf in range(len(bounds) // LANES):
        packet = leaf_points(stored, leaf)
        moved = _transformed(matrix, packet)
        for axis in range(3):
            store(points, LANES * (3 * leaf + axis), moved[axis])
        travelled = sqrt(squared_distances(moved, _transformed(last, packet)))
        reach = (convert(load(distances, LANES * leaf), np.float64) + travelled) * _ROUNDING
        store(bounds, LANES * leaf, minimum(reach * reach + _LEAST_BOUND, squared_limit))


@inlined
def _transformed(matrix: Array, packet: Packet) -> Packet:
    return _row(matrix[0], packet), _row(matrix[1], packet), _row(matrix[2], packet)


@inlined
def _row(row: Array, packet: Packet) -> Lanes:
    return packet[0] * row[0] + packet[1] * row[1] + packet[2] * row[2] + row[3]


@kernel
def _add_pairs(
    points: Array,
    partners: Array,
    squares: Array,
    squared_limit: float,
    pivot: Array,
    distances: Array,
    sums: Array,
) -> None:
    """Also notes each point's distance, which is the limit or more if it has no partner."""
    for leaf in range(len(squares) // LANES):
        squared = load(squares, LANES * leaf)
        store(distances, LANES * leaf, convert(sqrt(squared), np.float32))
        paired = squared < squared_limit
        point = _from_pivot(leaf_points(points, leaf), pivot, paired)
        partner = _from_pivot(neighbour(partners[leaf], 0), pivot, paired)
        _add(sums, _COUNT, where(paired, repeat(1.0), 0))
        _add(sums, _SQUARES, where(paired, squared, 0))
        _add(sums, _SPREAD, squared_distances(point, (0.0, 0.0, 0.0)))
        for axis in range(3):
            _add(sums, _POINTS + axis, point[axis])
            _add(sums, _PARTNERS + axis, partner[axis])
            for other in range(3):
                _add(sums, _PRODUCTS + 3 * axis + other, partner[axis] * point[other])


@inlined
def _from_pivot(packet: Packet, pivot: Array, paired: Lanes) -> Packet:
    x, y, z = packet[0] - pivot[0], packet[1] - pivot[1], packet[2] - pivot[2]
    return where(paired, x, 0), where(paired, y, 0), where(paired, z, 0)


@inlined
def _add(sums: Array, number: int, values: Lanes) -> None:
    store(sums, LANES * number, load(sums, LANES * number) + values)
