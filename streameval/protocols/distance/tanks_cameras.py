"""Tanks and Temples' first alignment: the user's camera centres onto the scene's own."""

import re
from pathlib import Path

import numpy as np

from streameval.aliases import Array
from streameval.datasets.tanks_and_temples import CAMERAS_ENDING, SceneFiles, find_scene
from streameval.errors import InputError
from streameval.formats.files import read_text
from streameval.formats.poses.log import RECORD_NUMBERS
from streameval.formats.poses.opening import read_trajectory
from streameval.formats.poses.trajectory import Trajectory
from streameval.formats.text.table import read_numbers
from streameval.geometry.registration import consensus_similarity
from streameval.geometry.transforms import transformed
from streameval.inputs.clouds.alignment import followed_by, read_matrix
from streameval.inputs.clouds.opening import OpenedSide, true_cameras
from streameval.inputs.clouds.placing import place
from streameval.inputs.clouds.records import Step
from streameval.inputs.clouds.settings import CloudSettings
from streameval.inputs.poses.pairing import paired_poses
from streameval.protocols.distance.steps import Points, Steps

_AGREEMENT = 0.2  # metres
_MOST_IMAGES = 1600  # a longer trajectory has every frame of the video


def place_roughly(steps: Steps, reconstruction: OpenedSide, truth: OpenedSide) -> Points:
    """By `transform` or by `cameras`, if either is given."""
    settings, alignment = steps.settings, None
    if settings.transform is not None:
        alignment = followed_by(None, read_matrix(settings.transform), Step(method="transform"))
    elif settings.cameras:
        matrix, step = _fit(reconstruction, truth, settings)
        alignment = followed_by(None, matrix, step)
        if 2 * (step.used or 0) < (step.offered or 0):
            reconstruction = reconstruction.with_warning(
                f"only {step.used} of {step.offered} cameras of {settings.cameras} fit the "
                f"scene's within {_AGREEMENT} m; are they of the same images, in the same order?"
            )
    with steps.session.phase("reading"):
        side = place(steps.session, steps.storage, reconstruction, settings, alignment)
    return Points(side, side.in_world(np.float64))


def _fit(
    reconstruction: OpenedSide, truth: OpenedSide, settings: CloudSettings
) -> tuple[Array, Step]:
    assert settings.cameras is not None
    path = true_cameras(truth.layout, settings)
    own, reference = read_trajectory(settings.cameras), read_trajectory(path)
    if scene := _scene_of(path, truth):
        source, target, paired_by = _paired_centres(own, reference, scene)
        target = transformed(read_matrix(str(scene.scan_from_cameras)), target)
    else:
        paired = paired_poses(own, reference)
        source, target, paired_by = paired.estimate.positions, paired.truth.positions, paired.by
    source, target = source * reconstruction.georeference.metres, target * truth.georeference.metres
    fit = consensus_similarity(source, target, _AGREEMENT)
    if fit is None:
        cause = f"of its {len(source)} cameras that {path} has too, no three off a line fit those"
        raise InputError(own.name, f"{cause} within {_AGREEMENT} m")
    counts = {"used": fit.used, "offered": len(source)}
    step = Step(method="cameras", residual=fit.residual, paired_by=paired_by, **counts)
    return fit.target_from_source, step


def _scene_of(cameras: str, truth: OpenedSide) -> SceneFiles | None:
    """The scene whose own log this is. Any other true cameras stand in the truth's frame."""
    if cameras == truth.layout.cameras:
        return find_scene(truth.layout.cloud)
    if cameras.lower().endswith(CAMERAS_ENDING.lower()):
        return SceneFiles(Path(cameras[: -len(CAMERAS_ENDING)] + ".ply"))
    return None


def _paired_centres(
    own: Trajectory, reference: Trajectory, scene: SceneFiles
) -> tuple[Array, Array, str]:
    """Images without a pose on either side are left out."""
    images = len(read_numbers(reference.name)) // RECORD_NUMBERS  # also those without a pose
    places, wanted, paired_by = _places(own, images), _places(reference, images), "index"
    if len(own) != images and places.max(initial=0) >= _MOST_IMAGES:
        frames, paired_by = _video_frames(scene.mapping, images), scene.mapping.name
        wanted = frames.take(wanted, mode="clip")
    elif places.max(initial=0) >= images or (own.numbers is None and _is_short(own, images)):
        cause = f"has {len(own):,} poses, which cannot be matched to the {images:,} images of"
        advice = "it needs one for each image, or for each frame of the video"
        raise InputError(own.name, f"{cause} {reference.name}; {advice}")
    _, rows, true_rows = np.intersect1d(places, wanted, return_indices=True)
    valid = own.is_valid()[rows] & reference.is_valid()[true_rows]
    return own.positions[rows[valid]], reference.positions[true_rows[valid]], paired_by


def _is_short(poses: Trajectory, images: int) -> bool:
    """Whether it lacks images, and cannot say which."""
    return len(poses) < images and _numbers_in_names(poses) is None


def _places(poses: Trajectory, images: int) -> Array:
    """Which image or frame each pose is of, from 0. With one for each, their order says so."""
    if poses.names is not None:
        numbers = _numbers_in_names(poses)
        if numbers is not None and len(poses) != images:
            return numbers - 1
        return np.argsort(np.argsort(poses.names if numbers is None else numbers))
    numbers = poses.numbers
    if len(poses) == images or numbers is None or (np.diff(numbers, prepend=-1) <= 0).any():
        return np.arange(len(poses))
    return numbers.astype(np.int64)


def _numbers_in_names(poses: Trajectory) -> Array | None:
    """The benchmark's images are 000001.jpg and on."""
    stems = [] if poses.names is None else [Path(name).stem for name in poses.names.tolist()]
    if stems and all(stem.isdecimal() and 0 < int(stem) < 1 << 31 for stem in stems):
        return np.array([int(stem) for stem in stems])
    return None


def _video_frames(mapping: Path, images: int) -> Array:
    """Each image's frame, from 0. The file has two counts, then each image and its frame from 1."""
    if not mapping.is_file():
        raise InputError(mapping, "is missing, and says which frames of the video are the images")
    numbers = np.array(re.findall(r"-?[0-9]+(?:\.0*)?", read_text(mapping)), float)
    frames = numbers[3::2]
    if len(numbers) != 2 + 2 * images or not ((frames >= 1) & (frames < 1 << 31)).all():
        raise InputError(mapping, f"must have two counts, then {images:,} images with their frames")
    return frames.astype(np.int64) - 1
