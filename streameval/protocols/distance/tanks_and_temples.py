"""Tanks and Temples' F-score: registered, cropped and thinned, with one threshold per scene."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from streameval.aliases import FilePath
from streameval.datasets.tanks_and_temples import CAMERAS_ENDING, TAU, SceneFiles, find_scene
from streameval.errors import InputError, UsageError, refuse_ambiguous
from streameval.inputs.options import PairBy, PairingSettings, Sampling, Spacing
from streameval.protocols.distance.benchmark import Benchmark
from streameval.results import name_of
from streameval.settings import about

if TYPE_CHECKING:
    from streameval.engine.runtime.session import Session
    from streameval.formats.cameras.trajectory import Trajectory
    from streameval.inputs.clouds import CloudFiles
    from streameval.protocols.distance.measure import BothWays, Measure
    from streameval.sides.indexing import IndexedSide
    from streameval.sides.side import Side

_AGREEMENT = 0.2  # metres, between cameras that fit
_MOST_CAMERAS = 0.9  # of the scene's; with fewer, the images may be other ones
_LAST_STAGE_POINTS = 4_000_000
# The toolbox means to allow 20 iterations, but passes that number as this tolerance.
_RMSE_CHANGE = 20.0


class TanksAndTemples(Benchmark, frozen=True, kw_only=True):
    NAME = "tanks-and-temples"

    tau: Annotated[
        Spacing | None,
        about("The threshold. [default: by the truth's name]", per_scene=True),
    ] = None

    def completed(self) -> Self:
        if self.tolerances is not None:
            raise UsageError("tanks-and-temples has one threshold; use tau, not tolerances")
        if self.mesh == "surface":
            raise UsageError("tanks-and-temples thins points, so mesh cannot be surface")
        mesh = "sample" if self.sample_spacing else "vertices"
        return self.with_defaults(mesh=mesh, icp="scale" if self.cameras else None).checked()

    def for_scene(self, truth: Any) -> Self:
        """The threshold comes from the scene's name, and the crop from beside its cloud."""
        scene = find_scene(truth)
        settings = self.with_defaults(tau=scene and scene.tau)
        if settings.tau is None:
            name = name_of(truth, "truth")
            raise UsageError(f"{name} is none of {', '.join(TAU)}; give its threshold with --tau")
        if scene is None or self.crop or self.crop_box or not scene.cloud.exists():
            return settings
        if scene.crop.is_file():
            return settings.changed(crop=str(scene.crop))
        if scene.tau or scene.cameras.exists():
            cause = "is missing, and the benchmark scores only inside it"
            raise InputError(scene.crop, f"{cause}; put it there, or give --crop or --crop-box")
        return settings

    def truth_files(self, truth: Any) -> CloudFiles:
        scene = find_scene(truth)
        if scene is None:
            return super().truth_files(truth)
        others = tuple(str(it) for it in (scene.scan_from_cameras, scene.mapping) if it.is_file())
        cameras = str(scene.cameras) if scene.cloud.is_file() else None
        return super().truth_files(str(scene.cloud))._replace(cameras=cameras, others=others)

    def thresholds(self) -> tuple[float, ...]:
        assert self.tau is not None  # since `for_scene`
        return (self.tau,)

    def sampling(self) -> Sampling:
        """Samples, where they are asked for, are as fine as the voxels."""
        return super().sampling()._replace(spacing=self.sample_spacing or self.thresholds()[0] / 2)

    def prepare_truth(self, session: Session, truth: Side) -> IndexedSide:
        from streameval.sides import indexing, placing

        (tau,), scene = self.thresholds(), find_scene(truth.files.source)
        if scene and not (self.crop or self.crop_box):
            truth = truth.with_warnings([f"{scene.crop} does not exist, so nothing is cropped"])
        truth = placing.place(session, truth, self.sampling(), self.volume())
        truth = indexing.thin(session, placing.crop(truth), voxel_size=tau / 2)
        return indexing.index(session, truth)

    def prepare_reconstruction(
        self, session: Session, side: Side, truth: IndexedSide
    ) -> IndexedSide:
        from streameval.sides import aligning, indexing, placing

        (tau,), icp = (
            self.thresholds(),
            partial(aligning.Icp, with_scale=self.icp == "scale", rmse_change=_RMSE_CHANGE),
        )
        if self.transform is not None:
            side = aligning.by_matrix(side, aligning.read_matrix(self.transform))
        elif self.cameras:
            side = self._by_cameras(self.cameras, side, truth)
        side = placing.place(session, side, self.sampling(), self.volume())
        if self.icp:
            side = aligning.register(session, side, truth, icp(80 * tau), voxel_size=tau)
            side = aligning.register(session, side, truth.forest, icp(20 * tau), voxel_size=tau / 2)
            side = aligning.register(session, side, truth, icp(2 * tau), about=_LAST_STAGE_POINTS)
        side = indexing.thin(session, placing.crop(side), voxel_size=tau / 2)
        return indexing.index(session, side)

    def measure(self, measure: Measure, side: IndexedSide, truth: IndexedSide) -> BothWays:
        return measure(side, truth, strict=True), measure(truth, side, strict=True)

    def _by_cameras(self, cameras: FilePath, side: Side, truth: Side) -> Side:
        from streameval.inputs.cameras import listing_of, of_the_images, read_poses
        from streameval.protocols import clouds
        from streameval.sides.aligning import read_matrix

        path = clouds.true_cameras_of(truth.files, self)
        own, true = read_poses(cameras, "estimate", self), read_poses(path, "truth", self)
        world_from_true, counts_from_one = clouds.in_metres_of(truth), False
        if scene := _scene_of(path, truth.files):
            world_from_true = world_from_true @ read_matrix(str(scene.scan_from_cameras))
            own = own if self.pairing else of_the_images(own, len(true), scene.mapping)
            # The log counts from 0, and the images are 000001.jpg and on.
            numbers = listing_of(own).numbers
            counts_from_one = own.names is not None and numbers is not None and bool(numbers.all())
        by_number: PairBy = "number-1" if counts_from_one else "number"
        side = clouds.by_cameras(
            side,
            own,
            true,
            world_from_true,
            PairingSettings.among(self),
            by_number=by_number,
            limit=_AGREEMENT,
        )
        assert side.alignment
        used, offered = side.alignment.steps[0].used or 0, side.alignment.steps[0].offered or 0
        if scene and not self.pairing and 2 * used < offered:
            _refuse_renumbered(own, len(true), by_number, f"only {used} of {offered} fit")
        return side.with_warnings(self._warnings(used, offered, path, len(true)))

    def _warnings(self, used: int, offered: int, reference: str, images: int) -> Iterator[str]:
        if 2 * used < offered:
            yield (
                f"only {used} of {offered} cameras of {self.cameras} fit the scene's within "
                f"{_AGREEMENT} m; are they of the same images, in the same order?"
            )
        if self.frames is None and offered < _MOST_CAMERAS * images:
            yield (
                f"{self.cameras} has {offered:,} of the {images:,} cameras of {reference}, "
                "paired by their numbers. If the images were numbered anew, these are other "
                "cameras: Church's download, for one, has 507 images for 644 poses"
            )


def _refuse_renumbered(own: Trajectory, images: int, by_number: PairBy, misfit: str) -> None:
    """Images that a method lost leave gaps in its numbers. Another choice of images leaves none."""
    from streameval.inputs.cameras import listing_of

    numbers = listing_of(own).numbers
    if numbers is not None and numbers.max() - numbers.min() < len(own) < images:
        cause = (
            f"has {len(own):,} cameras numbered without gaps, and {misfit} the scene's {images:,}, "
            "so its images were numbered anew, as Church's download is; align with --transform and "
            f"--icp scale, or insist on these numbers with --pairing {by_number}"
        )
        refuse_ambiguous(InputError(own.name, cause))


def _scene_of(cameras: str, truth: CloudFiles) -> SceneFiles | None:
    """The scene whose own log this is. Any other true cameras stand in the truth's frame."""
    if cameras == truth.cameras:
        return find_scene(truth.source)
    if cameras.lower().endswith(CAMERAS_ENDING.lower()):
        return SceneFiles(Path(cameras[: -len(CAMERAS_ENDING)] + ".ply"))
    return None
