"""Bringing one set of points onto another: a robust fit to pairs, and ICP."""

from dataclasses import dataclass
from random import Random

import numpy as np
from pykdtree.kdtree import KDTree

from streameval.aliases import Array
from streameval.geometry.planes import plane_normals
from streameval.geometry.rotations import matrices_from_quaternions
from streameval.geometry.transforms import (
    lengths,
    rms,
    spanned_dimensions,
    transformed,
    translation,
    umeyama,
)

_DRAWS = 300
_OUTLIER_MEDIANS = 4.0
_NORMAL_NEIGHBOURS = 12
_MOST_ROUNDS = 80


@dataclass(frozen=True)
class Fit:
    target_from_source: Array
    residual: float  # RMS over the pairs that were used
    used: int


def robust_similarity(source: Array, target: Array) -> Fit | None:
    """Least median of squares, then a refit without the outliers. None if all lie on a line."""
    random = Random(0)
    triples = (random.sample(range(len(source)), 3) for _ in range(_DRAWS))
    fits = [
        umeyama(source[triple], target[triple], True)
        for triple in triples
        if min(spanned_dimensions(source[triple]), spanned_dimensions(target[triple])) >= 2
    ]
    if not fits:
        return None

    def errors(fit: Array) -> Array:
        return lengths(transformed(fit, source) - target)

    # The three drawn pairs fit well by construction, so they must not decide the median.
    middle = min(len(source) // 2 + 1, len(source) - 1)
    best = min(fits, key=lambda fit: np.sort(errors(fit))[middle])
    for _ in range(3):
        good = errors(best) <= _OUTLIER_MEDIANS * np.sort(errors(best))[middle]
        best = umeyama(source[good], target[good], True)
    return Fit(best, rms(errors(best)[good]), int(good.sum()))


def icp(source: Array, target: Array, with_scale: bool) -> Fit:
    """Point-to-plane, with weights that tighten as the fit improves."""
    centre = np.median(target, axis=0)
    source, target = source - centre, np.unique(target - centre, axis=0)
    tree, matrix = KDTree(target), np.eye(4)
    normals = np.full_like(target, np.nan)  # estimated where needed
    size = np.median(lengths(target))
    for _ in range(_MOST_ROUNDS):
        points = transformed(matrix, source)
        distances, nearest = tree.query(points)
        close = distances <= _OUTLIER_MEDIANS * np.median(distances)
        points, nearest = points[close], nearest[close]
        new = np.unique(nearest[np.isnan(normals[nearest, 0])])
        if len(new):
            around = tree.query(target[new], min(_NORMAL_NEIGHBOURS, len(target)))[1]
            normals[new] = plane_normals(target[around])
        gaps = np.einsum("ij,ij->i", target[nearest] - points, normals[nearest])
        step = _plane_step(points / size, normals[nearest], gaps / size, with_scale)
        step[:3, 3] *= size
        matrix = step @ matrix
        if np.median(lengths(transformed(step, points) - points)) < 1e-5 * size:
            break
    return Fit(translation(centre) @ matrix @ translation(-centre), rms(gaps), len(gaps))


def _plane_step(points: Array, normals: Array, gaps: Array, with_scale: bool) -> Array:
    """The small motion that best closes `gaps` along `normals`."""
    columns = [np.cross(points, normals), normals]
    columns += [np.einsum("ij,ij->i", points, normals)[:, None]] * with_scale
    # Cauchy weights. The scale is a high quantile, so that walls count while the floor fits.
    weights = 1 / (1 + np.square(gaps / max(2 * np.quantile(np.abs(gaps), 0.75), 1e-12)))
    design = np.hstack(columns)
    weighted = design.T * weights
    motion = np.linalg.lstsq(weighted @ design, weighted @ gaps, rcond=1e-6)[0]
    step = translation(motion[3:6])
    step[:3, :3] = matrices_from_quaternions(np.r_[motion[:3] / 2, 1]) * np.exp(motion[6:].sum())
    return step
