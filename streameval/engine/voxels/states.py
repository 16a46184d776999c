"""A point's state, in one byte: twice its class, plus one if it counts where it fails.

The class is the first tolerance that the point meets. Below it, a reconstructed point counts as
inaccurate only if it lies in front of a scan point; a scan point always counts as incomplete.
"""

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import Lanes, convert, minimum, where

COUNTS = 1
_CLASS_SHIFT = 1


@inlined
def class_of(state: Lanes) -> Lanes:
    return state >> _CLASS_SHIFT


@inlined
def classified(nearest: Lanes, flags: Lanes, squared_tolerances: Array) -> Lanes:
    """States, from squared distances and `COUNTS` flags: one class up for each tolerance missed."""
    states = flags
    for position in range(len(squared_tolerances)):
        missed = nearest > squared_tolerances[position]
        states = where(missed, states + (1 << _CLASS_SHIFT), states)
    return convert(states, np.uint8)


@inlined
def merged(a: Lanes, b: Lanes) -> Lanes:
    """What two sets of beams say together. Neither order nor repetition changes it."""
    better_class = minimum(class_of(a), class_of(b))
    # The first class never fails, and ends a search before its flag is certain.
    either_counts = where(better_class > 0, (a | b) & COUNTS, 0)
    return (better_class << _CLASS_SHIFT) | either_counts


def unobserved(tolerances: int) -> int:
    """The state that neither passes nor counts at any tolerance."""
    return tolerances << _CLASS_SHIFT


def outcomes(tolerances: int) -> tuple[Array, Array]:
    """For each state and tolerance: whether the point passes, and whether it counts at all."""
    states = np.arange(2 * tolerances + 2)[:, None]
    passes = (states >> _CLASS_SHIFT) <= np.arange(tolerances)
    return passes, passes | (states & COUNTS > 0)
