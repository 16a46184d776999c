"""Occlusion by a cloud, as the surface that its points were taken from.

Each point gets a surfel: the ellipse that its nearest neighbours fill, in the plane that fits them,
as thick as they scatter. So surfels grow where a cloud is sparse, and end where a surface ends.

Some neighbourhoods are no plane. At a crease or a thin wall, a smaller one may be. Where noise or a
scanner's lines are the cause, a larger one is, and that is looked for among ever fewer points.
"""

import math

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import LANES
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.runtime.spool import Spool
from streameval.engine.search.forest import Forest
from streameval.engine.search.tree import Tree
from streameval.engine.storage.sources import Source, SpooledRows, surveyed
from streameval.engine.surfaces.normals import Fit, local_fits
from streameval.engine.visibility.occlusion import DepthBufferOccluder
from streameval.engine.visibility.pieces import Piece, Pieces, PieceWriter
from streameval.engine.visibility.raster import THICKNESS, TILT, Vector
from streameval.engine.visibility.subsampling import (
    WORKING_SHARE,
    draws_of,
    share_taken,
    subsample,
    thinned,
)
from streameval.geometry.planes import Symmetric, cross, normal_of_sums

# Neighbours, and the most depth to width of a plane. Few must be flatter, or chance would do.
_MANY, _FLAT = 24, 0.3
_FEW, _VERY_FLAT = 10, 0.18
_NARROW = 0.25  # the least width to length of a plane
# Surfels overlap many times, so a large cloud draws only a share of them, and all at its edges:
# those whose point lies off their centre by so much of their width.
_LEAST_INNER_SHARE, _OFF_CENTRE = 0.35, 0.4
_LEVELS, _THINNING = 4, 4  # each has so many times fewer points than the one before
_PATCH = 1.5  # in a patch of points with no plane, they are at most so much sparser than all points
# In standard deviations. The neighbours of a point on an edge fill half a disc, which ends at 1.6,
# and the surface goes on a little beyond its last points. Noise and creases widen the scatter, so
# the radius shrinks with the ratio of depth to width.
_RADIUS, _SHRINKING, _THICKNESS, _TILT = 1.7, 0.6, 3.2, 1.4
_ANY_TILT = 1e9
_THICKNESSES = 1e-6 * np.cumprod(np.full(256, 1.06))  # metres: the borders of a histogram
# A fit has a surfel's three corners, and then these standard deviations, from the least.
_DEPTH, _WIDTH, _LENGTH = range(9, 12)


def surfel_occluder(session: Session, points: Pieces) -> DepthBufferOccluder:
    """No surfel is thinner than the median, since a few points can lie flat by chance."""
    surfels = _Surfels(session, points)
    return DepthBufferOccluder(surfels.pieces, surfels.median_thickness)


def noise_of(session: Session, points: Pieces) -> float:
    """The usual standard deviation of a cloud across its surface."""
    with session.scope():
        return _Surfels(session, points).median_thickness / _THICKNESS


class _Surfels:
    def __init__(self, session: Session, points: Pieces) -> None:
        self._session, self._writer = session, PieceWriter(session, shares.OCCLUDING)
        self._inner_share = max(share_taken(points), _LEAST_INNER_SHARE)
        self._written: list[Piece | None] = []
        self._histograms = [np.zeros(len(_THICKNESSES), np.int64)]
        with session.scope():
            spool = session.spool(share=WORKING_SHARE)
            cloud = seeds = subsample(session, spool, points)
            for level in range(_LEVELS):
                if level:
                    cloud = thinned(session, spool, cloud, 1 / _THINNING**level)
                    seeds = thinned(session, spool, seeds, 1 / _THINNING**level)
                if seeds.count < _MANY:
                    break
                seeds = self._fit_level(spool, cloud, seeds, level)
        self.pieces, below = Pieces(self._writer, self._written), np.cumsum(sum(self._histograms))
        self.median_thickness = float(_THICKNESSES[np.searchsorted(below, below[-1] / 2)])

    def _fit_level(self, spool: Spool, cloud: Source, seeds: Source, level: int) -> Source:
        """Around those of the cloud's points that are `seeds`. Returns the ones with no plane."""
        session, left = self._session, SpooledRows(spool, 3, dtype=np.float64)
        with session.storage(WORKING_SHARE) as storage:
            forest = Forest(session, storage, [cloud])
            own = Forest(session, storage, [seeds]) if level else forest

            def fit(tile: int) -> None:
                if level:
                    left.append(self._fit_coarsely(own, tile, forest, _THINNING**level))
                else:
                    left.append(self._fit_finely(forest, tile))

            session.each(fit, range(len(own)))
        return surveyed(session, len(left), left.read)

    def _fit_finely(self, forest: Forest, tile: int) -> Array:
        tree = forest.tree(tile)
        points, fits = tree.rows(), local_fits(tree, forest, _MANY, _FIT, tile)
        is_flat = _are_flat(fits, _FLAT)
        self._count(fits[is_flat, _DEPTH], 1)
        is_drawn = ~is_flat | _are_outer(fits) | (draws_of(points) < self._inner_share)
        self._write(points[is_drawn], fits[is_drawn], _MANY, is_flat[is_drawn])
        if is_flat.all():
            return points[:0]
        tree = Tree.build(points[~is_flat])[0]
        points, fits = tree.rows(), local_fits(tree, forest, _FEW, _FIT)
        is_flat = _are_flat(fits, _VERY_FLAT)
        self._write(points[is_flat], fits[is_flat], _FEW)
        return points[~is_flat]

    def _fit_coarsely(self, seeds: Forest, tile: int, forest: Forest, weight: int) -> Array:
        """Only in whole patches: along a crease or a pole, large surfels would blur the outline."""
        tree = seeds.tree(tile)
        points, fits = tree.rows(), local_fits(tree, forest, _MANY, _FIT)
        in_patch = local_fits(tree, seeds, _MANY, _FIT)[:, _LENGTH] <= _PATCH * fits[:, _LENGTH]
        is_flat = in_patch & _are_flat(fits, _FLAT)
        self._count(fits[is_flat, _DEPTH], weight)
        self._write(points[is_flat], fits[is_flat], _MANY)
        return points[in_patch & ~is_flat]

    def _count(self, depths: Array, weight: int) -> None:
        bins = np.searchsorted(_THICKNESSES[:-1], _THICKNESS * depths)
        self._histograms.append(weight * np.bincount(bins, minlength=len(_THICKNESSES)))

    def _write(self, points: Array, fits: Array, k: int, is_flat: Array | bool = True) -> None:
        """One that is not flat may face any way, and so hides only what lies far behind it."""
        rows, depth, width = np.empty((len(points), TILT + 1)), fits[:, _DEPTH], fits[:, _WIDTH]
        rows[:, :THICKNESS] = fits[:, :_DEPTH] + np.tile(points, 3)
        rows[:, THICKNESS], rows[:, TILT] = _THICKNESS * np.where(is_flat, depth, width), _ANY_TILT
        np.divide(_TILT / _THICKNESS / math.sqrt(k), width, out=rows[:, TILT], where=is_flat)
        self._written.append(self._writer.write(rows, np.eye(4)))


