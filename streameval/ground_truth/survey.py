"""Scans under their cameras: who sees each point, what is kept, and the files that say so."""

from collections.abc import Iterator
from functools import partial
from itertools import count, zip_longest
from pathlib import Path

from streameval.checks.viewpoints import require_facing
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Resources, Session
from streameval.engine.storage.sources import SpooledRows
from streameval.engine.visibility.meshes import OfficialMeshOccluder, mesh_occluder
from streameval.engine.visibility.observations import Observations
from streameval.engine.visibility.occlusion import OFFICIAL_TOLERANCE, Occluder
from streameval.engine.visibility.pieces import ViewedPoints
from streameval.engine.visibility.splats import SplatOccluder
from streameval.engine.visibility.surfels import noise_of, surfel_occluder
from streameval.errors import InputError
from streameval.geometry.camera import Camera
from streameval.ground_truth.inputs import Inputs
from streameval.ground_truth.outputs import (
    DEPTH,
    PICTURE,
    PROJECT,
    SCANS,
    STEREO_FILES,
    project_bytes,
    scan_name,
    write_depth,
    write_scan,
)
from streameval.ground_truth.picture import dropped_picture, sample_of
from streameval.ground_truth.settings import GroundTruthSettings
from streameval.results import Record, Result
from streameval.sides.scans import as_scans, split_pose
from streameval.sides.side import ZERO, Side

_VOXEL_SIZE = 0.01  # that `multiview` will need the points to resolve
_MESH_DEVIATIONS = 2.8  # of the scans' noise, which puts half of their points behind the mesh
_LEAST_MESH_THICKNESS = 0.003  # metres: flat faces cut through a curved surface
DEPTH_WORK = 0.5  # in units of testing one image


class ScanSummary(Record, frozen=True, kw_only=True):
    name: str
    file: str  # in `scan_eval`; the project lists it only if it has points
    points: int  # that are finite
    kept: int
    share: float


class ImageSummary(Record, frozen=True, kw_only=True):
    name: str
    seen: int  # points, whether or not enough other images see them
    masked: bool
    depth: str | None  # the map's path in `depth`


class GroundTruthResult(Result, frozen=True, kw_only=True, tag="ground-truth"):
    points: int
    kept: int
    scans: tuple[ScanSummary, ...]
    images: tuple[ImageSummary, ...]
    project: str  # what `multiview` takes as its truth
    picture: str
    settings: GroundTruthSettings
    resources: Resources

    def __repr__(self) -> str:
        return (
            f"<GroundTruthResult points={self.points} kept={self.kept} images={len(self.images)}>"
        )


class Survey:
    """The scans, and how often each of their points is seen."""

    def __init__(
        self,
        session: Session,
        side: Side,
        inputs: Inputs,
        settings: GroundTruthSettings,
        drafts: dict[str, Path],
    ) -> None:
        self._session, self._inputs, self._drafts = session, inputs, drafts
        self._least, self._cameras = settings.min_images, inputs.photographs.cameras
        self._sources = [scan.source for scan in as_scans(side, ZERO, _VOXEL_SIZE)]
        self._poses = [split_pose(part, ZERO)[1] for part in inputs.scans.parts]
        with session.phase("indexing"):
            self._points = ViewedPoints(session, self._sources, self._poses)
            self.warnings = list(self._misfit())
            self._occluder = self._occluder_for(settings.official_arithmetic)
        with session.phase("visibility"):
            remembers = not settings.points_only or bool(inputs.pair)
            self._observations = self._observe(self._cameras, remembers)

    def _misfit(self) -> Iterator[str]:
        if not self._points.all:
            raise InputError(self._inputs.scans.name, "has no finite points")
        photographs, sample = self._inputs.photographs, sample_of(self._points)
        require_facing(photographs.viewpoints, sample)
        yield from photographs.viewpoints.warnings
        if misfit := photographs.misfit(self._points, sample):
            if not photographs.is_vouched_for:
                raise InputError(photographs.source, misfit)
            yield f"{photographs.source}: {misfit}"

    def _occluder_for(self, is_official: bool) -> Occluder:
        session, points, meshes = self._session, self._points, self._inputs.surfaces
        if is_official:
            return OfficialMeshOccluder(session, meshes) if meshes else SplatOccluder(points)
        if not meshes:
            return surfel_occluder(session, points)
        thickness = max(_MESH_DEVIATIONS * noise_of(session, points), _LEAST_MESH_THICKNESS)
        return mesh_occluder(session, meshes, thickness, float(OFFICIAL_TOLERANCE))

    def _observe(self, cameras: list[Camera], remembers: bool) -> Observations:
        rules = self._occluder, self._inputs.masks
        return Observations(self._session, self._points, cameras, *rules, remembers)

    def write_scans(self) -> tuple[ScanSummary, ...]:
        session, points, observations = self._session, self._points, self._observations
        with session.phase("writing"):
            kept = partial(observations.kept, least=self._least)
            flags = points.flags(session.spool(share=shares.KEPT), kept)
            scans = tuple(map(self._write_scan, count(), flags, points.finite_counts()))
            poses = {it.file: pose for it, pose in zip(scans, self._poses, strict=True) if it.kept}
            if not poses:
                raise self._inputs.photographs.unseen(observations.seen, self._least)
            self._drafts[PROJECT].write_bytes(project_bytes(poses))
            self._drafts[PICTURE].write_bytes(dropped_picture(points, observations, self._least))
        return scans

    def _write_scan(self, number: int, flags: SpooledRows, points: int) -> ScanSummary:
        name, file = self._inputs.scans.parts[number].cloud.name, scan_name(number)
        draft = self._drafts[f"{SCANS}/{file}"]
        kept = write_scan(self._session, draft, self._sources[number], flags)
        return ScanSummary(
            name=name, file=file, points=points, kept=kept, share=kept / (points or 1)
        )

    def write_maps(self, names: list[str]) -> None:
        def write(number: int) -> None:
            bands = self._observations.depth_bands(number, self._least)
            write_depth(self._drafts[f"{DEPTH}/{names[number]}"], self._cameras[number], bands)

        with self._session.phase("depth"):
            self._session.each(write, range(len(names)), DEPTH_WORK * len(names))
            if pair := self._inputs.pair:
                depths = self._observations.depth_bands(pair.number, self._least)
                shared = self._observe([pair.left, pair.right], True).depth_bands(0, least=2)
                pair.write([self._drafts[name] for name in STEREO_FILES], depths, shared)

    def images(self, maps: list[str]) -> tuple[ImageSummary, ...]:
        masked = self._inputs.masks.files
        return tuple(
            ImageSummary(name=camera.name, seen=seen, masked=camera.name in masked, depth=name)
            for camera, seen, name in zip_longest(self._cameras, self._observations.seen, maps)
        )
