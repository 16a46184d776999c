"""Occlusion by meshes. Where they show nothing, nothing is seen."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streameval.aliases import Array
from streameval.engine.runtime import shares
from streameval.engine.runtime.session import Session
from streameval.engine.storage.meshes import Mesh
from streameval.engine.visibility.bands import HIDDEN, ImageBand
from streameval.engine.visibility.edges import HalfEdges, winged_edges
from streameval.engine.visibility.pieces import Piece, Pieces, PieceWriter
from streameval.engine.visibility.raster import render
from streameval.engine.visibility.silhouettes import hide_behind, visible_outline
from streameval.formats.clouds.cloud import Cloud


class Surface(NamedTuple):
    mesh: Cloud
    world_from_stored: Array
    has_outline: bool  # whether the silhouette rule applies


class MeshOccluder:
    def __init__(self, session: Session, surfaces: Sequence[Surface]) -> None:
        writer = PieceWriter(session, shares.OCCLUDING)
        parts = [_load(session, writer, surface) for surface in surfaces]
        self._triangles = Pieces(writer, [piece for triangles, _ in parts for piece in triangles])
        self._edges = Pieces(writer, [piece for _, edges in parts for piece in edges])

    def depths(self, bands: Sequence[ImageBand]) -> Iterator[Array]:
        """A silhouette reaches into other bands, so several bands are each drawn twice."""
        outlines = []
        for band in reversed(bands):
            depth = self._render(band)
            outlines.append(visible_outline(band, self._edges, depth))
        for number, band in enumerate(bands):
            depth = self._render(band) if number else depth
            for rectangles in outlines:
                hide_behind(band.layout, rectangles, depth)
            yield depth

    def _render(self, band: ImageBand) -> Array:
        depth = render(band, self._triangles)
        np.putmask(depth, depth == np.inf, HIDDEN)
        return depth


def _load(
    session: Session, writer: PieceWriter, surface: Surface
) -> tuple[list[Piece | None], list[Piece | None]]:
    """Its triangles and its edges."""
    spool = partial(session.spool, share=shares.MESH_TABLES)

    def triangles(faces: Array) -> Piece | None:
        corners = mesh.corners(faces)
        if surface.has_outline:
            half_edges.add(faces)
        return writer.write(corners.reshape(-1, 9), surface.world_from_stored)

    def edges(bucket: int) -> Piece | None:
        found = winged_edges(half_edges.bucket(bucket), mesh.vertices)
        return writer.write(found, surface.world_from_stored)

    with session.scope():
        mesh = Mesh(session, spool(), surface.mesh, np.eye(4))
        half_edges = HalfEdges(spool(), len(mesh.vertices), max(1, session.plan.chunk_points // 8))
        pieces = session.workers.each(triangles, mesh.faces())
        buckets = half_edges.buckets if surface.has_outline else ()
        return pieces, session.workers.each(edges, buckets)
