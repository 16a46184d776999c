"""Type names used throughout the package."""

from os import PathLike
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
FilePath: TypeAlias = str | PathLike[str]
