"""Sums without rounding, so that no order or grouping of the values changes a bit of a mean."""

import math

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import kernel

_FRACTION_BITS, _INFINITE_EXPONENT = 52, 2047
_HALF_BITS = 26  # a significand is added in two halves, so 2³⁶ of them fit an int64
_UNIT_BITS = 1074  # the smallest float64 is 2⁻¹⁰⁷⁴
_INFINITY = 1 << 4096  # overflows whatever count it is divided by


def exact_sum(values: Array) -> int:
    """The sum of the magnitudes of contiguous float64 values, in units of the smallest float."""
    bins = np.zeros((_INFINITE_EXPONENT + 1, 2), np.int64)
    _add(values.view(np.int64), bins)
    total = _INFINITY if bins[_INFINITE_EXPONENT].any() else 0
    for exponent in np.flatnonzero(bins[:, 0] | bins[:, 1]).tolist():
        high, low = bins[exponent].tolist()
        total += ((high << _HALF_BITS) + low) << max(exponent - 1, 0)
    return total


def rounded_mean(total: int, count: int) -> float:
    """From the total of exact sums."""
    try:
        return total / (count << _UNIT_BITS)
    except OverflowError:
        return math.inf


@kernel
def _add(words: Array, bins: Array) -> None:
    for position in range(len(words)):
        exponent = words[position] >> _FRACTION_BITS & _INFINITE_EXPONENT
        significand = words[position] & ((1 << _FRACTION_BITS) - 1)
        significand |= min(exponent, 1) << _FRACTION_BITS  # the leading 1, unless subnormal
        bins[np.uint64(exponent), 0] += significand >> _HALF_BITS
        bins[np.uint64(exponent), 1] += significand & ((1 << _HALF_BITS) - 1)
