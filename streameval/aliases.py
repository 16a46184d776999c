"""Type names used throughout the package."""

from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import numpy as np

    Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
else:
    Array = Any  # `--help` has no time to import numpy

FilePath: TypeAlias = str | PathLike[str]
