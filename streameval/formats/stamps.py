"""Time stamps whose size says their unit."""

from streameval.aliases import Array

_EPOCHS = 5e8, 5e9  # seconds since 1970, from 1985 to 2128


def in_seconds(times: Array) -> Array:
    """Times since 1970 in ms, µs or ns become seconds. Others stay as they are."""
    for ticks in 1e3, 1e6, 1e9:
        if len(times) and _EPOCHS[0] < times[len(times) // 2] / ticks < _EPOCHS[1]:
            # Nanoseconds since a device started can be as large as milliseconds since 1970.
            is_fast_enough = abs(times[-1] - times[0]) / ticks < 1000 * len(times)
            return times / ticks if is_fast_enough else times
    return times
