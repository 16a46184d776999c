"""Exact order statistics of more values than fit in memory."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined, kernel

# Calls a function on every chunk of the values, perhaps from several threads.
Sweep = Callable[[Callable[[Array], None]], Any]
_DIGIT_BITS = 16
_SORTABLE = 1 << 19  # this many candidates are simply collected


class _Candidates(NamedTuple):
    """The values among which a rank's lies: those whose keys start with the same bits."""

    prefix: int
    rank: int  # among them
    size: int


def select(sweep: Sweep, dtype: Any, count: int, ranks: Sequence[int]) -> list[float]:
    """Of `count` floats in ascending order, those at `ranks`. A few are simply collected.

    Otherwise each has a key, an integer that sorts as it does. A sweep counts the candidates by the
    next 16 bits of their keys, which tells those bits of the answer. A last one collects the rest.
    """
    if count <= _SORTABLE:
        return _by_partition(sweep, ranks)
    word = np.dtype(f"u{np.dtype(dtype).itemsize}")
    unknown_bits = 8 * word.itemsize
    searches = [_Candidates(0, rank, count) for rank in ranks]
    while unknown_bits:
        if unknown_bits > _DIGIT_BITS and sum(search.size for search in searches) <= _SORTABLE:
            return _floats(_by_sorting(sweep, word, searches, unknown_bits), word, dtype)
        unknown_bits -= _DIGIT_BITS
        prefixes = _prefixes(searches, word)
        counts = _histograms(sweep, word, prefixes, unknown_bits)
        counts_of = dict(zip(prefixes.tolist(), counts, strict=True))
        searches = [_narrowed(search, counts_of[search.prefix]) for search in searches]
    return _floats([search.prefix for search in searches], word, dtype)


def _by_partition(sweep: Sweep, ranks: Sequence[int]) -> list[float]:
    """From the highest rank down, because numpy is quick only with one at a time."""
    parts: list[Array] = []
    sweep(lambda values: parts.append(values + 0))  # a copy, in which -0 is 0
    values, found = parts[0] if len(parts) == 1 else np.concatenate(parts), {}
    for rank in sorted(set(ranks), reverse=True):
        values.partition(rank)
        found[rank], values = values.item(rank), values[:rank]
    return [found[rank] for rank in ranks]


def _prefixes(searches: list[_Candidates], word: np.dtype[Any]) -> Array:
    return np.array(sorted({search.prefix for search in searches}), word)


def _narrowed(search: _Candidates, counts: Array) -> _Candidates:
    """`counts` has the number of candidates for each next digit."""
    ends = counts.cumsum()
    digit = int(ends.searchsorted(search.rank, "right"))
    before = int(ends[digit] - counts[digit])
    prefix = (search.prefix << _DIGIT_BITS) | digit
    return _Candidates(prefix, search.rank - before, int(counts[digit]))


def _by_sorting(
    sweep: Sweep, word: np.dtype[Any], searches: list[_Candidates], unknown_bits: int
) -> list[int]:
    keys, found = _collect(sweep, word, _prefixes(searches, word), unknown_bits), []
    for search in searches:
        first = keys.searchsorted(word.type(search.prefix << unknown_bits))
        found.append(int(keys[first + search.rank]))
    return found


def _floats(keys: list[int], word: np.dtype[Any], dtype: Any) -> list[float]:
    """The reverse of `_key`."""
    sign = 1 << (8 * word.itemsize - 1)
    all_bits = 2 * sign - 1
    words = [key ^ sign if key & sign else key ^ all_bits for key in keys]
    return np.array(words, word).view(dtype).tolist()


def quantiles(sweep: Sweep, dtype: Any, count: int, shares: Sequence[float]) -> list[float]:
    """Interpolated linearly, as by `numpy.quantile`."""
    places = [share * (count - 1) for share in shares]
    values = select(sweep, dtype, count, [*map(math.floor, places), *map(math.ceil, places)])
    between = zip(values, values[len(places) :], places, strict=False)
    return [lower + (upper - lower) * (place % 1) for lower, upper, place in between]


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
    """A float's bits, changed so that they sort as it does: its sign flips, or all if negative."""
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
