"""Point-to-plane ICP for clouds that may share only a small part, or be scanned in lines.

Two rules keep it from doing harm. A pair counts only if each point is about the other's nearest,
which no point beyond the other cloud's edge is. And it makes only motions that the pairs prove.

It goes from coarse to fine. Wide gaps count at first, because the few walls that show an offset
would be outliers among all the floor that fits anywhere.
"""

from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from streameval.aliases import Array
from streameval.geometry.patches import Patches, Surface
from streameval.geometry.rotations import matrices_from_quaternions
from streameval.geometry.transforms import lengths, median, rms, scale_of, transformed, translation

LEAST_POINTS = 20
_MOST_ROUNDS = 30  # of each stage
_NARROWING = 3.0  # from one coarse stage to the next
_MOST_STAGES = 6
_NEAR = 0.3  # of the smaller cloud's radius
_LEAST_OVERLAP = 0.02
_MUTUAL = 2.0  # a pair may be this many times as long as the way back
_OUTLIER_MEDIANS = 4.0
_PROOF = 3.0  # standard errors
_STILL = 0.02  # of the width of the gaps that count
_LEAST_SUPPORT = 0.8  # the share of what fits nearby that must fit after the coarse stages too
_MOVING_POINTS = 40_000
_FEW_POINTS = 5_000


class Refinement(NamedTuple):
    target_from_source: Array
    residual: float  # RMS over the pairs that were used, along their normals
    used: int
    converged: bool  # false if it was still on its way in the last rounds


class _Stage(NamedTuple):
    points: int
    least_width: float = 0  # gaps up to this count fully, however well the others fit
    # Normals that tilt by chance make any motion seem to show. It must show this many times more.
    firmness: float = 3


class _Pairs(NamedTuple):
    points: Array  # in the source's frame
    patches: Patches  # around each partner
    gaps: Array  # from the moved point to its partner, along the normal
    squared_asides: Array  # and at right angles to it

    @property
    def spread(self) -> float:
        """Of the gaps. It is a high quantile, so that walls count while the floor fits."""
        return max(float(np.quantile(np.abs(self.gaps), 0.75)), 1e-12)

    def weights(self, width: float) -> Array:
        # Near a scanner, surfaces count by their area, and not by their many points.
        areas = np.minimum(self.patches.areas, median(self.patches.areas))
        # A gap is less sure, the further aside its partner lies on a surface that may bend.
        squares = np.square(self.gaps) + self.patches.tilts * self.squared_asides
        return areas * self.patches.flatness * _cauchy(squares, width)

    def support(self, width: float) -> float:
        """How many of them fit to about `width`. Those on flat patches count most."""
        return float(self.patches.flatness @ _cauchy(np.square(self.gaps), width))

    def apart(self, one: Array, other: Array) -> float:
        """How far from each other two matrices put the points."""
        return median(lengths(transformed(one - other, self.points[:200])))


class _Fit(NamedTuple):
    matrix: Array
    pairs: _Pairs  # of the last round
    converged: bool


def icp(source: Array, target: Array, with_scale: bool) -> Refinement | None:
    """Both are samples in random order, of at least `LEAST_POINTS` distinct points.

    None if the clouds lose touch.
    """
    centre = np.median(target, axis=0)
    matcher = _Matcher(source - centre, target - centre)
    start = _better_start(matcher, _coarse_fit(matcher, with_scale), with_scale)
    fit = _settled(matcher, start, _Stage(_MOVING_POINTS), with_scale)
    if fit is None:
        return None
    target_from_source = translation(centre) @ fit.matrix @ translation(-centre)
    return Refinement(target_from_source, rms(fit.pairs.gaps), len(fit.pairs.gaps), fit.converged)


