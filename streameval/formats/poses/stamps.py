"""Time stamps whose size says their unit."""

from streameval.aliases import Array

_EPOCHS = 5e8, 5e9  # seconds since 1970, from 1985 to 2128
_SLOWEST_STEP = 1000  # seconds between poses
_SURELY_NANOSECONDS = 1e7  # between poses


def in_seconds(times: Array) -> Array:
    """Nanoseconds, and times since 1970 in ms or µs, become seconds. Others stay as they are."""
    if not len(times):
        return times
    middle, step = times[len(times) // 2], abs(times[-1] - times[0]) / len(times)
    for ticks in 1e3, 1e6, 1e9:
        if _EPOCHS[0] < middle / ticks < _EPOCHS[1] and step / ticks < _SLOWEST_STEP:
            return times / ticks
    return times / 1e9 if step >= _SURELY_NANOSECONDS and middle > _EPOCHS[1] else times
