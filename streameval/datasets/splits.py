"""The splits by the names that a config's `split` takes."""

from streameval.datasets import (
    dtu_splits,
    e3d_splits,
    eth3d_splits,
    pointmap_splits,
    replica,
    tanks_and_temples,
)

SPLITS = eth3d_splits.SPLITS | e3d_splits.SPLITS | pointmap_splits.SPLITS
SPLITS |= dtu_splits.SPLITS | replica.SPLITS | tanks_and_temples.SPLITS
