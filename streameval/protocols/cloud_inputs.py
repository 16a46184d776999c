"""From what users pass to clouds in metres: files or arrays, units, poses, meshes and crops."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array
from streameval.datasets.eth3d import find_scans
from streameval.engine.meshes import surface_source
from streameval.engine.placing import moved
from streameval.engine.session import Session
from streameval.engine.sources import Source, cloud_source, count_finite
from streameval.errors import InputError
from streameval.formats.cloud import ArrayCloud, Cloud
from streameval.formats.clouds import cloud_files, open_clouds
from streameval.formats.units import DEGREE, METRES_PER
from streameval.formats.volumes import read_volume
from streameval.geometry.crop import Volume
from streameval.geometry.transforms import affine_matrix, translation
from streameval.protocols.cloud_settings import CloudSettings
from streameval.results import Record, is_path, name_of

ZERO = np.zeros(3)


class CloudSummary(Record, frozen=True, kw_only=True):
    points: int  # that were scored
    read: int
    dropped: int  # not finite
    cropped: int
    sample_spacing: float | None  # if the points are samples of a mesh


@dataclass(frozen=True)
class Part:
    """One cloud of an input. The scanner's `station` is in the world frame, in metres."""

    cloud: Cloud
    metres: Array  # per stored unit, along each axis

    @property
    def world_from_stored(self) -> Array:
        pose = np.eye(4) if self.cloud.world_from_cloud is None else self.cloud.world_from_cloud
        return np.r_[np.c_[pose[:3, :3] * self.metres, pose[:3, 3] * self.metres], pose[3:]]

    @property
    def station(self) -> Array | None:
        return None if self.cloud.station is None else self.cloud.station * self.metres


@dataclass(frozen=True)
class Input:
    name: str
    parts: list[Part]

    @classmethod
    def open(cls, source: Any, role: str, settings: CloudSettings) -> "Input":
        """`source` is a path, points, or (points, pose) pairs; a pose may be just a station."""
        if is_path(source):
            name = find_scans(source) if role == "truth" else name_of(source, role)
            clouds = open_clouds(name, assumed=".ply")
        else:
            name = name_of(source, role)
            clouds = _array_clouds(source, role)
        assumed = METRES_PER[getattr(settings, f"{role}_units") or settings.units or "m"]
        return cls(name, [Part(cloud, _metres(cloud, assumed)) for cloud in clouds])


@dataclass(frozen=True)
class Placed:
    """An input's points, and for each source the matrix that takes it to the world frame."""

    sources: list[Source]
    world_from_sources: list[Array]
    sample_spacing: float | None = None

    def realigned(self, change: Array) -> "Placed":
        matrices = [change @ matrix for matrix in self.world_from_sources]
        return Placed(self.sources, matrices, self.sample_spacing)

    def in_world(self, dtype: Any, origin: Array = ZERO) -> list[Source]:
        """Relative to `origin`, which is subtracted before anything is rounded to `dtype`."""
        matrices = self.realigned(translation(-origin)).world_from_sources
        pairs = zip(self.sources, matrices, strict=True)
        return [source.mapped(partial(moved, b_from_a=m, dtype=dtype)) for source, m in pairs]


def load(
    session: Session,
    given: Input,
    settings: CloudSettings | None = None,
    alignment: Array | None = None,
) -> Placed:
    """Survey an input, sampling its meshes if `settings` say so."""
    spacing = settings.sample_spacing if settings and settings.mesh == "sample" else None
    if all(part.cloud.count is not None and not part.cloud.faces for part in given.parts):
        spool = session.spool(0)
    else:
        spool = session.spool(share=0.2)

    def place(part: Part) -> tuple[Source, Array]:
        matrix = part.world_from_stored if alignment is None else alignment @ part.world_from_stored
        if settings and spacing and part.cloud.faces:
            samples = surface_source(session, spool, part.cloud, matrix, spacing, settings.seed)
            return samples, np.eye(4)
        return cloud_source(session, spool, part.cloud), matrix

    sampled = spacing and any(part.cloud.faces for part in given.parts)
    placed = [place(part) for part in given.parts]
    placed = placed or [(cloud_source(session, spool, ArrayCloud("", np.empty((0, 3)))), np.eye(4))]
    sources, matrices = zip(*placed, strict=True)
    return Placed(list(sources), list(matrices), spacing if sampled else None)


class Crop:
    def __init__(self, settings: CloudSettings) -> None:
        self._volume = None
        if settings.crop:
            self._volume = read_volume(settings.crop)
        elif settings.crop_box:
            self._volume = Volume(np.array(settings.crop_box), np.empty((0, 3)))

    def __bool__(self) -> bool:
        return self._volume is not None

    def applied(self, sources: Sequence[Source], origin: Array = ZERO) -> list[Source]:
        volume = self._volume
        return [s.mapped(partial(volume.cropped, origin=origin)) if volume else s for s in sources]

    def summary(self, session: Session, placed: Placed, scored: int) -> CloudSummary:
        read = sum(source.count for source in placed.sources)
        finite = count_finite(session, placed.sources) if self._volume else scored
        return CloudSummary(
            points=scored,
            read=read,
            dropped=read - finite,
            cropped=finite - scored,
            sample_spacing=placed.sample_spacing,
        )


def input_files(reconstruction: Any, truth: Any) -> list[str]:
    paths = [reconstruction, find_scans(truth) if is_path(truth) else None]
    return [name for path in paths if is_path(path) for name in cloud_files(path)]


def _array_clouds(source: Any, role: str) -> list[Cloud]:
    def is_scan(value: Any) -> bool:
        return isinstance(value, tuple | list) and len(value) == 2 and _holds_points(value[0])

    if is_scan(source):
        source = [source]
    if not (isinstance(source, tuple | list) and source and all(map(is_scan, source))):
        return [ArrayCloud(name_of(source, role), source)]
    clouds = []
    for number, (points, pose) in enumerate(source, 1):
        name = name_of(points, f"scan {number}")
        for cloud in open_clouds(name) if is_path(points) else [ArrayCloud(name, points)]:
            if np.shape(pose) == (3,):
                cloud.station = affine_matrix(translation(pose), f"the station of {name}")[:3, 3]
            else:
                cloud.placed(affine_matrix(pose, f"the pose of {name}"))
            clouds.append(cloud)
    return clouds


def _holds_points(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return bool(value) and isinstance(value[0], tuple | list) and np.isscalar(value[0][0])
    return is_path(value) or getattr(value, "ndim", 0) == 2


def _metres(cloud: Cloud, assumed: float) -> Array:
    if cloud.horizontal is DEGREE:
        raise InputError(cloud.name, "has x and y in degrees; project it to a metric frame first")
    horizontal, vertical = (
        unit.metres if unit else assumed for unit in (cloud.horizontal, cloud.vertical)
    )
    return np.array([horizontal, horizontal, vertical])
