"""A point's state, in one byte: twice its class, plus one if it counts where it fails.

The class is the first tolerance that the point meets. Below it, a reconstructed point counts as
inaccurate only if it lies in front of a scan point; a scan point always counts as incomplete.
"""

import numpy as np

from streameval.aliases import Array
from streameval.compiled.jit import inlined
from streameval.compiled.lanes import Lanes, minimum

COUNTS = 1


@inlined
def merged(a: Lanes, b: Lanes) -> Lanes:
    """The better of two states' classes, and the flag if either has it."""
    better_class = minimum(a >> 1, b >> 1)
    return better_class << 1 | (a | b) & COUNTS


def outcomes(tolerances: int) -> tuple[Array, Array]:
    """For each state and tolerance: whether the point passes, and whether it counts at all."""
    states = np.arange(2 * tolerances + 2)[:, None]
    passes = states >> 1 <= np.arange(tolerances)
    return passes, passes | (states & COUNTS > 0)
