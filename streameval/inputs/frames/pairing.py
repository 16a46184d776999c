"""Which estimated frame belongs to which true one: by name, number or time, or else by order."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.inputs.frames import clocks
from streameval.inputs.frames.listing import Listing, name_keys
from streameval.inputs.frames.selection import ChosenFrames, selected_rows
from streameval.inputs.options import PairBy

Rows = tuple[Array, Array]  # of the estimate, and of the truth
_LONGEST_STRIDE = 1000  # frames; longer steps are microseconds or nanoseconds


@dataclass(frozen=True)
class Pairing:
    """Pairs are in the order of time, or else in that of `asked`."""

    by: PairBy
    estimate_rows: Array
    truth_rows: Array
    asked: Array  # the true rows that count

    @property
    def missing(self) -> Array:
        """The true rows that count and have no estimate."""
        return self.asked[~np.isin(self.asked, self.truth_rows, kind="table")]


def pair_frames(
    estimate: Listing,
    truth: Listing,
    frames: ChosenFrames | None = None,
    by: PairBy | None = None,
    *,
    max_time_difference: float = 0.02,
    padded: bool = False,
) -> Pairing:
    """`frames` selects true frames. With `padded`, an estimate paired by order may be longer."""
    asked = selected_rows(truth, frames, max_time_difference)
    wanted = truth if frames is None else truth.taken(asked)
    by = by or _default(estimate, truth, wanted, padded)
    if by == "time":
        estimate_rows, places = _by_time(estimate, wanted, max_time_difference)
    elif by == "name":
        estimate_rows, places = _by_key(*name_keys(estimate, wanted))
    elif by == "number":
        numbers = asked if wanted.numbers is None else wanted.numbers
        estimate_rows, places = _by_key(_numbers(estimate).tolist(), numbers.tolist())
    else:
        estimate_rows, places = _by_order(estimate, truth, asked, by == "text-order", padded)
    if not len(places):
        shared = "image name" if by == "name" else "frame number"
        advice = "; if they are in the same order, give --pairing index"
        cause = f"shares no {shared} with {truth.source}"
        raise InputError(estimate.source, cause + advice * (estimate.count == wanted.count))
    return Pairing(by, estimate_rows, asked[places], asked)


def says_nothing_of(estimate: Listing, truth: Listing) -> bool:
    """Whether the estimate's labels, if it has any, may have nothing to do with the truth's."""
    return _is_counter(estimate) or _default(estimate, truth, truth, False) == "index"


def _default(estimate: Listing, truth: Listing, wanted: Listing, padded: bool) -> PairBy:
    if estimate.count == truth.count == 1:
        return "index"
    if _share_a_clock(estimate, truth):
        return "time"
    is_as_long = estimate.count == wanted.count or (padded and estimate.count > wanted.count)
    names = [{name[-1] for name in side.plain_names or ()} for side in (estimate, wanted)]
    if names[1] and names[1] <= names[0]:
        return "name"
    # Models number their outputs from 0, whichever frames they were given.
    is_renumbered = estimate.counts_from(0) and (wanted is not truth or truth.counts_from(1))
    if is_as_long and is_renumbered:
        return "index"
    if names[0] & names[1]:
        return "name"
    if estimate.numbers is None:
        return "name" if all(names) and not is_as_long else "index"
    if truth.numbers is None:
        rows_are_frames = truth.stamps is None and estimate.numbers.max() < truth.count
        return "number" if rows_are_frames and not is_as_long else "index"
    has_counter = _is_counter(estimate) or (_is_counter(truth) and wanted is truth)
    are_the_same = np.array_equal(estimate.numbers, _numbers(wanted))
    return "index" if is_as_long and has_counter and not are_the_same else "number"


def _is_counter(side: Listing) -> bool:
    return side.counts_from(0) or side.counts_from(1)


def _share_a_clock(estimate: Listing, truth: Listing) -> bool:
    """Times such as 0, 1, 2 are frame numbers, unless the other side shows them to be times."""
    if estimate.stamps is None or truth.stamps is None:
        return False
    sides = [side for side in (estimate, truth) if side.stated_numbers is None]
    numbered = [side.numbers for side in sides if side.numbers is not None]
    if not numbered:
        return True
    if len(numbered) == 2 and _are_frame_numbers(numbered[0], numbered[1]):
        return False
    if len(numbered) == 1 and estimate.count == truth.count and numbered[0].min() <= 1:
        return False
    stamps = estimate.stamps, truth.stamps
    times, true_times = clocks.on_one_clock(*stamps)
    were_ticks = times is not stamps[0] or true_times is not stamps[1]
    overlap = times.min() <= true_times.max() and true_times.min() <= times.max()
    return were_ticks or (len(numbered) == 1 and numbered[0].min() > 1 and bool(overlap))


def _are_frame_numbers(numbers: Array, true_numbers: Array) -> bool:
    """Milliseconds can look the same. In doubt, pairing equal numbers never joins two moments."""
    shared = np.isin(numbers, true_numbers)
    steps = [np.unique(np.diff(side)) for side in (numbers, true_numbers)]
    are_strides = all(len(side) == 1 and side[0] < _LONGEST_STRIDE for side in steps)
    return bool(shared.all() or (are_strides and shared.any()))


def stamps_of(side: Listing) -> Array:
    if side.stamps is None:
        raise InputError(side.source, "has no time stamps")
    return side.stamps


def _numbers(side: Listing) -> Array:
    if side.numbers is None:
        raise InputError(side.source, "has no frame numbers, or repeats one")
    return side.numbers


def _by_time(estimate: Listing, truth: Listing, limit: float) -> Rows:
    """Each time of the shorter side takes the nearest of the longer."""
    for side in estimate, truth:
        clocks.require_one_run(side.source, stamps_of(side))
    stamps = clocks.on_one_clock(stamps_of(estimate), stamps_of(truth))
    orders = [np.argsort(side, kind="stable") for side in stamps]
    times, true_times = (side[order] for side, order in zip(stamps, orders, strict=True))
    few, many = (times, true_times) if len(times) <= len(true_times) else (true_times, times)
    nearest = clocks.nearest(many, few)
    close = np.flatnonzero(np.abs(many[nearest] - few) <= limit)
    if not len(close):
        cause = clocks.overlap_fault(times, truth.source, true_times)
        cause = cause or f"has no time within {limit:g} s of one in {truth.source}"
        advice = "; if its frames are the truth's, one for one, give --pairing index"
        raise InputError(estimate.source, cause + advice * (len(few) == len(many)))
    rows = (close, nearest[close]) if few is times else (nearest[close], close)
    return orders[0][rows[0]], orders[1][rows[1]]


def _by_key(keys: Sequence[Hashable], true_keys: Sequence[Hashable]) -> Rows:
    rows = {key: row for row, key in enumerate(keys)}
    found = np.array([rows.get(key, -1) for key in true_keys], np.int64)
    return found[found >= 0], np.flatnonzero(found >= 0)


def _by_order(estimate: Listing, truth: Listing, asked: Array, as_text: bool, padded: bool) -> Rows:
    """The estimate has the frames that were asked for, or else all of the truth's."""
    places = np.arange(len(asked))
    if estimate.count == len(asked) or (padded and len(asked) < estimate.count != truth.count):
        rows, listed = places, truth.taken(asked) if as_text else truth
    elif estimate.count == truth.count:
        rows, listed = asked, truth
    else:
        counted = f"{len(asked):,}" + " among --frames" * (len(asked) < truth.count)
        raise InputError(
            estimate.source,
            f"has {estimate.count:,} frames and {truth.source} has {counted}; without names, "
            "numbers or times in common, their counts must agree, or --frames must say which "
            "true frames were estimated",
        )
    if as_text and (order := listed.text_order()) is not None:
        rows = np.argsort(order)[rows]
    return rows, places