def _coarse_fit(matcher: "_Matcher", with_scale: bool) -> _Fit | None:
    matrix = np.eye(4)
    for width in matcher.reach / _NARROWING ** np.arange(_MOST_STAGES):
        # Far down a corridor, a lidar's rings look a little like an end wall: ask for more.
        fit = _settled(matcher, matrix, _Stage(_FEW_POINTS, width, firmness=8), with_scale)
        if fit is None or width < _NARROWING * fit.pairs.spread:
            break
        matrix = fit.matrix
    return fit


def _better_start(matcher: "_Matcher", coarse: _Fit | None, with_scale: bool) -> Array:
    """The coarse fit, unless it is no news, or spoils what fits without it.

    Wide gaps also let false partners pull, such as a scanner's shell of missed returns.
    """
    given = np.eye(4)
    if coarse is None or coarse.pairs.apart(coarse.matrix, given) <= coarse.pairs.spread:
        return given
    nearby = _settled(matcher, given, _Stage(_FEW_POINTS), with_scale)
    if nearby is None:
        return coarse.matrix
    apart = nearby.pairs.apart(coarse.matrix, nearby.matrix)
    if apart <= 5 * nearby.pairs.spread:
        return nearby.matrix
    width = 5 * nearby.pairs.spread + apart / 50  # the second part is for clouds without noise
    moved = matcher.pairs_of(nearby.pairs.points, coarse.matrix)
    is_spoilt = moved.support(width) < _LEAST_SUPPORT * nearby.pairs.support(width)
    return nearby.matrix if is_spoilt else coarse.matrix


def _settled(matcher: "_Matcher", start: Array, stage: _Stage, with_scale: bool) -> _Fit | None:
    """The points move until they rest, or come back to where they have just been."""
    path = [start]
    for _ in range(_MOST_ROUNDS):
        pairs = matcher.mutual_pairs(path[-1], stage)
        if not len(pairs.gaps):
            return None
        width = max(2 * pairs.spread, stage.least_width)
        matrix = _proven_step(pairs, width, stage.firmness, with_scale) @ path[-1]
        ways = [pairs.apart(matrix, earlier) for earlier in path[-10:]]
        if min(ways) <= max(_STILL * width, 1e-6 * matcher.reach):
            return _Fit(matrix, pairs, converged=True)
        path.append(matrix)
    return _Fit(matrix, pairs, converged=ways[0] <= width)


