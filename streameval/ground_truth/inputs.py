"""Opening all that a ground truth is made from: scans, cameras in their frame, and masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.engine.runtime.budget import OCCLUSION_BYTES
from streameval.engine.visibility.meshes import Surface
from streameval.engine.visibility.pieces import Pieces
from streameval.errors import InputError
from streameval.formats.cameras.opening import read_tie_points, trajectory_files
from streameval.formats.cameras.trajectory import Trajectory
from streameval.formats.clouds.opening import cloud_files
from streameval.formats.png import png_size, read_png
from streameval.geometry.camera import Camera
from streameval.geometry.transforms import distortion, lengths, median, scale_of, transformed
from streameval.ground_truth.settings import GroundTruthSettings
from streameval.ground_truth.stereo import RectifiedPair
from streameval.inputs.cameras import Viewpoints, in_metres
from streameval.inputs.clouds import CloudFiles, eth3d_files
from streameval.inputs.options import CameraSettings, CloudReading
from streameval.sides.aligning import read_matrix
from streameval.sides.opening import open_side
from streameval.sides.scans import check_stations
from streameval.sides.side import Part, Side

_ETH3D_FOLDER = "masks_for_images"
_ETH3D_EXCLUDED = 2  # 1 only keeps a pixel out of ETH3D's calibration
_ADVICE = "give the 4×4 that takes the cameras to the scans' frame with --transform"
_ADVICE_ON_MATRIX = (
    "check that --transform takes these cameras to the scans' frame in metres, and not the "
    "other way"
)
_MOST_SCENE_SIZES = 10  # from the scans to the nearest camera
_TIES_READ, _TIES_TESTED, _LEAST_TIES = 100_000, 200, 20
_NEAR_METRES, _NEAR_SHARE_OF_RANGE = 0.05, 0.01
_LEAST_SHARE_NEAR = 0.2


class MaskFiles:
    """`a.jpg` has ETH3D's `a.png`, in which 2 hides, or COLMAP's `a.jpg.png`, in which 0 does."""

    def __init__(self, folder: FilePath | None, source: FilePath, cameras: Sequence[Camera]):
        """Without a `folder`, ETH3D's is looked for near the cameras' `source`."""
        model = Path(source).absolute()
        nearby = [model, *model.parents][model.is_file() :][:2]
        found = folder or next(filter(Path.is_dir, (it / _ETH3D_FOLDER for it in nearby)), None)
        matches = {it.name: _file_of(Path(found), it.name) for it in cameras} if found else {}
        self.files = {name: path for name, path in matches.items() if path}
        if folder and not self.files:
            expected = " or ".join(map(str, _names_of(cameras[0].name)[:2]))
            raise InputError(folder, f"has no mask for any image; expected names like {expected}")
        sizes = (_checked_size(self.files[it.name], it) for it in cameras if it.name in self.files)
        self.opening_bytes = max(sizes, default=0)

    def __call__(self, camera: Camera) -> Array | None:
        if (path := self.files.get(camera.name)) is None:
            return None
        values = read_png(path)
        if path.name == _names_of(camera.name)[1].name != _names_of(camera.name)[0].name:
            return values == 0
        if values.max() > _ETH3D_EXCLUDED:
            raise InputError(
                path,
                f"has values up to {values.max()}, but ETH3D's masks have 0, 1 and 2 (hidden); "
                f"if 0 is to hide, name it as COLMAP does: {_names_of(camera.name)[1].name}",
            )
        return values == _ETH3D_EXCLUDED


def _names_of(image: str) -> list[Path]:
    """ETH3D's, COLMAP's, and then both with fewer of the image's folders."""
    parts = Path(image.replace("\\", "/").lstrip("/") or "_").parts
    paths = [Path(*parts[first:]) for first in range(len(parts))]
    return [name for it in paths for name in (it.with_suffix(".png"), Path(f"{it}.png"))]


def _file_of(folder: Path, image: str) -> Path | None:
    return next(filter(Path.is_file, map(folder.joinpath, _names_of(image))), None)


def _checked_size(path: Path, camera: Camera) -> int:
    (height, width), held = png_size(path)
    if (width, height) != (camera.width, camera.height):
        cause = f"is {width}×{height}, but its image is {camera.width}×{camera.height}"
        raise InputError(path, cause)
    return held


