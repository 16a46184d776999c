"""Each lane operation against its definition in numpy, at the edges of each type."""

import inspect
import operator
from functools import cache
from itertools import product

import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from streameval.compiled import lanes
from streameval.compiled.jit import inlined, kernel
from streameval.compiled.lanes import LANES, load, store, where

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
compiled_only = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

FLOATS = [np.float32, np.float64]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
NUMBERS = FLOATS + INTEGERS
ON_MASKS = [name for name, (*_, on_masks) in lanes.OPERATORS.items() if on_masks]
PUBLIC = {
    name
    for name, value in vars(lanes).items()
    if inspect.isfunction(value) and value.__module__ == lanes.__name__ and name[0] != "_"
}
TESTED = set()


def covers(*names):
    TESTED.update(names)
    return lambda test: test


def edges(dtype):
    """Around the ends and the widths of every type."""
    powers = [sign * 2**power for sign in (1, -1) for power in (3, 4, 5, 6, 7, 8, 15, 16, 24)]
    powers += [sign * 2**power for sign in (1, -1) for power in (31, 32, 53, 63, 64)]
    whole = sorted({power + step for power in [0, *powers] for step in (-1, 0, 1)})
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        return np.array([each for each in whole if limits.min <= each <= limits.max], dtype)
    limits, whole = np.finfo(dtype), np.array(list(map(float, whole)), dtype)
    odd = np.array([0, 0.5, 1.5, 255.9, limits.smallest_subnormal, limits.max, np.inf], dtype)
    return np.r_[whole, np.nextafter(whole, dtype(0)), odd, -odd, dtype(np.nan)]


