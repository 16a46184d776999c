"""Scans under their cameras: who sees each point, and the files that follow from that."""

from collections.abc import Iterator
from itertools import count, zip_longest
from pathlib import Path

from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.storage.spooled_rows import SpooledRows
from streameval.engine.visibility.points import ViewedPoints
from streameval.engine.visibility.sightings import Occluder, Sightings
from streameval.engine.visibility.splats import SplatOccluder
from streameval.engine.visibility.surfaces import MeshOccluder
from streameval.errors import InputError
from streameval.geometry.camera import Camera
from streameval.inputs.clouds.cameras import coarseness_warnings
from streameval.inputs.clouds.placing import ZERO, Side
from streameval.inputs.clouds.scans import as_scans, split_pose
from streameval.protocols.ground_truth.inputs import Inputs
from streameval.protocols.ground_truth.outputs import (
    DEPTH,
    PICTURE,
    PROJECT,
    SCANS,
    STEREO_FILES,
    scan_name,
)
from streameval.protocols.ground_truth.picture import dropped_picture, sample_of
from streameval.protocols.ground_truth.result import ImageSummary, ScanSummary
from streameval.protocols.ground_truth.settings import GroundTruthSettings
from streameval.protocols.ground_truth.writing import project_bytes, write_depth, write_scan

_VOXEL_SIZE = 0.01  # that `multiview` will need the points to resolve
DEPTH_WORK = 0.5  # in units of testing one image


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
            self.warnings = list(self._doubts(is_placed_by_user=settings.transform is not None))
            self._occluder: Occluder = SplatOccluder(self._points)
            if inputs.surfaces:
                self._occluder = MeshOccluder(session, inputs.surfaces)
        with session.phase("visibility"):
            remembers = not settings.points_only or bool(inputs.pair)
            self._sightings = self._observe(self._cameras, remembers)

    def _doubts(self, is_placed_by_user: bool) -> Iterator[str]:
        if not self._points.all:
            raise InputError(self._inputs.scans.name, "has no finite points")
        photographs, sample = self._inputs.photographs, sample_of(self._points)
        if misfit := photographs.misfit(self._points, sample):
            if not is_placed_by_user:
                raise InputError(photographs.source, misfit)
            yield f"{photographs.source}: {misfit}"
        if not self._inputs.surfaces:
            yield from coarseness_warnings(self._cameras, sample, "give --occlusion-mesh")

    def _observe(self, cameras: list[Camera], remembers: bool) -> Sightings:
        rules = self._occluder, self._inputs.masks
        return Sightings(self._session, self._points, cameras, *rules, remembers)

    def write_scans(self) -> tuple[ScanSummary, ...]:
        session, points, sightings = self._session, self._points, self._sightings
        with session.phase("writing"):
            flags = points.flags(session.spool(share=shares.KEPT), sightings, self._least)
            scans = tuple(map(self._write_scan, count(), flags, points.finite_counts()))
            poses = {it.file: pose for it, pose in zip(scans, self._poses, strict=True) if it.kept}
            if not poses:
                raise self._inputs.photographs.unseen(sightings.seen, self._least)
            self._drafts[PROJECT].write_bytes(project_bytes(poses))
            self._drafts[PICTURE].write_bytes(dropped_picture(points, sightings, self._least))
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
            bands = self._sightings.depth_bands(number, self._least)
            write_depth(self._drafts[f"{DEPTH}/{names[number]}"], self._cameras[number], bands)

        with self._session.phase("depth"):
            self._session.each(write, range(len(names)), DEPTH_WORK * len(names))
            if pair := self._inputs.pair:
                depths = self._sightings.depth_bands(pair.number, self._least)
                shared = self._observe([pair.left, pair.right], True).depth_bands(0, least=2)
                pair.write([self._drafts[name] for name in STEREO_FILES], depths, shared)

    def images(self, maps: list[str]) -> tuple[ImageSummary, ...]:
        masked = self._inputs.masks.files
        return tuple(
            ImageSummary(name=camera.name, seen=seen, masked=camera.name in masked, depth=name)
            for camera, seen, name in zip_longest(self._cameras, self._sightings.seen, maps)
        )
