"""Sums and order statistics are exact."""

import math
from fractions import Fraction

import numpy as np
import pytest

from streameval.engine.statistics.selection import quantiles, select
from streameval.engine.statistics.tiles import exact_sum, rounded_mean


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sortable", [0, 7, 8])
def test_order_statistics_of_both_signs(dtype, sortable, monkeypatch):
    monkeypatch.setattr("streameval.engine.statistics.selection._SORTABLE", sortable)
    values = dtype([3, -0.1, 1e30, -7, 0.1, -1e-40, 3, 0])

    def sweep(visit):
        visit(values[:3]), visit(values[3:])

    assert select(sweep, dtype, 8, range(8)) == sorted(values.tolist())
    shares = [0.05, 0.2, 0.6]
    assert quantiles(sweep, dtype, 8, shares) == pytest.approx(np.quantile(values, shares))


def test_a_sum_is_exact_from_the_smallest_float_to_the_largest():
    values = [0, 5e-324, 2e-308, 3e-308, -0.1, 1 - 2**-53, 1.7e308, 1.7e308]
    assert exact_sum(np.array(values)) == sum(abs(Fraction(value)) for value in values) * 2**1074
    assert rounded_mean(exact_sum(np.array([1, np.inf])), 1 << 40) == math.inf


def test_sums_are_exact():
    values = np.array([1e308, 1e308, 5e-324, 0, 0.1, 2.0**-1022])
    assert exact_sum(values) == sum(map(Fraction, values)) * 2**1074
    assert rounded_mean(exact_sum(values[:2]), 2) == 1e308
    assert rounded_mean(exact_sum(np.array([1, np.inf])), 10**12) == np.inf