class _Matcher:
    """Pairs the source's points that are near the target, however few of them are."""

    def __init__(self, source: Array, target: Array) -> None:
        self._target = Surface(target)
        tree, probes = self._target.tree, source[:: len(source) // 2000 + 1]
        distances = np.sort(tree.query(probes, eps=0.5)[0])
        touching = distances[max(int(_LEAST_OVERLAP * len(probes)), 5)]
        self.reach = max(_NEAR * min(_radius(source), _radius(target)), 2 * float(touching))
        tried = source[: int(_MOVING_POINTS / np.mean(distances <= self.reach))]
        near = np.isfinite(tree.query(tried, eps=0.5, distance_upper_bound=1.5 * self.reach)[0])
        self._moving = tried[near][:_MOVING_POINTS]
        self._moving_tree = KDTree(self._moving)

    def pairs_of(self, points: Array, matrix: Array) -> _Pairs:
        nearest = self._target.tree.query(transformed(matrix, points))[1]
        return self._paired(points, matrix, nearest)

    def mutual_pairs(self, matrix: Array, stage: _Stage) -> _Pairs:
        points, tree = self._moving[: stage.points], self._target.tree
        there, nearest = tree.query(transformed(matrix, points), distance_upper_bound=self.reach)
        kept = np.flatnonzero(np.isfinite(there))
        if len(kept):
            partners = transformed(np.linalg.inv(matrix), self._target.points[nearest[kept]])
            back = scale_of(matrix) * self._moving_tree.query(partners)[0]
            kept = kept[there[kept] <= _MUTUAL * back + 1e-9 * self.reach]  # the inverse rounds
        if len(kept):
            longest = _OUTLIER_MEDIANS * max(median(there[kept]), stage.least_width)
            kept = kept[there[kept] <= longest]
        return self._paired(points[kept], matrix, nearest[kept])

    def _paired(self, points: Array, matrix: Array, nearest: Array) -> _Pairs:
        patches = self._target.patches(nearest)
        offsets = self._target.points[nearest] - transformed(matrix, points)
        gaps = np.einsum("ij,ij->i", offsets, patches.normals)
        return _Pairs(points, patches, gaps, np.square(lengths(offsets)) - np.square(gaps))


def _radius(points: Array) -> float:
    """It holds nine points in ten: half of a scan can lie at the scanner's feet."""
    some = points[:_FEW_POINTS]
    return float(np.quantile(lengths(some - np.median(some, axis=0)), 0.9))


def _cauchy(squares: Array, width: float) -> Array:
    return 1 / (1 + squares / width**2)


def _proven_step(pairs: _Pairs, width: float, firmness: float, with_scale: bool) -> Array:
    """The small motion that best closes the gaps, without its parts that noise could explain."""
    # Levers end on the smoothed target: at the noisy points, shrinking would seem to close gaps.
    feet, normals = pairs.patches.feet, pairs.patches.normals
    pivot = feet.mean(axis=0)
    size = max(rms(lengths(feet - pivot)), 1e-12)
    levers, weights = (feet - pivot) / size, pairs.weights(width)
    by_chance = _squared_ways(levers, weights * pairs.patches.variances, with_scale)
    units = _unit_motions(levers, weights, with_scale)
    design, least = _design(levers, normals, with_scale) @ units, units.T @ by_chance @ units
    motion = units @ _proven_solution(design, pairs.gaps / size, weights, firmness * least)
    step = translation(motion[3:6] * size)
    step[:3, :3] = matrices_from_quaternions(np.r_[motion[:3] / 2, 1]) * np.exp(motion[6:].sum())
    return translation(pivot) @ step @ translation(-pivot)


def _design(levers: Array, normals: Array, with_scale: bool) -> Array:
    """How far each point goes along its normal under three turns, three shifts and a growth."""
    growth = [np.einsum("ij,ij->i", levers, normals)[:, None]] * with_scale
    return np.hstack([np.cross(levers, normals), normals, *growth])


def _unit_motions(levers: Array, weights: Array, with_scale: bool) -> Array:
    """Independent motions, as columns, that each move the points equally far.

    In radians, a long tunnel's roll is as weak as a slide along it, and would get mixed with one.
    """
    squares, motions = np.linalg.eigh(_squared_ways(levers, weights, with_scale))
    return motions / np.sqrt(np.maximum(squares, 1e-6 * squares.max()))


def _squared_ways(levers: Array, weights: Array, with_scale: bool) -> Array:
    """The weighted sum of squares of how far a motion moves the points, as a matrix.

    Weighted by the normals' variances, it is what their errors add to the normal equations.
    """
    some = slice(None, None, len(levers) // 2000 + 1)
    axes = np.tile(np.eye(3), (len(levers[some]), 1))
    design = _design(levers[some].repeat(3, axis=0), axes, with_scale)
    return design.T * weights[some].repeat(3) @ design * some.step


def _proven_solution(design: Array, gaps: Array, weights: Array, least_stiffness: Array) -> Array:
    """Weighted least squares, along only those principal motions that the gaps pull on clearly."""
    stiffness, motions = np.linalg.eigh(design.T * weights @ design)
    pulls = design @ motions * (weights * gaps)[:, None]
    pull, doubt = pulls.sum(axis=0), lengths(pulls.T)
    least = np.maximum(np.diag(motions.T @ least_stiffness @ motions), 1e-6 * stiffness.max())
    proven = (np.abs(pull) > _PROOF * doubt) & (stiffness > least)
    return motions[:, proven] @ (pull[proven] / stiffness[proven])
