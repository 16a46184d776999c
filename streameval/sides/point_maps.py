"""Each frame's predicted and true points, pixel for pixel on one grid."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.engine.storage.sources import spans
from streameval.errors import InputError
from streameval.formats.cameras.trajectory import Trajectory
from streameval.formats.maps.arrays import POINT_NAMES
from streameval.formats.maps.stack import Frame, Map
from streameval.geometry.camera import Camera
from streameval.geometry.resizing import resized_rows
from streameval.inputs.cameras import listing_of, read_poses
from streameval.inputs.frames.pairing import Rows, selected_rows
from streameval.inputs.items import name_list
from streameval.inputs.maps.model_outputs import own_cameras, true_cameras
from streameval.inputs.maps.pairing import PairedFrames
from streameval.inputs.maps.sequences import SequenceInputs
from streameval.inputs.maps.settings import PointSettings
from streameval.inputs.maps.windows import (
    Axis,
    Shape,
    Window,
    aspect_of,
    covering,
    shared_windows,
    stretched,
)
from streameval.inputs.options import CameraSettings, overrides_of
from streameval.sides.depth_maps import has_truth, true_rows
from streameval.sides.views import View, needs, unprojected, views_of

_BAND_PIXELS, _BAND_SOURCE_PIXELS = 1 << 16, 1 << 18
_PATCH = 14  # models take images whose sides are multiples of it
_LEAST_SIDE = 24  # pixels, or a quarter of the truth's if that is less
_PORTRAIT = 1.1  # an image this much taller than wide gets an upright grid
_SAME_MOMENT = 0.02  # seconds


class ViewPair(NamedTuple):
    prediction: View | None  # None if it has no pose, and so no points
    truth: View


class PointBand(NamedTuple):
    """Rows of the grid, as float64 (rows, width, 3), with NaN where there is no point."""

    first_row: int
    prediction: Array
    truth: Array  # in metres


@dataclass(frozen=True)
class PairedViews:
    frames: PairedFrames
    pairs: dict[int, ViewPair]  # by their numbers in `frames`, which may lack a true pose
    poses: Trajectory | None  # as stored, as are the next
    true_poses: Trajectory | None
    warnings: tuple[str, ...]


def paired_views(
    inputs: SequenceInputs, cameras: Any, settings: PointSettings, reading: CameraSettings
) -> PairedViews:
    frames, data = PairedFrames(inputs, settings, POINT_NAMES), settings.preset()
    poses = _poses(own_cameras(inputs.predictions[0]), "estimate", reading)
    predicted = views_of(frames.prediction, poses)
    name = frames.truth.name
    if not needs(frames.truth.stacks[0])[1]:
        limits = ["min_depth"] * bool(settings.min_depth)
        limits += ["max_depth"] * (settings.max_depth != data.max_depth)
        settings.refuse_given("intrinsics", *limits, need=f"true depth, but {name} holds points")
    intrinsics = settings.intrinsics or data.intrinsics
    source = true_cameras(inputs.truth, cameras, settings)
    if source is None and needs(frames.truth.stacks[0])[0]:
        raise InputError(name, "has no cameras to place its maps with; give --truth-cameras")
    if cameras is None and source is not None:
        reading = reading.with_defaults(
            truth_format=data.pose_format, truth_direction=data.pose_direction
        )
    true_poses = _poses(source, "truth", reading)
    true = views_of(
        frames.truth, true_poses, intrinsics, _stated_rows(frames, true_poses, settings)
    )
    pairs, unposed = {}, []
    for number in range(len(frames)):
        row, true_row = frames.rows_of(number)
        if view := true[true_row]:
            pairs[number] = ViewPair(predicted[row], view)
        else:
            unposed.append(Path(frames.truth[true_row].name).name)
    if not pairs:
        raise InputError(name, "has no finite pose for any frame that is scored")
    notes = [f"left out {name_list(unposed)}, for want of a true pose"] * bool(unposed)
    warnings = (*frames.warnings(), *(f"{name}: {note}" for note in notes))
    warnings += tuple(text for it in (poses, true_poses) if it is not None for text in it.warnings)
    return PairedViews(frames, pairs, poses, true_poses, warnings)


def _poses(source: Any, role: str, reading: CameraSettings) -> Trajectory | None:
    if source is None:
        reading.refuse_given(*overrides_of(role), need=f"the {role}'s cameras")
        return None
    return read_poses(source, role, reading)


def _stated_rows(
    frames: PairedFrames, poses: Trajectory | None, settings: PointSettings
) -> Rows | None:
    """The scored true maps and their poses, if `camera_frames` pairs them."""
    if poses is None or settings.camera_frames is None:
        settings.refuse_given("camera_frames", need="the truth's cameras")
        return None
    rows = selected_rows(listing_of(poses), settings.camera_frames, _SAME_MOMENT)
    if len(rows) != len(frames):
        cause = f"--camera-frames chooses {len(rows):,} of its poses, for {len(frames):,} frames"
        raise InputError(poses.name, cause)
    return np.array([frames.rows_of(number)[1] for number in range(len(frames))]), rows


class PointReader:
    """The grid is the prediction's own, unless `width` or `shape` says otherwise."""

    def __init__(
        self, frame: Frame, pair: ViewPair, settings: PointSettings, shape: Shape | None = None
    ) -> None:
        """`frame` is the prediction's."""
        self._pair, self._settings = pair, settings
        self._prediction, self._truth = frame.open(), pair.truth.frame.open()
        for view, stored in zip(pair, (self._prediction, self._truth), strict=True):
            if view and stored.has_points == (view.lens is not None):
                raise InputError(stored.name, "is not of the first frame's kind: depth, or points")
        windows = shared_windows(self._prediction, self._truth, settings.prediction_window)
        self._window, self._true_window = windows
        self._fixed = fixed = settings.fixed_grid()
        if fixed:
            height, width = shape or fixed
            is_upright = aspect_of(self._truth.shape) > _PORTRAIT
            self.shape = (width, height) if is_upright else (height, width)
            self._axes = covering(self._about_principal_point(), self.shape)
        else:
            self.shape = shape or _grid(*windows, settings.width)
            self._axes = stretched(self._true_window, self.shape, settings.official_arithmetic)

    def bands(self) -> Iterator[PointBand]:
        largest = max(math.prod(self._prediction.shape), math.prod(self._truth.shape))
        height, width = self.shape
        step = min(_BAND_PIXELS // width, height * _BAND_SOURCE_PIXELS // largest)
        for rows in spans(height, max(1, step)):
            yield PointBand(rows[0], self._predicted(rows), self._true(rows))

    def share_shown(self) -> float:
        """Of the pixels with truth, those that a cropped prediction shows."""
        (height, width), (top, left, (rows, columns)) = self._truth.shape, self._true_window
        if self._fixed or (rows, columns) == (height, width):
            return 1.0
        known = shown = 0
        for start, stop in spans(height, max(1, _BAND_SOURCE_PIXELS // width)):
            has = np.isfinite(self._true_values(start, stop)).reshape(stop - start, width, -1)
            known += has.sum()
            shown += has[max(top - start, 0) : max(top + rows - start, 0), left:][:, :columns].sum()
        return float(shown / known) if known else 1.0

    def share_resolved(self) -> float:
        """Of the smallest grid that counts. With fewer pixels, an alignment would fit by chance."""
        if self._settings.width:
            return 1.0
        least = np.minimum(_LEAST_SIDE, np.maximum(np.array(self._true_window.shape) // 4, 2))
        return float(np.prod(np.minimum(self.shape / least.clip(max=self._true_window.shape), 1)))

    def _about_principal_point(self) -> Window:
        lens, (height, width) = self._pair.truth.lens, self._truth.shape
        if lens is None:
            return Window(0, 0, (height, width))
        return Window.about((height, width), lens.cy - 0.5, lens.cx - 0.5)

    def _picked(self, view: View, rows: tuple[int, int]) -> Array:
        """The nearest predicted points: blending would add points between surfaces."""

        def pixels(number: int, axis: Axis) -> tuple[Array, Array]:
            """Those of the prediction, and whether it shows them."""
            shares = (np.arange(len(axis.pixels)) + 0.5) / len(axis.pixels)
            if self._settings.prediction_window not in (None, "grid"):
                window = self._true_window
                shares = (axis.centres() - window[:2][number]) / window.shape[number]
            size = self._window.shape[number]
            inside = np.floor(shares * size).astype(np.int64).clip(0, size - 1)
            return self._window[:2][number] + inside, (shares >= 0) & (shares <= 1)

        (down, shown_down), (across, shown_across) = map(pixels, range(2), self._axes)
        down, shown = down[slice(*rows)], np.outer(shown_down[slice(*rows)], shown_across)
        points = view.points(self._prediction, int(down[0]), int(down[-1]) + 1)
        points = points.take(down - down[0], 0).take(across, 1)
        points[~shown] = np.nan
        return points

    def _predicted(self, rows: tuple[int, int]) -> Array:
        view, (top, left, shape) = self._pair.prediction, self._window
        if view is None:
            return np.full((rows[1] - rows[0], self.shape[1], 3), np.nan)
        if self._fixed:
            return self._picked(view, rows)

        @lru_cache(1)
        def shown(start: int, stop: int) -> Array:
            return view.points(self._prediction, top + start, top + stop)[:, left : left + shape[1]]

        def resized(axis: int) -> Array:
            def read(start: int, stop: int) -> Array:
                return shown(start, stop)[..., axis].astype(np.float32)

            return resized_rows(read, shape, self.shape, rows, "bilinear")

        if shape == self.shape:
            return shown(*rows)
        return np.stack([resized(axis) for axis in range(3)], axis=-1, dtype=np.float64)

    def _true(self, rows: tuple[int, int]) -> Array:
        down, across = self._axes[0].pixels[slice(*rows)], self._axes[1].pixels
        values = self._true_values(int(down[0]), int(down[-1]) + 1)[down - down[0]][:, across]
        if self._pair.truth.lens is None:
            return values
        return unprojected(self._true_camera(), values, rows[0])

    def _true_values(self, start: int, stop: int) -> Array:
        """Depths or points, in metres, and NaN where there is no truth."""
        view, settings = self._pair.truth, self._settings
        if view.lens is None:
            return view.points(self._truth, start, stop) / (settings.truth_scale or 1)
        depth = true_rows(self._truth, start, stop, settings)
        return np.where(has_truth(depth, settings), depth, np.float32(np.nan))

    def _true_camera(self) -> Camera:
        """For the grid."""
        (_, y, top), (_, x, left), camera = *self._axes, self._pair.truth.camera
        old = camera.lens
        lens = old._replace(fx=old.fx * x, fy=old.fy * y, cx=old.cx * x - left, cy=old.cy * y - top)
        pose = pose_in_metres(camera.world_from_camera, self._truth, self._settings)
        return replace(
            camera, lens=lens, height=self.shape[0], width=self.shape[1], world_from_camera=pose
        )


def pose_in_metres(pose: Array, truth: Map, settings: PointSettings) -> Array:
    """Maps of floats share their unit with their poses, unless a data set has those in metres."""
    scaled, data = pose.copy(), settings.preset()
    if truth.values.dtype.kind == "f" and (data.in_millimetres or not data.scale):
        scaled[:3, 3] /= settings.truth_scale or 1
    return scaled


def _grid(prediction: Window, truth: Window, width: int | str | None) -> Shape:
    if not isinstance(width, int):
        return prediction.shape
    return _PATCH * max(1, round(width * aspect_of(truth.shape) / _PATCH)), width
