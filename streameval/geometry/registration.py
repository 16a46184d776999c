"""A robust fit of one set of points to another, given their pairs."""

from dataclasses import dataclass
from random import Random

import numpy as np

from streameval.aliases import Array
from streameval.geometry.transforms import (
    lengths,
    rms,
    spanned_dimensions,
    transformed,
    umeyama,
)

_DRAWS = 300
_OUTLIER_MEDIANS = 4.0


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
