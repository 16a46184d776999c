"""What every format of depth or disparity is read as: a stack of one or more maps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.errors import InputError
from streameval.formats.binary import blanked, numeric


@dataclass(frozen=True)
class Map:
    """One channel. `values` is an array in memory or on disk; of a point map, it has all three."""

    name: str
    values: Any
    upside_down: bool = False
    camera_from_world: Array | None = None  # 3×4, for points in the world's frame
    masked: Callable[[int, int], Array] | None = None  # which pixels of some rows have no value

    def __post_init__(self) -> None:
        shape = numeric(self.values, self.name).shape
        if len(shape) < 2 or shape[2:] not in ((), (1,), (3,)) or not all(shape):
            raise InputError(self.name, f"has shape {shape}; expected (height, width)")

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[:2]

    @property
    def has_points(self) -> bool:
        return self.values.shape[2:] == (3,)

    def stored_rows(self, start: int, stop: int) -> Array:
        """With every channel, counted from the top. Masked pixels are NaN."""
        if self.upside_down:
            rows = self.values[self.shape[0] - stop : self.shape[0] - start][::-1]
        else:
            rows = self.values[start:stop]
        if self.masked is None:
            return rows
        masked = self.masked(start, stop)
        return blanked(rows, masked[..., None] if rows.ndim == 3 else masked)

    def false_rows(self, start: int, stop: int) -> Array:
        """Of a mask: the pixels that it leaves out, in any channel."""
        is_false = ~(self.stored_rows(start, stop) > 0.5)
        return np.asarray(is_false.any(axis=2)) if is_false.ndim == 3 else is_false

    def within(self, mask: "Map") -> "Map":
        def masked(start: int, stop: int) -> Array:
            return mask.false_rows(start, stop) | (
                self.masked(start, stop) if self.masked else False
            )

        return replace(self, masked=masked)

    def rows(self, start: int = 0, stop: int | None = None) -> Array:
        """The values, or the points' z in the camera's frame."""
        rows = self.stored_rows(start, self.shape[0] if stop is None else stop)
        if self.has_points and self._are_normals(rows[len(rows) // 2, :: 1 + self.shape[1] // 999]):
            raise InputError(self.name, "is a normal map, not a depth map")
        if self.camera_from_world is None:
            return rows[..., -1] if rows.ndim == 3 else rows
        axis, offset = self.camera_from_world[2, :3], self.camera_from_world[2, 3]
        with np.errstate(invalid="ignore", over="ignore"):
            depth = np.einsum("hwc,c->hw", rows, axis) + offset
        return np.where(rows.any(axis=-1), depth, 0)  # models write a masked point as zeros

    def _are_normals(self, points: Array) -> bool:
        """A dict's key says that they are points, and an untrained model's lie near (0, 0, 1)."""
        if self.name.startswith("<prediction dict"):
            return False
        may_be_untrained = self.name.startswith("<prediction ") and not (points[:, 2] < 0.9).any()
        return not may_be_untrained and _are_unit_vectors(points)


@dataclass(frozen=True, slots=True)
class Stack:
    """The maps of one file or array, none of them open yet."""

    name: str
    shape: tuple[int, int]  # of each map
    open: Callable[[int], Map]
    count: int = 1
    opening_bytes: int = 0  # what an open map holds
    is_inverse: bool = False  # the file says that it holds disparity
    warnings: tuple[str, ...] = ()
    masks: "tuple[Frame | None, ...]" = ()  # for each map, a user's: true where a pixel counts
    bare_mask: "Stack | None" = None  # an archive's `mask`, which does not say what it marks
    key: str = ""  # of its array, in an archive

    @classmethod
    def of(cls, on_disk: Map) -> "Stack":
        """A single map that holds no memory while it is open."""
        return cls(on_disk.name, on_disk.shape, lambda _: on_disk)


class Hints(NamedTuple):
    """What some formats cannot say themselves."""

    raw_shape: tuple[int, int] | None  # of a file without a header
    names: tuple[str, ...]  # to look for in an archive


class Frame(NamedTuple):
    """A map that is not open yet."""

    stack: Stack
    number: int

    @property
    def name(self) -> str:
        return self.stack.name if self.stack.count == 1 else f"{self.stack.name}[{self.number}]"

    def open(self) -> Map:
        stored = self.stack.open(self.number)
        mask = self.stack.masks[self.number] if self.stack.masks else None
        return stored.within(mask.open()) if mask else stored


def _are_unit_vectors(points: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(points.astype(np.float64), axis=-1)
    lengths = lengths[np.isfinite(lengths) & (lengths > 0)]
    return len(lengths) > 3 and bool((np.abs(lengths - 1) < 1e-3).all())
