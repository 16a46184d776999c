"""Exact order statistics of more values than fit in memory."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel

# Calls a function on every chunk of the values, perhaps from several threads.
Sweep = Callable[[Callable[[Array], None]], Any]
_DIGIT_BITS = 16
_SORTABLE = 1 << 18  # this many candidates are simply collected


def select(sweep: Sweep, dtype: Any, ranks: Sequence[int]) -> list[float]:
    """The floats at `ranks` in ascending order, by narrowing their bits down, 16 to a sweep."""
    word = np.dtype(f"u{np.dtype(dtype).itemsize}")
    # For each rank: the leading bits found so far, the rank among the values that have them,
    # and how many do.
    searches = {rank: (0, rank, 2**62) for rank in ranks}
    for shift in range(8 * word.itemsize - _DIGIT_BITS, -1, -_DIGIT_BITS):
        prefixes = np.unique(np.array([prefix for prefix, _, _ in searches.values()], word))
        if shift and sum(size for _, _, size in searches.values()) <= _SORTABLE:
            keys = _collect(sweep, word, prefixes, shift + _DIGIT_BITS)
            for rank, (prefix, within, _) in searches.items():
                first = keys.searchsorted(word.type(prefix << shift + _DIGIT_BITS))
                searches[rank] = int(keys[first + within]), 0, 1
            break
        below = _histograms(sweep, word, prefixes, shift).cumsum(axis=1)
        for rank, (prefix, within, _) in searches.items():
            totals = below[prefixes.tolist().index(prefix)]
            digit = int(totals.searchsorted(within, "right"))
            before = int(totals[digit - 1]) if digit else 0
            searches[rank] = prefix << _DIGIT_BITS | digit, within - before, totals[digit] - before
    sign = 1 << 8 * word.itemsize - 1
    found = [searches[rank][0] for rank in ranks]
    stored = [key ^ sign if key & sign else key ^ (2 * sign - 1) for key in found]
    return np.array(stored, word).view(dtype).tolist()


def quantiles(sweep: Sweep, dtype: Any, count: int, shares: Sequence[float]) -> list[float]:
    """Interpolated linearly, as by `numpy.quantile`."""
    places = np.array(shares) * (count - 1)
    ranks = np.r_[np.floor(places), np.ceil(places)].astype(np.int64).tolist()
    lower, upper = np.reshape(select(sweep, dtype, ranks), (2, -1))
    return (lower + (upper - lower) * (places % 1)).tolist()


def _histograms(sweep: Sweep, word: np.dtype[Any], prefixes: Array, shift: int) -> Array:
    per_thread: dict[int, Array] = {}

    def count(values: Array) -> None:
        thread = threading.get_ident()
        if thread not in per_thread:
            per_thread[thread] = np.zeros((len(prefixes), 1 << _DIGIT_BITS), np.int64)
        _count(values.view(word), prefixes, shift, per_thread[thread])

    sweep(count)
    return sum(per_thread.values())  # type: ignore[return-value]


def _collect(sweep: Sweep, word: np.dtype[Any], prefixes: Array, shift: int) -> Array:
    parts: list[Array] = []

    def gather(values: Array) -> None:
        keys = np.empty(len(values), word)
        parts.append(keys[: _gather(values.view(word), prefixes, shift, keys)].copy())

    sweep(gather)
    return np.sort(np.concatenate(parts))


@inlined
def _key(words: Array, position: int) -> Any:
    """A float's bits, changed so that they sort as it does."""
    word, top = np.uint64(words[position]), np.uint64(8 * words.itemsize - 1)
    sign = np.uint64(1) << top
    return word ^ (sign | (sign - np.uint64(1)) * (word >> top))


@kernel
def _count(words: Array, prefixes: Array, shift: int, counts: Array) -> None:
    for position in range(len(words)):
        key = _key(words, position) >> np.uint64(shift)
        for slot in range(len(prefixes)):
            if key >> np.uint64(_DIGIT_BITS) == prefixes[slot]:
                counts[slot, key & np.uint64(0xFFFF)] += 1


@kernel
def _gather(words: Array, prefixes: Array, shift: int, keys: Array) -> int:
    count = 0
    for position in range(len(words)):
        key = _key(words, position)
        for slot in range(len(prefixes)):
            if key >> np.uint64(shift) == prefixes[slot]:
                keys[count] = key
                count += 1
    return count
