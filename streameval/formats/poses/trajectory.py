"""What every pose reader provides."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.geometry.rotations import (
    inverse,
    matrices_from_quaternions,
    nearest_rotation,
    quaternions_from_matrices,
)
from streameval.geometry.transforms import distortion, lengths

_MOST_DISTORTION = 0.02  # well above any rounding, well below an intrinsic matrix
# Bonn's published calibration, for a marker whose x is negated and whose y and z are swapped.
_BONN = np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]]) @ np.array(
    [
        [1.0157, 0.1828, -0.2389, 0.0113],
        [0.0009, -0.8431, -0.6413, -0.0098],
        [-0.3009, 0.6147, -0.8085, 0.0111],
    ]
)
# By the name of a sensor's axes, the 3×4 pose in them of a camera with x right, y down, z forward.
SENSOR_FROM_CAMERA = {
    "opencv": np.eye(3, 4),
    "opengl": np.eye(3, 4) * [1, -1, -1, 0],
    "ros": np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0]]),
    "ned": np.array([[0.0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 0]]),
    "bonn-marker": np.c_[nearest_rotation(_BONN[:, :3]), _BONN[:, 3]],
}


class Convention(NamedTuple):
    """What the numbers of a pose mean."""

    quaternion: str = "xyzw"
    direction: str = "camera-to-world"
    axes: str = "opencv"


STANDARD = Convention()
WORLD_TO_CAMERA = Convention(direction="world-to-camera")


@dataclass(frozen=True)
class Trajectory:
    """Poses as stored, until `standard` has been called."""

    name: str
    positions: Array
    rotations: Array  # (n, 4) quaternions, or (n, 3, 3) matrices
    times: Array | None = None  # seconds, unless the file does not show its unit
    names: Array | None = None
    groups: Array | None = None  # where the data set says which poses share a frame
    numbers: Array | None = None  # of the frames, where the format states them
    camera_ids: Array | None = None  # of a COLMAP model
    convention: Convention = STANDARD
    has_rotations: bool = True  # if not, `rotations` are identities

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

    @classmethod
    def from_rows(cls, name: str, rows: Array, **details: Any) -> "Trajectory":
        """From positions, followed by quaternions unless those are absent or all zeros."""
        if rows[:1, 3:].any() or rows[:, 3:].any():
            return cls(name, rows[:, :3], rows[:, 3:], **details)
        identities = np.broadcast_to(np.eye(3), (len(rows), 3, 3))
        return cls(name, rows[:, :3], identities, has_rotations=False, **details)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Array | slice) -> "Trajectory":
        fields = "positions", "rotations", "times", "names", "groups", "numbers", "camera_ids"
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

    def read_as(self, **aspects: str | None) -> "Trajectory":
        """With the given parts of its convention replaced."""
        stated = {aspect: value for aspect, value in aspects.items() if value}
        return replace(self, convention=self.convention._replace(**stated))

    def standard(self) -> "Trajectory":
        """Camera-to-world, in OpenCV's axes, with quaternions in the order x, y, z, w."""
        poses, convention = replace(self, convention=STANDARD), self.convention
        if not self.has_rotations:
            return poses
        if convention.quaternion == "wxyz" and self.rotations.ndim == 2:
            poses = replace(poses, rotations=np.roll(self.rotations, -1, axis=1))
        with np.errstate(all="ignore"):
            if convention.direction == "world-to-camera":
                poses = poses._inverted()
            if convention.axes != "opencv":
                camera = poses.matrices @ SENSOR_FROM_CAMERA[convention.axes]
                centres = poses.positions + camera[:, :, 3]
                poses = replace(poses, positions=centres, rotations=camera[:, :, :3])
        return poses

    def _inverted(self) -> "Trajectory":
        centres = -np.einsum("nji,nj->ni", self.matrices, self.positions)
        stored = self.rotations
        turned = stored.swapaxes(1, 2) if stored.ndim == 3 else inverse(stored)
        return replace(self, positions=centres, rotations=turned)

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
