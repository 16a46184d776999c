"""From what users pass to clouds in metres: files or arrays, units, poses, meshes and crops."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streameval.aliases import Array, FilePath
from streameval.datasets.eth3d import find_scans
from streameval.engine.runtime.budget import Memory, Plan, make_plan
from streameval.engine.runtime.session import Session
from streameval.engine.storage.meshes import surface_source
from streameval.engine.storage.placing import moved
from streameval.engine.storage.sources import Source, cloud_source, count_finite
from streameval.errors import InputError, UsageError
from streameval.formats.clouds.cloud import ArrayCloud, Cloud, Georeference, Selection
from streameval.formats.clouds.opening import cloud_files, names_tiles, open_clouds
from streameval.formats.clouds.units import DEGREE, METRE, Unit
from streameval.formats.clouds.volumes import read_volume
from streameval.geometry.crop import Volume
from streameval.geometry.transforms import affine_matrix, translation
from streameval.inputs.clouds.settings import CloudSettings
from streameval.results import Record, is_path, name_of

ZERO = np.zeros(3)
_LOW_NOISE, _HIGH_NOISE = 7, 18
_USUAL_CLASSES = frozenset(range(256)) - {_LOW_NOISE, _HIGH_NOISE}


class CloudSummary(Record, frozen=True, kw_only=True):
    points: int  # that were scored
    read: int
    dropped: int  # not finite
    cropped: int
    sample_spacing: float | None  # if the points are samples of a mesh
    excluded: int = 0  # LAS points that are withheld, or not of a chosen class
    states_units: bool = False  # so that the options for units had no effect


@dataclass(frozen=True)
class Part:
    """One cloud of an input. The scanner's `station` is in the world frame, in metres."""

    cloud: Cloud
    place: Georeference

    @property
    def metres(self) -> Array:
        """Per stored unit, along each axis."""
        return self.place.metres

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
        columns, classes = (getattr(settings, f"{role}_{what}") for what in ("columns", "classes"))
        selection = Selection(columns, frozenset(classes or _USUAL_CLASSES))
        if is_path(source):
            name = find_scans(source) if role == "truth" else name_of(source, role)
            clouds = open_clouds(name, selection)
        else:
            name = name_of(source, role)
            clouds = _array_clouds(source, role, selection)
        if classes and not all(cloud.classified for cloud in clouds):
            raise InputError(name, f"is not LAS or LAZ, so --{role}-classes has nothing to choose")
        units = getattr(settings, f"{role}_units") or settings.units
        if not units and names_tiles(name):
            _require_common_units(clouds, role)
        return cls(name, [Part(cloud, _georeference(cloud, role, units)) for cloud in clouds])

    @property
    def place(self) -> Georeference:
        """The system and units in which another file would overlay this input."""
        return self.parts[0].place if self.parts else Georeference()


@dataclass(frozen=True)
class Placed:
    """An input's points, and for each source the matrix that takes it to the world frame."""

    sources: list[Source]
    world_from_sources: list[Array]
    sample_spacing: float | None = None

    def realigned(self, change: Array) -> "Placed":
        matrices = [change @ matrix for matrix in self.world_from_sources]
        return replace(self, world_from_sources=matrices)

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
            samples = surface_source(
                session, spool, part.cloud, matrix, spacing, settings.seed, Crop(settings).volume
            )
            return samples, np.eye(4)
        return cloud_source(session, spool, part.cloud), matrix

    sampled = spacing and any(part.cloud.faces for part in given.parts)
    placed = [place(part) for part in given.parts]
    placed = placed or [(cloud_source(session, spool, ArrayCloud("", np.empty((0, 3)))), np.eye(4))]
    sources, matrices = zip(*placed, strict=True)
    return Placed(list(sources), list(matrices), spacing if sampled else None)


