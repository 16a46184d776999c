"""4×4 transforms, and the least-squares fit of one set of points to another."""

from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError, blaming


def affine_matrix(values: Any, name: str) -> Array:
    """A finite float64 4×4 from 16 numbers, or from the 12 of its upper rows."""
    with blaming(name, "is not made of numbers", ValueError, TypeError):
        numbers = np.array(values, np.float64).ravel()
    if len(numbers) not in (12, 16) or not np.isfinite(numbers).all():
        raise InputError(name, f"must be 16 finite numbers; found {len(numbers)} values")
    matrix = np.vstack([numbers[:12].reshape(3, 4), [0, 0, 0, 1]])
    if np.abs(numbers[12:] - matrix[3, : len(numbers) - 12]).max(initial=0) > 1e-9:
        raise InputError(name, "must end with the row 0 0 0 1; is it transposed?")
    return matrix


def translation(offset: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    return matrix


def transformed(b_from_a: Array, points: Array) -> Array:
    return points @ b_from_a[:3, :3].T + b_from_a[:3, 3]


def distortion(poses: Array) -> Array:
    """How far (..., 4, 4) poses are from rigid: the largest entry of `R Rᵀ - I`."""
    linear = poses[..., :3, :3]
    return np.abs(linear @ linear.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2))


def scale_of(similarity: Array) -> float:
    return float(np.cbrt(abs(np.linalg.det(similarity[:3, :3]))))


def spanned_dimensions(points: Array) -> int:
    """0 if all points coincide, 1 if they lie on a line, and so on, up to rounding."""
    centred = points - points[0]
    centred -= centred.mean(axis=0)
    spreads = np.sqrt(np.abs(np.linalg.eigvalsh(centred.T @ centred / len(points))))
    return int((spreads > max(1e-7 * spreads.max(), 1e-14 * np.abs(points[0]).max())).sum())


def umeyama(source: Array, target: Array, with_scale: bool) -> Array:
    """The `target_from_source` with the least squared error. `source` must not be one point."""
    source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
    centred = source - source_mean
    spread = float(np.vdot(centred, centred)) if with_scale else None
    return fit_to_moments(source_mean, target_mean, (target - target_mean).T @ centred, spread)


def fit_to_moments(
    source_mean: Array, target_mean: Array, products: Array, spread: float | None
) -> Array:
    """Umeyama's fit from sums over centred pairs: `target sourceᵀ`, and for a scale `|source|²`."""
    u, spreads, vt = np.linalg.svd(products)
    signs = np.array([1, 1, np.sign(np.linalg.det(u) * np.linalg.det(vt))])
    scale = 1 if spread is None else spreads @ signs / spread
    matrix = np.eye(4)
    matrix[:3, :3] = scale * (u * signs) @ vt
    matrix[:3, 3] = target_mean - matrix[:3, :3] @ source_mean
    return matrix


def lengths(vectors: Array) -> Array:
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def rms(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


def median(values: Array) -> float:
    """`np.median` imports masked arrays, which takes longer than scoring a small trajectory."""
    middle = [(len(values) - 1) // 2, len(values) // 2]
    return float(np.partition(values, middle)[middle].mean())