@dataclass(frozen=True)
class Photographs:
    """Cameras and a sample of their tie points, in the scans' frame and in metres."""

    source: FilePath
    viewpoints: Viewpoints
    ties: Array
    matrix: Array | None  # that has taken both to the scans' frame

    @property
    def cameras(self) -> list[Camera]:
        return self.viewpoints.cameras

    @classmethod
    def read(cls, source: FilePath, metres: Array, settings: GroundTruthSettings) -> "Photographs":
        """`metres` is the scans' unit along each axis, which cameras in their frame share."""
        matrix = None if settings.transform is None else _similarity(settings.transform)
        unit = metres if matrix is None else np.ones(3)

        def place(poses: Trajectory) -> list[Camera]:
            cameras = in_metres(settings.image_shape, unit)(poses)
            return cameras if matrix is None else [camera.moved(matrix) for camera in cameras]

        viewpoints = Viewpoints.read(source, CameraSettings.among(settings), place)
        if (count := len(viewpoints.cameras)) < settings.min_images:
            cause = f"has {count} of the {settings.min_images} images that must see a point"
            raise InputError(source, f"{cause}; lower --min-images")
        ties = read_tie_points(source, _TIES_READ) * unit
        ties = ties[np.isfinite(ties).all(axis=1)]
        ties = ties[:: len(ties) // _TIES_TESTED + 1]
        return cls(
            source, viewpoints, ties if matrix is None else transformed(matrix, ties), matrix
        )

    @property
    def is_vouched_for(self) -> bool:
        """The identity says that they are in the scans' frame. Other matrices may be mistakes."""
        return self.matrix is not None and np.array_equal(self.matrix, np.eye(4))

    @property
    def _advice(self) -> str:
        return _ADVICE if self.matrix is None else _ADVICE_ON_MATRIX

    def misfit(self, scans: Pieces, sample: Array) -> str | None:
        """Why the cameras cannot be in the frame of the scans, which `sample` is drawn from."""
        low, high = sample.min(axis=0), sample.max(axis=0)
        centres = np.array([camera.centre for camera in self.cameras])
        gap, size = lengths(centres - centres.clip(low, high)).min(), lengths(high - low)
        if gap > _MOST_SCENE_SIZES * max(float(size), 1):
            return (
                f"its nearest camera is {gap:,.0f} m from the scans, which are {size:,.1f} m "
                f"across, so its frame or unit is another; {self._advice}"
            )
        if len(self.ties) < _LEAST_TIES:
            return None
        ranges = np.array([lengths(centres - tie).min() for tie in self.ties])
        limits = np.maximum(_NEAR_METRES, _NEAR_SHARE_OF_RANGE * ranges)
        near = _have_neighbours(self.ties, limits, scans)
        among = lengths(self.ties - self.ties.clip(low, high)) <= limits
        if near.sum() > _LEAST_SHARE_NEAR * among.sum():
            return None
        return (
            f"only {near.sum()} of {len(near)} sampled tie points lie on the scans (their median "
            f"range is {median(ranges):.3g} m), so its frame or scale is another; {self._advice}"
        )

    def unseen(self, seen: Sequence[int], least: int) -> InputError:
        """The error for when no point is kept."""
        if not any(seen):
            cause = f"no image sees any scan point; if nothing masks or hides them, {self._advice}"
        else:
            cause = f"no scan point is in {least} images; lower --min-images, or {self._advice}"
        return InputError(self.source, cause)


def _similarity(transform: Any) -> Array:
    matrix = read_matrix(transform)
    if distortion(matrix / scale_of(matrix)) > 1e-3 or np.linalg.det(matrix) < 0:
        name = transform if isinstance(transform, str) else "transform"
        raise InputError(name, "shears or mirrors; cameras can only be turned, moved and scaled")
    return matrix


def _have_neighbours(points: Array, limits: Array, scans: Pieces) -> Array:
    """Whether each of a few points has a scan point within its limit."""
    found = np.zeros(len(points), bool)
    for number, piece in enumerate(scans.all):
        may_touch = lengths(points - piece.sphere[:3]) <= piece.sphere[3] + limits
        stored = transformed(np.linalg.inv(piece.world_from_stored), points)
        spheres, columns = scans.spheres(number), scans.columns(number)
        for row in np.flatnonzero(may_touch & ~found):
            groups = lengths(spheres[:, :3] - stored[row]) <= spheres[:, 3] + limits[row]
            offsets = columns[groups].swapaxes(1, 2) - stored[row]
            found[row] = (lengths(offsets) <= limits[row]).any()
    return found


@dataclass(frozen=True)
class Inputs:
    scans: Side
    photographs: Photographs
    surfaces: list[Surface]
    masks: MaskFiles
    pair: RectifiedPair | None
    files: list[str]

    @property
    def opening_bytes(self) -> int:
        """That a thread holds besides its tile."""
        stereo = self.pair.held_bytes if self.pair else 0
        return self.masks.opening_bytes + stereo + OCCLUSION_BYTES * bool(self.surfaces)


def open_inputs(scans: Any, cameras: FilePath, settings: GroundTruthSettings) -> Inputs:
    reading = CloudReading(settings.truth_columns, settings.truth_classes, settings.truth_units)
    opened = open_side("truth", eth3d_files(scans), reading)
    check_stations(opened)
    photographs = Photographs.read(cameras, opened.georeference.metres, settings)
    masks = MaskFiles(settings.masks, cameras, photographs.cameras)
    meshes = [path for path in (settings.occlusion_mesh, settings.occlusion_splats) if path]
    surfaces = [it for path in meshes for it in _surfaces(path, opened, settings)]
    names = settings.stereo
    pair = RectifiedPair.named(names, photographs.cameras, cameras) if names else None
    files = [*opened.files.paths(), *settings.files(), *trajectory_files(cameras)]
    files += [*map(str, masks.files.values()), *(it for path in meshes for it in cloud_files(path))]
    return Inputs(opened, photographs, surfaces, masks, pair, files)


def _surfaces(path: FilePath, scans: Side, settings: GroundTruthSettings) -> list[Surface]:
    """A mesh is in the scans' frame, and so in their unit."""
    parts = open_side("truth", CloudFiles(path), CloudReading()).parts
    if not parts or not all(part.cloud.faces for part in parts):
        raise InputError(path, "has no faces; to let the scans' points occlude, give no mesh")
    placed = [Part(part.cloud, scans.georeference) for part in parts]
    has_outline = path == settings.occlusion_mesh
    return [Surface(part.cloud, part.world_from_stored, has_outline) for part in placed]
