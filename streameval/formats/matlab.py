"""MATLAB's .mat files, through SciPy."""

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, blaming, needing
from streameval.formats.files import file_size


def read_mat(path: FilePath, *names: str) -> list[Array]:
    """Real arrays, indexed as in MATLAB but from 0. Their types are those they are stored in."""
    file_size(path)
    with needing("dtu"):
        from scipy.io import loadmat
    with blaming(path, "not a readable MATLAB file", Exception), open(path, "rb") as file:
        held = loadmat(file, variable_names=names)
    for name in names:
        if not isinstance(held.get(name), np.ndarray) or held[name].dtype.kind not in "buif":
            raise InputError(path, f"has no array of numbers named {name}")
    return [held[name] for name in names]
