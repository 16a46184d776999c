"""What every pose reader provides."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.geometry.rotations import (
    inverse,
    matrices_from_quaternions,
    quaternions_from_matrices,
)
from streameval.geometry.transforms import distortion, lengths

_MOST_DISTORTION = 0.02  # well above any rounding, well below an intrinsic matrix


@dataclass(frozen=True)
class Trajectory:
    """Poses as stored, until `camera_to_world` has been called."""

    name: str
    positions: Array
    rotations: Array  # (n, 4) quaternions x, y, z, w, or (n, 3, 3) matrices
    times: Array | None = None  # seconds
    names: Array | None = None
    groups: Array | None = None  # where the data set says which poses share a frame
    world_to_camera: bool = False

    @classmethod
    def from_matrices(cls, name: object, matrices: Array, **details: Any) -> "Trajectory":
        """From (n, 3, 4) or (n, 4, 4)."""
        matrices = matrices.astype(np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            bent = distortion(matrices) > _MOST_DISTORTION
            bent |= np.linalg.det(matrices[:, :3, :3]) < 0
            bent |= (np.abs(matrices[:, 3:] - [0, 0, 0, 1]) > 1e-4).any(axis=(1, 2))
        bent &= np.isfinite(matrices).all(axis=(1, 2))
        if bent.any():
            raise InputError(name, f"pose {bent.argmax() + 1} is not a rotation and a translation")
        return cls(str(name), matrices[:, :3, 3], matrices[:, :3, :3], **details)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Array | slice) -> "Trajectory":
        fields = "positions", "rotations", "times", "names", "groups"
        held = {name: getattr(self, name) for name in fields}
        picked: Any = {name: _rows_of(it, rows) for name, it in held.items() if it is not None}
        return replace(self, **picked)

    @property
    def matrices(self) -> Array:
        stored = self.rotations
        return stored if stored.ndim == 3 else matrices_from_quaternions(stored)

    @property
    def quaternions(self) -> Array:
        stored = self.rotations
        return stored if stored.ndim == 2 else quaternions_from_matrices(stored)

    def camera_to_world(self) -> "Trajectory":
        if not self.world_to_camera:
            return self
        with np.errstate(all="ignore"):
            centres = -np.einsum("nji,nj->ni", self.matrices, self.positions)
            stored = self.rotations
            turned = stored.swapaxes(1, 2) if stored.ndim == 3 else inverse(stored)
        return replace(self, positions=centres, rotations=turned, world_to_camera=False)

    def is_valid(self) -> Array:
        """Whether each pose can be computed with: its squares neither vanish nor overflow."""
        turns = self.rotations.reshape(len(self), math.prod(self.rotations.shape[1:]))
        turn, distance = lengths(turns), lengths(self.positions)
        has_time = np.isfinite(0 if self.times is None else self.times)
        return (turn > 1e-100) & (turn < 1e100) & (distance < 1e100) & has_time

    def finite(self) -> "Trajectory":
        return self[self.is_valid()]

    def require_valid(self) -> None:
        valid = self.is_valid()
        if not valid.all():
            cause = f"pose {valid.argmin() + 1} is not finite, or its rotation is all zeros"
            raise InputError(self.name, cause)

    def in_time_order(self) -> "Trajectory":
        if self.times is None or (np.diff(self.times) >= 0).all():
            return self
        return self[np.argsort(self.times, kind="stable")]


def _rows_of(values: Array, rows: Array | slice) -> Array:
    """`take` is several times faster than indexing."""
    return values[rows] if isinstance(rows, slice) or rows.dtype == bool else values.take(rows, 0)
