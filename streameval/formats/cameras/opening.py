"""Opening any poses that come with intrinsics, as a list of `Camera`.

These are COLMAP models, `transforms.json`, splatting's `cameras.json`, models' npz files,
RealEstate10K's tables, the folders of Sintel, MVSNet, ScanNet and 7-Scenes, and any other poses
with an `intrinsics.txt` beside them. Lengths keep the files' unit.
"""

from pathlib import Path

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.errors import InputError, blaming
from streameval.formats.cameras import archives, colmap, folders, radiance
from streameval.formats.cameras.calibration import Calibration, Shape
from streameval.formats.files import suffix
from streameval.formats.poses.colmap import is_images_file
from streameval.formats.poses.opening import read_trajectory, trajectory_files
from streameval.formats.poses.radiance import lists_cameras
from streameval.formats.poses.trajectory import Trajectory
from streameval.formats.text.table import find_layout, read_columns
from streameval.geometry.camera import Camera
from streameval.geometry.lenses import lens_of

_REALESTATE_COLUMNS = 19


def read_cameras(path: FilePath, shape: Shape | None = None) -> list[Camera]:
    """In the order of `read_trajectory`, less the poses that are not finite.

    A camera has the name of its image or pose file, or else its number. `shape` is the images'
    height and width. It is needed where the files do not show it; elsewhere it resizes.
    """
    path = _poses_of(path)
    poses = read_trajectory(path, "cameras")
    valid = poses.is_valid()
    if not valid.any() or not poses.has_rotations:
        raise InputError(path, "has no camera with a position and a rotation")
    names = [f"{n:06}" for n in range(len(poses))] if poses.names is None else poses.names.tolist()
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[valid, :3, :3], matrices[:, :3, 3] = poses[valid].matrices, poses.positions
    cameras = []
    with blaming(path, "has unusable intrinsics", ValueError):
        calibrations = _calibrations(list(map(Path, trajectory_files(path))), poses, names, shape)
        for row in np.flatnonzero(valid):
            lens, stated = calibrations[row]
            if (size := stated or shape) is None:
                raise InputError(path, "does not show the size of its images; give --image-shape")
            camera = Camera(lens, size[1], size[0], matrices[row], names[row])
            cameras.append(camera.resized(shape[1], shape[0]) if shape else camera)
    return cameras


def read_tie_points(path: FilePath, most: int) -> Array:
    """(n, 3) points of the scene in the cameras' frame, which only COLMAP models have."""
    images = Path(trajectory_files(_poses_of(path))[0])
    return colmap.read_tie_points(images, most) if is_images_file(images) else np.empty((0, 3))


def _poses_of(path: FilePath) -> FilePath:
    is_lens_file = Path(path).name.lower() in ("cameras.txt", "cameras.bin")
    return Path(path).with_stem("images") if is_lens_file else path


def _calibrations(
    files: list[Path], poses: Trajectory, names: list[str], shape: Shape | None
) -> list[Calibration]:
    first, kind = files[0], suffix(files[0])
    if len(files) == 1:
        if is_images_file(first):
            return colmap.read_calibrations(first, poses)
        if kind == ".json" and lists_cameras(first):
            return radiance.read_calibrations(first, names, shape)
        if kind == ".npz":
            return archives.read_calibrations(first, len(names))
        if kind == ".txt" and (calibrations := _realestate(first)):
            if shape is None:
                raise InputError(first, "does not show the size of its images; give --image-shape")
            return calibrations
    return folders.read_calibrations(files, len(names))


def _realestate(path: Path) -> list[Calibration]:
    """Its intrinsics are shares of the image, which is thus one pixel large until resized."""
    layout = find_layout(path, 4)
    if layout is None or len(layout.numbers) != _REALESTATE_COLUMNS:
        return []
    rows = read_columns(path, layout, layout.numbers[1:5])
    return [Calibration(lens_of("PINHOLE", row), (1, 1)) for row in rows.tolist()]