def in_vectors(values):
    return np.resize(values, -(-len(values) // LANES) * LANES)


def pairs(dtype):
    return [in_vectors(each.ravel()) for each in np.meshgrid(edges(dtype), edges(dtype))]


@cache
def over_vectors(operation):
    """Stores a mask as 0 and 1, and a scalar in every lane."""

    def loop(a, b, out):
        for start in range(0, len(out), LANES):
            store(out, start, part(load(a, start), load(b, start)))

    part = inlined(operation)
    compiled = kernel(loop)
    if hasattr(compiled, "_cache"):  # closures would only litter it
        compiled._cache = numba.core.caching.NullCache()
    return compiled


def apply(operation, a, b, dtype):
    out = np.empty(len(a), dtype)
    over_vectors(operation)(a, b, out)
    return out


def assert_same(actual, expected):
    """Zeros have signs too."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert (np.signbit(actual) == np.signbit(expected))[actual == 0].all()


def operator_cases():
    for name, (on_floats, on_integers, _) in lanes.OPERATORS.items():
        # Between these, only shifts tell one width from another.
        integers = INTEGERS if "shift" in name else [np.int8, np.uint8, np.int64, np.uint64]
        yield from product([name], FLOATS * bool(on_floats) + integers * bool(on_integers))


@pytest.mark.parametrize(("name", "dtype"), list(operator_cases()))
def test_operators(name, dtype):
    function, (a, b) = getattr(operator, f"__{name}__"), pairs(dtype)
    expected = function(a, b)
    if expected.dtype == bool:
        actual = apply(lambda a, b: lanes.convert(function(a, b), np.uint8), a, b, np.uint8) > 0
    else:
        actual = apply(lambda a, b: function(a, b), a, b, dtype)
    assert_same(actual, expected)


@pytest.mark.parametrize("name", ON_MASKS)
def test_operators_on_masks(name):
    function, (a, b) = getattr(operator, f"__{name}__"), pairs(np.int8)
    actual = apply(lambda a, b: where(function(a > 0, b > 0), a, 0), a, b, np.int8)
    assert_same(actual, np.where(function(a > 0, b > 0), a, np.int8(0)))


def test_a_scalar_takes_the_type_of_the_lanes():
    a, b = pairs(np.uint8)
    assert_same(apply(lambda a, b: (200 - a) ^ (b + 100), a, b, np.uint8), (200 - a) ^ (b + 100))
    a, b = pairs(np.float32)
    assert_same(apply(lambda a, b: a * 0.1, a, b, np.float32), a * np.float32(0.1))


@covers("convert")
@pytest.mark.parametrize("target", NUMBERS)
@pytest.mark.parametrize("source", [*FLOATS, np.int8, np.uint8, np.int32, np.uint32, np.int64])
def test_convert(source, target):
    values = edges(source)
    if source in FLOATS and target in INTEGERS:
        limits = np.iinfo(target)
        values = values[[limits.min - 1 < each < limits.max + 1 for each in values.tolist()]]
    values = in_vectors(values)
    actual = apply(lambda a, _: lanes.convert(a, target), values, values, target)
    assert_same(actual, values.astype(target))


@pytest.mark.parametrize("target", [np.uint8, np.int32, np.float64])
def test_a_mask_converts_to_0_and_1(target):
    a, b = pairs(np.int8)
    assert_same(apply(lambda a, b: lanes.convert(a < b, target), a, b, target), target(a < b))


@pytest.mark.parametrize("value", [-1, 256, np.nan, np.inf])
def test_without_the_jit_a_conversion_that_is_undefined_fails(value):
    with pytest.raises(AssertionError):
        lanes.convert(np.full(LANES, value, float), np.uint8)


@covers("minimum", "maximum", "where", "smallest", "largest", "sqrt", "floor", "magnitude")
@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *product(["minimum", "maximum", "smallest", "largest"], [*FLOATS, np.int32, np.uint8]),
        *product(["sqrt", "floor", "magnitude"], FLOATS),
    ],
)
def test_functions(name, dtype):
    function = getattr(lanes, name)
    is_binary = len(inspect.signature(function).parameters) == 2
    operation = (lambda a, b: function(a, b)) if is_binary else (lambda a, _: function(a))
    a, b = map(np.random.default_rng(0).permutation, pairs(dtype))
    expected = np.empty_like(a).reshape(-1, LANES)
    for row, *vectors in zip(expected, a.reshape(-1, LANES), b.reshape(-1, LANES), strict=True):
        row[:] = operation(*vectors)
    assert_same(apply(operation, a, b, dtype), expected.ravel())


@covers("rough_multiply_add")
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_multiply_and_add_where_no_rounding_is_needed(dtype):
    a, b = np.random.default_rng(0).integers(1, 1000, (2, 10 * LANES)).astype(dtype)
    found = apply(lambda a, b: lanes.rough_multiply_add(a, b, a), a, b, dtype)
    assert_same(found, a * b + a)


def test_the_definitions_of_the_folds():
    for vector in np.random.default_rng(0).normal(size=(100, LANES)):
        assert (lanes.smallest(vector), lanes.largest(vector)) == (vector.min(), vector.max())


@covers("bits", "first_lane")
def test_every_mask_as_bits():
    numbers = np.r_[0, 1 << np.arange(LANES), np.arange(1, 1 << LANES, 7), (1 << LANES) - 1]
    masks = (numbers[:, None] >> np.arange(LANES) & 1).astype(np.uint8)
    flat = masks.ravel()
    assert_same(apply(lambda a, _: lanes.bits(a > 0), flat, flat, np.int64)[::LANES], numbers)
    first = apply(lambda a, _: lanes.first_lane(lanes.bits(a > 0)), flat, flat, np.int64)
    assert_same(first[::LANES], np.where(numbers, masks.argmax(1), 64))
    unset = apply(lambda a, _: lanes.first_lane(~lanes.bits(a > 0)), flat, flat, np.int64)
    assert_same(unset[::LANES], np.where(masks.all(1), LANES, masks.argmin(1)))


@kernel
def _rearrange(values, start, out):
    x, y, z = lanes.load_points(values, start)
    store(out, start, x)
    store(out, start + LANES, y)
    store(out, start + 2 * LANES, z)
    store(out, start + 3 * LANES, load(values, start))
    store(out, start + 4 * LANES, lanes.repeat(values[start]))


@covers("load", "load_points", "store", "repeat")
@pytest.mark.parametrize("dtype", [*FLOATS, np.uint8])
def test_memory_at_any_alignment(dtype):
    values = np.arange(1, 100).astype(dtype)
    for start in range(LANES):
        out, read = np.zeros(6 * LANES, dtype), values[start : start + 3 * LANES]
        _rearrange(values, start, out)
        written = np.r_[read.reshape(LANES, 3).T.ravel(), read[:LANES], read[:1].repeat(LANES)]
        assert_same(out, np.pad(written, (start, LANES - start)))


@compiled_only
@pytest.mark.parametrize(
    ("operation", "source", "target"),
    [
        (lambda a, b: a, bool, bool),
        (lambda a, b: a, np.float32, np.float64),
        (lambda a, b: a / b, np.int32, np.int32),
        (lambda a, b: a & b, np.float32, np.float32),
        (lambda a, b: where(a != b, a, b), np.float32, np.float32),
        (lambda a, b: where((a < b) + (a > b), a, b), np.int32, np.int32),
        (lambda a, b: lanes.magnitude(a), np.int32, np.int32),
    ],
)
def test_what_has_no_instruction_does_not_compile(operation, source, target):
    with pytest.raises(TypingError):
        apply(operation, *np.ones((2, LANES), source), target)


def test_every_function_is_tested():
    assert TESTED == PUBLIC
