"""The steps that recipes prepare a side with. Coordinates are float64 metres in the world."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime.session import Session
from streameval.engine.search.faces import Faces
from streameval.engine.search.forest import Forest
from streameval.engine.search.nearest import nearest_distances
from streameval.engine.search.tree import Tree
from streameval.engine.storage.arena import Storage
from streameval.engine.storage.sources import Source
from streameval.engine.voxels.thinning import voxel_means
from streameval.inputs.clouds.alignment import followed_by, place_aligned
from streameval.inputs.clouds.diagnosis import Scored
from streameval.inputs.clouds.opening import OpenedSide
from streameval.inputs.clouds.placing import Side, place
from streameval.inputs.clouds.records import Alignment, Step
from streameval.protocols.distance.settings import DistanceSettings
from streameval.protocols.distance.surfaces import faces_of

if TYPE_CHECKING:  # plain `distance` should not load these kernels
    from streameval.engine.search.icp import Registration
# For (n, 3) points, which of them are chosen. It is called on any thread, and may meet NaN.
Mask = Callable[[Array], Array]


@dataclass(frozen=True)
class Points:
    """What the steps so far have left of a side. Rows that were left out are not finite."""

    side: Side
    sources: list[Source]
    is_cut: bool = False
    unthinned: int | None = None  # the number of points that thinning began with


@dataclass(frozen=True)
class Prepared:
    """A side that is ready to ask for distances and to answer. Measuring does not change it."""

    side: Side
    forest: Forest
    count: int  # before any thinning
    is_cut: bool
    faces: Faces | None = None  # that answer in place of the forest's points

    def distances(self, queries: Tree, max_distance: float, asking: Array | None) -> Array:
        if self.faces is None:
            return nearest_distances(queries, self.forest, max_distance, asking)
        return self.faces.distances(queries, max_distance, asking)

    @property
    def scored(self) -> Scored:
        return Scored(self.side, self.count, self.is_cut)


@dataclass(frozen=True)
class Steps:
    """For one side, whose `storage` keeps all that they make."""

    session: Session
    storage: Storage
    settings: DistanceSettings
    ordered: bool = False  # so that each point's distance can be written in input order

    def place(self, opened: OpenedSide) -> Points:
        """Apply units and poses, and sample a mesh."""
        with self.session.phase("reading"):
            side = place(self.session, self.storage, opened, self.settings)
        return Points(side, side.in_world(np.float64))

    def place_aligned(self, opened: OpenedSide, truth: Prepared) -> Points:
        """The same, with the alignment that the user asked for: a transform, cameras or ICP."""
        with self.session.phase("reading"):
            side = place_aligned(self.session, self.storage, opened, truth.side, self.settings)
        return Points(side, side.in_world(np.float64))

    def crop(self, points: Points) -> Points:
        """Apply `crop` or `crop_box`. No recipe omits it: meshes are sampled only near the crop."""
        if points.side.crop is None:
            return points
        return replace(points, sources=points.side.cropped(points.sources), is_cut=True)

    def filter(self, points: Points, keeps: Mask) -> Points:
        """The points that it does not keep neither ask for a distance nor answer."""

        def blank_others(rows: Array) -> Array:
            return np.where(keeps(rows)[:, None], rows, np.nan)

        sources = [source.mapped(blank_others) for source in points.sources]
        return replace(points, sources=sources, is_cut=True)

    def cull(self, points: Points, truth: OpenedSide) -> Points:
        """Apply `seen_by`. It comes before the crop, since what is outside that may occlude."""
        from streameval.inputs.clouds.cameras import read_in_metres
        from streameval.inputs.clouds.culling import culled

        settings, side = self.settings, points.side
        if not settings.seen_by or settings.cull not in ("both", side.opened.role):
            return points
        cameras = read_in_metres(settings.seen_by, settings.image_shape, truth.georeference.metres)
        with self.session.phase("visibility"):
            sources = culled(
                self.session, side, points.sources, cameras, settings.occlusion == "own"
            )
        return replace(points, sources=sources, is_cut=True)

    def thin(self, points: Points, voxel_size: float) -> Points:
        """Replace the points of each voxel by their mean."""
        with self.session.phase("thinning"):
            means, count = voxel_means(self.session, self.storage, points.sources, voxel_size)
        return replace(points, sources=[means], unthinned=points.unthinned or count)

    def index(self, points: Points) -> Prepared:
        with self.session.phase("indexing"):
            forest = Forest(self.session, self.storage, points.sources, self.ordered)
            is_surface = self.settings.mesh == "surface" and points.side.sample_spacing
            faces = faces_of(self.session, points.side) if is_surface and forest.count else None
        count = points.unthinned or forest.count
        return Prepared(points.side, forest, count, points.is_cut, faces)


def followed_by_icp(alignment: Alignment | None, fit: "Registration", offered: int) -> Alignment:
    step = Step(
        method="icp",
        residual=fit.rmse,
        used=fit.matched,
        offered=offered,
        iterations=fit.iterations,
    )
    return followed_by(alignment, fit.fixed_from_moving, step)
