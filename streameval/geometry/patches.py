"""A cloud's surface as small planes, each as wide as the surface is flat around its point.

The nearest neighbours of a lidar's point lie along its ring, and its noise along the beam, so their
plane is the beam's cone. Thinning at random widens the steps along a ring but not those between
rings, so the neighbours in a thinned cloud span the real surface.
"""

from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from streameval.aliases import Array
from streameval.geometry.planes import plane_normals

_NEIGHBOURS = 12
_THINNINGS = 25, 5  # neighbours are sought among one point in so many, and at last among all
_LEAST_THINNED = 200
_FLAT = 0.01  # the roughness at which a patch counts half
_EXACT = 0.001  # and that below which no smaller patch is tried
_NARROW = 0.1  # the variance along a patch's shorter side, over that along its longer side
_HOLLOW = 0.6  # of a patch's width
_TILT = 16.0  # the squared slope of bumps a little smaller than a patch, over their roughness


class Patches(NamedTuple):
    feet: Array  # the point's nearest on the plane
    middles: Array  # of the area that the neighbours span
    normals: Array
    roughness: Array  # the variance across the plane, over that along its shorter side; 1 if a line
    widths: Array  # the standard deviation along its shorter side
    areas: Array  # in proportion to what each point of the cloud covers there

    @property
    def flatness(self) -> Array:
        """A weight from 1 for a plane to nearly 0 for a line or a bush."""
        return _FLAT / (_FLAT + self.roughness)

    @property
    def variances(self) -> Array:
        """Of the normals' angles, if the roughness is noise."""
        return self.roughness / (_NEIGHBOURS - 3)

    @property
    def tilts(self) -> Array:
        """The squared angles by which the surface may lean, if the roughness is its shape."""
        return _TILT * self.roughness


class Surface:
    """Of at least twelve points in random order. Patches are fitted when first needed."""

    def __init__(self, points: Array) -> None:
        self.points, self.tree = points, KDTree(points)
        parts = [points[: len(points) // one_in] for one_in in _THINNINGS]
        self._levels = [(part, KDTree(part)) for part in parts if len(part) >= _LEAST_THINNED]
        self._levels.append((points, self.tree))
        vectors, numbers = np.zeros((3, *points.shape)), np.full((3, len(points)), np.inf)
        self._known = Patches(*vectors, *numbers)

    def patches(self, rows: Array) -> Patches:
        if len(new := np.unique(rows[np.isinf(self._known.roughness[rows])])):
            self._fit(new)
            self._demote_hollows(new)
        return Patches(*(values.take(rows, axis=0) for values in self._known))

    def _demote_hollows(self, rows: Array) -> None:
        """Patches with no point near their middle count as lines.

        One arc on a floor and one on the ceiling above it would pass for a wall.
        """
        gaps = self.tree.query(self._known.middles[rows])[0]
        self._known.roughness[rows[gaps > _HOLLOW * self._known.widths[rows]]] = 1

    def _fit(self, rows: Array) -> None:
        """A rough patch gives way to a smaller one that is flatter, and could be a part of it."""
        for points, tree in self._levels:
            if not len(rows):
                return
            neighbours = tree.query(self.points[rows], _NEIGHBOURS)[1]
            found = _fitted(self.points[rows], points.take(neighbours, axis=0), len(points))
            before = self._known.roughness[rows]
            turn = 1 - np.einsum("ij,ij->i", found.normals, self._known.normals[rows]) ** 2
            better = (found.roughness < before) & (turn <= _TILT * before)
            for known, values in zip(self._known, found, strict=True):
                known[rows[better]] = values[better]
            rows = rows[better & (found.roughness > _EXACT)]


def _fitted(points: Array, around: Array, among: int) -> Patches:
    """`around` each point lie its nearest neighbours `among` so many points."""
    centres, normals = np.einsum("ijk->ik", around) / _NEIGHBOURS, plane_normals(around)
    around -= centres[:, None]
    scatter = around.transpose(0, 2, 1) @ around / _NEIGHBOURS
    across = np.abs(np.einsum("ij,ijk,ik->i", normals, scatter, normals))
    # The other two eigenvalues follow from their mean, and from that of their squares.
    mean = (np.einsum("ijj->i", scatter) - across) / 2
    squares = (np.einsum("ijk,ijk->i", scatter, scatter) - across**2) / 2
    apart = np.sqrt(np.abs(squares - mean**2))
    shorter, longer = mean - apart, mean + apart
    roughness = np.divide(across, shorter, np.ones_like(mean), where=shorter > _NARROW * longer)
    feet = points - normals * np.einsum("ij,ij->i", points - centres, normals)[:, None]
    middles = centres + _skew(around, scatter, shorter, longer)
    return Patches(feet, middles, normals, roughness, np.sqrt(np.abs(shorter)), mean * among)


def _skew(offsets: Array, scatter: Array, shorter: Array, longer: Array) -> Array:
    """From the mean of points on two lines to halfway between them, however few one line has.

    That is half the third moment over the second, here in the plane of the two variances.
    """
    inverse = (shorter + longer)[:, None, None] * np.eye(3) - scatter  # times their product
    moments = np.einsum("ij,ijk->ik", np.einsum("ijk,ijk->ij", offsets @ inverse, offsets), offsets)
    divisors = 2 * _NEIGHBOURS * (shorter * longer)[:, None]
    return np.divide(moments, divisors, np.zeros_like(moments), where=divisors > 0)