def _are_flat(fits: Array, most: float) -> Array:
    depth, width, length = fits[:, _DEPTH:].T
    return (depth < most * width) & (width > _NARROW * length)


def _are_outer(fits: Array) -> Array:
    x, y, z = fits[:, :3].T
    return x * x + y * y + z * z > (_OFF_CENTRE * fits[:, _WIDTH]) ** 2


@kernel
def _fit(moments: Array, k: int, fits: Array) -> None:
    for leaf in range(len(moments)):
        for lane in range(LANES):
            s = moments[leaf, :, lane]
            products = s[3], s[4], s[5], s[6], s[7], s[8]
            _fit_one((s[0], s[1], s[2]), products, k, fits[leaf, :, lane])


_FIT = Fit(_fit, _LENGTH + 1)


@inlined
def _fit_one(sums: Vector, products: Symmetric, k: int, fit: Array) -> None:
    normal = normal_of_sums(sums, products, k)
    one = _perpendicular(normal)
    other = cross(normal, one)
    a = max(_covariance(sums, products, k, one, one), 1e-300)
    b, c = _covariance(sums, products, k, one, other), _covariance(sums, products, k, other, other)
    # Cholesky's factor of the covariance in the plane gives two conjugate half-axes.
    along, rest = math.sqrt(a), math.sqrt(max(c - b * b / a, 0.0))
    spread = math.sqrt((a - c) * (a - c) / 4 + b * b)
    fit[_DEPTH] = math.sqrt(max(_covariance(sums, products, k, normal, normal), 0.0))
    fit[_WIDTH] = math.sqrt(max((a + c) / 2 - spread, 0.0))
    fit[_LENGTH] = math.sqrt((a + c) / 2 + spread)
    radius = _RADIUS - _SHRINKING * min(fit[_DEPTH] / (fit[_WIDTH] + 1e-300), _FLAT)
    for axis in range(3):
        fit[axis] = centre = sums[axis] / k
        fit[3 + axis] = centre + radius * (along * one[axis] + b / along * other[axis])
        fit[6 + axis] = centre + radius * rest * other[axis]


@inlined
def _perpendicular(unit: Vector) -> Vector:
    x, y, z = cross(unit, (1.0, 0.0, 0.0) if abs(unit[0]) < 0.6 else (0.0, 1.0, 0.0))
    length = math.sqrt(x * x + y * y + z * z)
    return x / length, y / length, z / length


@inlined
def _covariance(sums: Vector, products: Symmetric, k: int, p: Vector, q: Vector) -> float:
    """Of the neighbours' coordinates along two directions."""
    (x, y, z), (xx, yy, zz, xy, xz, yz) = sums, products
    total = p[0] * (xx * q[0] + xy * q[1] + xz * q[2]) + p[1] * (xy * q[0] + yy * q[1] + yz * q[2])
    total += p[2] * (xz * q[0] + yz * q[1] + zz * q[2])
    means = (x * p[0] + y * p[1] + z * p[2]) * (x * q[0] + y * q[1] + z * q[2]) / k
    return (total - means) / k