class Crop:
    def __init__(self, settings: CloudSettings) -> None:
        self.volume = None
        if settings.crop:
            self.volume = read_volume(settings.crop)
        elif settings.crop_box:
            self.volume = Volume(np.array(settings.crop_box), np.empty((0, 3)))

    def __bool__(self) -> bool:
        return self.volume is not None

    def applied(self, sources: Sequence[Source], origin: Array = ZERO) -> list[Source]:
        volume = self.volume
        return [s.mapped(partial(volume.cropped, origin=origin)) if volume else s for s in sources]

    def summary(self, session: Session, given: Input, placed: Placed, scored: int) -> CloudSummary:
        clouds = [part.cloud for part in given.parts]
        excluded = sum(cloud.excluded for cloud in clouds)
        read = sum(source.count for source in placed.sources)
        finite = count_finite(session, placed.sources) if self.volume else scored
        return CloudSummary(
            points=scored,
            read=read + excluded,
            dropped=read - finite,
            cropped=finite - scored,
            sample_spacing=placed.sample_spacing,
            excluded=excluded,
            states_units=all(map(_states_units, clouds)),
        )


def plan_reading(
    inputs: Sequence[Input], memory: Memory, threads: int | None, scratch: FilePath | None
) -> Plan:
    """A plan with room for the hungriest decoder among the inputs."""
    plan = make_plan(memory, threads, scratch)
    clouds = [part.cloud for given in inputs for part in given.parts if part.cloud.held_bytes]
    if not clouds:
        return plan
    cloud = max(clouds, key=lambda cloud: cloud.held_bytes)
    try:
        return make_plan(memory, threads, scratch, cloud.held_bytes)
    except UsageError as error:
        raise UsageError(f"{cloud.name} is compressed in very large chunks, so {error}") from error


def input_files(reconstruction: Any, truth: Any) -> list[str]:
    paths = [reconstruction, find_scans(truth) if is_path(truth) else None]
    paths += [points for source in (reconstruction, truth) for points, _ in _posed_scans(source)]
    return [name for path in paths if is_path(path) for name in cloud_files(path)]


def _posed_scans(source: Any) -> list[Any]:
    """The (points, pose) pairs that an input consists of, if it does."""

    def is_scan(value: Any) -> bool:
        return isinstance(value, tuple | list) and len(value) == 2 and _holds_points(value[0])

    if is_scan(source):
        return [source]
    return list(source) if isinstance(source, tuple | list) and all(map(is_scan, source)) else []


def _array_clouds(source: Any, role: str, selection: Selection) -> list[Cloud]:
    if not (scans := _posed_scans(source)):
        return [ArrayCloud(name_of(source, role), source)]
    clouds = []
    for number, (points, pose) in enumerate(scans, 1):
        name = name_of(points, f"scan {number}")
        for cloud in (
            open_clouds(name, selection) if is_path(points) else [ArrayCloud(name, points)]
        ):
            if np.shape(pose) == (3,):
                cloud.station = affine_matrix(translation(pose), f"the station of {name}")[:3, 3]
            else:
                cloud.placed(affine_matrix(pose, f"the pose of {name}"))
            clouds.append(cloud)
    return clouds


def _holds_points(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return bool(value) and isinstance(value[0], tuple | list) and np.isscalar(value[0][0])
    return is_path(value) or getattr(value, "ndim", 0) >= 2


def _states_units(cloud: Cloud) -> bool:
    return all(unit and unit.metres for unit in (cloud.horizontal, cloud.vertical))


def _require_common_units(tiles: list[Cloud], role: str) -> None:
    """Among tiles in feet, one that has lost its record of units is not in metres."""
    silent = next((tile for tile in tiles if tile.horizontal is None), None)
    unit = next((tile.horizontal for tile in tiles if tile.horizontal not in (None, METRE)), None)
    if silent and unit:
        cause = f"states no units, but other tiles are in {unit.name}; give --{role}-units"
        raise InputError(silent.name, cause)


def _georeference(cloud: Cloud, role: str, units: str | None) -> Georeference:
    """`units` are the user's, for a file that states none or an unknown one."""

    def known(unit: Unit | None) -> Unit:
        if unit is DEGREE:
            raise InputError(
                cloud.name, "has x and y in degrees; project it to a metric frame first"
            )
        if unit and unit.metres:
            return unit
        if unit and not units:
            raise InputError(cloud.name, f"its unit is {unit.name}; give it with --{role}-units")
        return Unit.named(units) if units else METRE

    # A project's matrix takes a file out of the system that it states.
    pose = cloud.world_from_cloud
    crs = cloud.crs if pose is None or np.array_equal(pose, np.eye(4)) else None
    return Georeference(crs, known(cloud.horizontal), known(cloud.vertical))
